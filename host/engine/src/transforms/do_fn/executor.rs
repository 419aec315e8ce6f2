//! What runs a `DoFn`'s elements for one worker, and passes on what comes of them.

use std::sync::Arc;

use anyhow::Result;
use dofn_model::Bundle;
use dofn_sandbox::{Cursor, Entry, Pool, Processed, Seat, SharedBackend};

use super::DoFn;
use super::pooled::wave;
use crate::run::{Halt, Outlet};
use crate::transforms::Start;
use crate::{callbacks, ids};

pub(super) enum Executor {
    /// An instance of the worker's own, which takes bundles.
    Own(Seat, Option<SharedBackend>),
    Pooled(Arc<Pool>, Option<SharedBackend>),
}

impl Executor {
    pub(super) async fn start(do_fn: &DoFn, start: &Start<'_>, backend: Option<SharedBackend>) -> Result<Self> {
        match do_fn.pool(start) {
            Some(pool) => pool.start().await.map(|()| Self::Pooled(pool, backend)),
            None => start.seat().await.map(|seat| Self::Own(seat, backend)),
        }
    }

    /// Runs all the rows. No two may have the same state.
    pub(super) async fn run(&mut self, input: &Bundle, entry: Entry, out: &mut Outlet<'_>) -> Result<(), Halt> {
        if let Self::Pooled(pool, backend) = self {
            return wave(pool, (&Arc::new(input.clone()), entry), 0..input.len(), backend.clone(), out).await;
        }
        let mut cursor = Cursor::new(entry, 0..input.len());
        while self.advance(input, &mut cursor, out).await? {}
        Ok(())
    }

    /// Makes one attempt on an instance of its own, and passes on what came of it. Says whether the cursor had rows left.
    pub(super) async fn advance(
        &self,
        input: &Bundle,
        cursor: &mut Cursor,
        out: &mut Outlet<'_>,
    ) -> Result<bool, Halt> {
        let Self::Own(seat, backend) = self else { return Ok(false) };
        let Some(processed) = out.attempt(seat, input, cursor, backend.as_ref()).await? else { return Ok(false) };
        pass_on(processed, input, cursor.entry(), out).await.map(|()| true)
    }
}

pub(super) async fn pass_on(
    mut processed: Processed,
    input: &Bundle,
    entry: Entry,
    out: &mut Outlet<'_>,
) -> Result<(), Halt> {
    ids::number_outputs(&mut processed.outputs, &out.step().name);
    if entry == Entry::Timers {
        callbacks::finish(&mut processed, input);
    }
    out.deliver(input, &processed.outputs, processed.rejections).await
}
