//! `packed-state`: the values of a whole bundle in one call.

use dofn_model::BytesColumn;

use crate::Kind;
use crate::bindings::packed_state::{Column, Host};
use crate::fault::Breach;
use crate::guest::Guest;

impl Host for Guest {
    fn load(&mut self, slot: u32) -> wasmtime::Result<(Vec<u32>, Column)> {
        let rows: Vec<usize> = (0..self.attempt.rows).map(|row| self.step_row(row)).collect();
        let (cells, values) = self.with_backend_at(0, slot, is_value, |backend, of| backend.load(of.slot, &rows))?;
        let (data, ends, nulls) = values.into_parts();
        Ok((cells, Column { data, ends, nulls }))
    }

    fn store(&mut self, slot: u32, rows: Vec<u32>, Column { data, ends, nulls }: Column) -> wasmtime::Result<()> {
        let values = BytesColumn::from_parts(data, ends, nulls)
            .map_err(|cause| Breach(format!("in the values that it stored, {cause}")))?;
        let count = self.attempt.rows;
        if rows.len() != values.len() || rows.len() > count || rows.iter().any(|&row| row as usize >= count) {
            return Err(Breach(format!("the values that it stored are not one each for rows of its {count}")).into());
        }
        values.iter().flatten().try_for_each(|value| self.check_size(value.len()))?;
        let rows: Vec<usize> = rows.into_iter().map(|row| self.step_row(row as usize)).collect();
        self.with_backend_at(0, slot, is_value, |backend, of| backend.store(of.slot, &rows, &values))
    }
}

fn is_value(kind: Kind) -> bool {
    kind == Kind::Value
}
