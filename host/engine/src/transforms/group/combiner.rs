//! Calls a combiner that is a plugin.

use anyhow::Result;
use dofn_model::{Bundle, BytesColumn};
use dofn_sandbox::{Cursor, Entry, Seat};
use dofn_telemetry::Rejection;

use super::Spec;
use crate::run::{Halt, Outlet};
use crate::transforms::Start;

pub(super) struct Caller(Seat);

/// What a combiner made of some rows.
#[derive(Default)]
pub(super) struct Answers {
    pub values: BytesColumn,
    /// Each value's row in the input and its row in `values`, in order.
    pub rows: Vec<(usize, usize)>,
    pub rejections: Vec<Rejection>,
}

impl Answers {
    /// The one value for a row.
    pub(super) fn of(&self, row: usize) -> Option<&[u8]> {
        match self.rows[self.rows.partition_point(|(of, _)| *of < row)..] {
            [_, (next, _), ..] if next == row => None,
            [(of, value), ..] if of == row => Some(self.values.get(value).unwrap_or(b"null")),
            _ => None,
        }
    }
}

impl Caller {
    pub(super) async fn start(spec: &Spec, start: &Start<'_>) -> Result<Option<Self>> {
        if spec.combiner.is_some() { start.seat().await.map(Self).map(Some) } else { Ok(None) }
    }

    pub(super) async fn call(
        &mut self,
        entry: Entry,
        mut input: Bundle,
        out: &mut Outlet<'_>,
    ) -> Result<Answers, Halt> {
        // An output inherits its parent's line, which tells whose it is.
        input.lines = (0..input.len() as u64).collect();
        let (mut cursor, mut answers) = (Cursor::new(entry, 0..input.len()), Answers::default());
        while let Some(processed) = out.attempt(&self.0, &input, &mut cursor, None).await? {
            for output in processed.outputs.iter().flat_map(Bundle::iter) {
                answers.rows.push((output.line as usize, answers.values.len()));
                answers.values.push(output.value);
            }
            answers.rejections.extend(processed.rejections);
        }
        answers.rows.sort_unstable();
        Ok(answers)
    }
}
