//! A `DoFn` whose elements run at once, in a pool of instances, as they do when it may call out.
//!
//! As a rule it is [`Relayed`], and starts a stage. One that has state, holds elements or iterates groups must stay with
//! its worker's data, so the worker runs its elements in the pool a [`wave`] at a time.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use async_trait::async_trait;
use dofn_model::Bundle;
use dofn_sandbox::{Entry, Finished, Pool, Processed, SharedBackend};

use super::DoFn;
use super::backend::Host;
use super::executor::pass_on;
use crate::deploy::PluginUse;
use crate::plan::Collection;
use crate::run::{Halt, InFlight, Outlet};
use crate::transforms::{Operator, Start, Transform};

/// About the most bytes to pass on at once.
const BUNDLE_BYTES: usize = 1 << 20;

pub(crate) struct Relayed {
    pub(super) do_fn: DoFn,
    pub(super) name: Arc<str>,
    pub ordered: bool,
}

impl Relayed {
    pub(crate) fn pool(&self, start: &Start<'_>) -> Option<Arc<Pool>> {
        self.do_fn.pool(start)
    }

    /// What serves the plugin's needs for one input, if it has any.
    pub(crate) fn backend(&self, input: &Arc<Bundle>) -> Option<SharedBackend> {
        self.do_fn.needs_host().then(|| {
            let mut host = Host::new(self.name.clone(), self.do_fn.bindings.clone(), None);
            host.rows = input.clone();
            Arc::new(Mutex::new(host)).into()
        })
    }
}

#[async_trait(?Send)]
impl Transform for Relayed {
    fn plugin(&self) -> Option<&Arc<PluginUse>> {
        self.do_fn.plugin()
    }

    fn output(&self, input: Collection) -> Collection {
        self.do_fn.output(input)
    }

    fn concurrency(&self) -> Option<usize> {
        self.do_fn.concurrency
    }

    async fn start(&self, _: &Start<'_>) -> Result<Box<dyn Operator>> {
        anyhow::bail!("a step that is relayed has no operator")
    }
}

/// Runs these rows at once, and passes on their results in order.
pub(super) async fn wave(
    pool: &Arc<Pool>,
    (input, entry): (&Arc<Bundle>, Entry),
    rows: impl IntoIterator<Item = usize>,
    backend: Option<SharedBackend>,
    out: &mut Outlet<'_>,
) -> Result<(), Halt> {
    let (mut rows, mut in_flight) = (rows.into_iter(), InFlight::new(pool.clone(), true));
    loop {
        while in_flight.has_room()
            && let Some(row) = rows.next()
        {
            in_flight.submit(input, row, entry, backend.as_ref());
        }
        if in_flight.is_empty() {
            return Ok(());
        }
        out.await_pool(in_flight.wait()).await;
        deliver(in_flight.take(), out).await?;
    }
}

/// Passes on results, those of one input together.
pub(crate) async fn deliver(finished: Vec<Finished>, out: &mut Outlet<'_>) -> Result<(), Halt> {
    let (mut finished, mut all) = (finished.into_iter().peekable(), Processed::default());
    while let Some(Finished { task, result, spans, .. }) = finished.next() {
        out.recorder().keep(spans);
        all.append(result?);
        let is_full = all.outputs.iter().map(Bundle::bytes).sum::<usize>() >= BUNDLE_BYTES;
        if is_full || finished.peek().is_none_or(|next| !Arc::ptr_eq(&next.task.input, &task.input)) {
            pass_on(std::mem::take(&mut all), &task.input, task.entry, out).await?;
        }
    }
    out.check()
}
