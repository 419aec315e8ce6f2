//! `state` and `timers`: checks each call, and passes it to the driver's [`Backend`].

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::bindings::{state, timers};
use crate::fault::{Breach, HostFailure, OverLimit};
use crate::guest::Guest;
use crate::{Access, Backend, Kind, Page, PluginStep};

/// A [`Backend`] that a driver shares with its instances, and the transaction in it that they use.
#[derive(Clone)]
pub struct SharedBackend {
    backend: Arc<Mutex<dyn Backend>>,
    transaction: usize,
    /// Where its rows are in the step's input, if the runner has only some of them.
    rows: Option<Arc<[usize]>>,
}

impl<B: Backend + 'static> From<Arc<Mutex<B>>> for SharedBackend {
    fn from(backend: Arc<Mutex<B>>) -> Self {
        Self { backend, transaction: 0, rows: None }
    }
}

impl SharedBackend {
    /// For a row that runs at the same time as others, and is committed or undone by itself.
    pub fn for_row(&self, row: usize) -> Self {
        Self { transaction: row, ..self.clone() }
    }

    /// For an input made of these rows, which are in order.
    pub(crate) fn for_part(&self, rows: &Arc<[usize]>) -> Self {
        Self { rows: Some(rows.clone()), ..self.clone() }
    }

    /// Where a row of the runner's input is in the step's.
    #[inline]
    pub(crate) fn row(&self, own: usize) -> usize {
        self.rows.as_ref().map_or(own, |rows| rows[own])
    }

    /// How many rows of the runner's input come before a row of the step's.
    fn rows_before(&self, row: usize) -> usize {
        self.rows.as_ref().map_or(row, |rows| rows.partition_point(|&own| own < row))
    }
}

#[inline]
pub(crate) fn lock(shared: &SharedBackend) -> MutexGuard<'_, dyn Backend + 'static> {
    let mut backend = shared.backend.lock().unwrap_or_else(PoisonError::into_inner);
    backend.switch_to(shared.transaction);
    backend
}

impl Guest {
    /// Where a row of the bundle is in the step's input.
    #[inline]
    pub(super) fn step_row(&self, row: usize) -> usize {
        let own = self.attempt.offset + row;
        self.backend.as_ref().map_or(own, |backend| backend.row(own))
    }

    fn active_row(&self) -> Result<usize, Breach> {
        let row = self.attempt.active.ok_or_else(|| Breach("it used `state` or `timers` outside an element".into()))?;
        Ok(self.step_row(row))
    }

    #[inline]
    fn with_backend<T>(
        &self,
        slot: u32,
        allowed: impl Fn(Kind) -> bool,
        call: impl FnOnce(&mut dyn Backend, Access) -> anyhow::Result<T>,
    ) -> wasmtime::Result<T> {
        self.with_backend_at(self.active_row()?, slot, allowed, call)
    }

    #[inline]
    pub(super) fn with_backend_at<T>(
        &self,
        row: usize,
        slot: u32,
        allowed: impl Fn(Kind) -> bool,
        call: impl FnOnce(&mut dyn Backend, Access) -> anyhow::Result<T>,
    ) -> wasmtime::Result<T> {
        let slot = slot as usize;
        let need =
            |step: &Arc<PluginStep>| Some((step.plugin.description.needs.get(slot)?.kind, step.wiring.slots[slot]));
        let need = self.step.as_ref().and_then(need).filter(|&(kind, _)| allowed(kind));
        let (Some((kind, slot)), Some(backend)) = (need, &self.backend) else {
            return Err(Breach(format!("it used slot {slot}, which is no need of a kind that the call takes")).into());
        };
        let mut backend = lock(backend);
        let result = call(&mut *backend, Access { row, slot, kind }).map_err(HostFailure)?;
        if backend.pending_bytes() > self.limits.output_size {
            return Err(OverLimit::State(self.limits.output_size).into());
        }
        Ok(result)
    }

    pub(super) fn check_size(&self, bytes: usize) -> Result<(), OverLimit> {
        if bytes > self.limits.element_size { Err(OverLimit::Item(self.limits.element_size)) } else { Ok(()) }
    }
}

impl state::Host for Guest {
    fn get(&mut self, slot: u32) -> wasmtime::Result<Option<Vec<u8>>> {
        let allowed = |kind| matches!(kind, Kind::Value | Kind::SideSingleton);
        self.with_backend(slot, allowed, |backend, access| backend.get(access, None))
    }

    fn set(&mut self, slot: u32, value: Vec<u8>) -> wasmtime::Result<()> {
        self.check_size(value.len())?;
        self.with_backend(slot, |kind| kind == Kind::Value, |backend, access| backend.put(access, None, Some(&value)))
    }

    fn append(&mut self, slot: u32, value: Vec<u8>) -> wasmtime::Result<()> {
        self.check_size(value.len())?;
        self.with_backend(slot, |kind| kind == Kind::Bag, |backend, access| backend.append(access, &value))
    }

    fn lookup(&mut self, slot: u32, key: Vec<u8>) -> wasmtime::Result<Option<Vec<u8>>> {
        let allowed = |kind| matches!(kind, Kind::Map | Kind::SideMap);
        self.with_backend(slot, allowed, |backend, access| backend.get(access, Some(&key)))
    }

    fn put(&mut self, slot: u32, key: Vec<u8>, value: Option<Vec<u8>>) -> wasmtime::Result<()> {
        self.check_size(key.len() + value.as_ref().map_or(0, Vec::len))?;
        let put = |backend: &mut dyn Backend, access| backend.put(access, Some(&key), value.as_deref());
        self.with_backend(slot, |kind| kind == Kind::Map, put)
    }

    fn read(&mut self, slot: u32, cursor: u64) -> wasmtime::Result<state::Page> {
        let allowed = |kind| matches!(kind, Kind::Bag | Kind::Map | Kind::SideIterable | Kind::SideMap | Kind::Group);
        let Page { items, next } = self.with_backend(slot, allowed, |backend, access| backend.read(access, cursor))?;
        let (data, ends, nulls) = items.into_parts();
        Ok(state::Page { data, ends, nulls, next })
    }

    fn clear(&mut self, slot: u32) -> wasmtime::Result<()> {
        self.with_backend(slot, Kind::is_keyed, |backend, access| backend.clear(access))
    }

    fn undo(&mut self) -> wasmtime::Result<()> {
        let row = self.active_row()?;
        Ok(self.backend.as_ref().map_or(Ok(()), |backend| lock(backend).undo(Some(row))).map_err(HostFailure)?)
    }

    fn element_id(&mut self) -> wasmtime::Result<String> {
        let needs = self.step.iter().flat_map(|step| &step.plugin.description.needs);
        let slot = needs.map(|need| need.kind).position(|kind| kind == Kind::ElementId);
        let slot = slot.ok_or_else(|| Breach("it asked for an element id, which is not in its needs".into()))?;
        self.with_backend(
            slot as u32,
            |_| true,
            |backend, access| Ok(format!("{:032x}", backend.element_id(access.row))),
        )
    }
}

impl timers::Host for Guest {
    fn set(&mut self, slot: u32, time: i64) -> wasmtime::Result<u32> {
        let span = self.attempt.current_context();
        let end = self.with_backend(slot, Kind::is_timer, |backend, access| backend.set_timer(access, time, span))?;
        let end = self.backend.as_ref().map_or(end, |backend| backend.rows_before(end));
        self.attempt.rows = self.attempt.rows.min(end - self.attempt.offset);
        Ok(self.attempt.rows as u32)
    }
}
