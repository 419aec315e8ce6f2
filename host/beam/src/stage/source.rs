//! Where elements enter a stage: from the runner's bytes to columns, and into their traces.
//!
//! An element that no plugin has had is read here, as at a source of the embedded engine: the sampler decides on it, once.
//! One that a plugin has had says so in its row, and goes on as it is.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use dofn_model::trace::{TRACEPARENT, TRACESTATE};
use dofn_model::units::show_size;
use dofn_model::{Bundle, Element, TraceContext};
use dofn_telemetry::{Recorder, StepSpan};

use crate::coders::{Frame, MIN_MILLIS, Parts, Reader, Stamp, micros};

/// About the most of one batch.
const BATCH_BYTES: usize = 1 << 20;
const BATCH_ROWS: usize = 16_384;
/// The most of one element in all its windows. A column's offsets are 32 bits wide.
const MAX_BYTES: usize = 2 << 30;

pub(super) struct Source {
    frame: Frame,
}

pub(super) struct Batch {
    bundle: Bundle,
    /// The rows that the sampler has not seen, in order.
    undecided: Vec<usize>,
    started: SystemTime,
}

impl Batch {
    fn new() -> Self {
        Self { bundle: Bundle::default(), undecided: Vec::new(), started: SystemTime::now() }
    }
}

fn parse(parent: &[u8], state: Option<&[u8]>) -> Option<TraceContext> {
    TraceContext::extract([(TRACEPARENT.as_bytes(), Some(parent)), (TRACESTATE.as_bytes(), state)].into_iter())
}

/// The runner's context may be from a later span of another SDK's, but it does not overrule the row.
fn context_of(parts: &Parts<'_>, stamp: &Stamp) -> Option<TraceContext> {
    let own = parts.traceparent.and_then(|parent| parse(parent, parts.tracestate));
    let carried =
        stamp.metadata.as_ref().and_then(|it| parse(it.traceparent.as_bytes(), Some(it.tracestate.as_bytes())));
    let fits = |carried: &TraceContext| own.as_ref().map_or(!parts.is_decided, |own| own.trace_id == carried.trace_id);
    carried.filter(fits).or(own)
}

impl Source {
    pub(super) fn new(frame: Frame) -> Self {
        Self { frame }
    }

    /// Gives `take` the elements in `bytes`, each once for each of its windows.
    pub(super) fn decode(&self, bytes: &[u8], mut take: impl FnMut(Batch) -> Result<()>) -> Result<()> {
        let (mut reader, mut stamp, mut batch) = (Reader(bytes), Stamp::default(), Batch::new());
        while !reader.is_empty() {
            let (mut parts, before) = (Parts::default(), reader.0.len());
            (self.frame.read(&mut reader, &mut stamp).and_then(|()| parts.read(&self.frame.value, &mut reader, true)))
                .context("cannot decode an element from the runner")?;
            let size = (before - reader.0.len()).max(parts.value.as_ref().map_or(0, |value| value.len()));
            let fits = (1..=MAX_BYTES / stamp.windows.len().max(1)).contains(&size);
            ensure!(fits, "an element in all its windows is empty or over {}", show_size(MAX_BYTES));

            let (context, bundle) = (context_of(&parts, &stamp), &mut batch.bundle);
            for &window in &stamp.windows {
                let row = bundle.len();
                bundle.push(Element {
                    value: parts.value.as_deref(),
                    key: parts.key.as_deref(),
                    timestamp: (stamp.millis > MIN_MILLIS).then(|| micros(stamp.millis)),
                    window,
                    pane: stamp.pane.pane,
                    context: context.as_ref(),
                    // Outputs inherit it, and nothing reads it in a bundle that is from no file.
                    line: stamp.pane.on_time_index,
                    ..Element::default()
                });
                bundle.headers.put(row, parts.headers.iter().copied());
                batch.undecided.extend((!parts.is_decided).then_some(row));
            }
            if reader.is_empty() || bundle.len() >= BATCH_ROWS || bundle.bytes() >= BATCH_BYTES {
                take(std::mem::replace(&mut batch, Batch::new()))?;
            }
        }
        Ok(())
    }
}

/// The spans that a source makes.
pub(super) struct Entrance {
    read: StepSpan,
    shuffle: Option<StepSpan>,
}

impl Entrance {
    /// For the step that comes first, and the shuffle before it.
    pub(super) fn new(names: Option<&(String, Option<String>)>) -> Self {
        let (step, shuffle) = names.map_or(("Flatten", None), |(step, shuffle)| (step, shuffle.as_ref()));
        let shuffle = shuffle.map(|name| StepSpan::new("Redistribute", name, &[]));
        Self { read: StepSpan::new("Read", step, &[]), shuffle }
    }

    pub(super) fn admit(&self, Batch { mut bundle, undecided, started }: Batch, recorder: &mut Recorder) -> Bundle {
        let has_crossed = |row: &usize| undecided.binary_search(row).is_err();
        for (_, context) in bundle.contexts.iter_mut().filter(|(row, it)| it.is_sampled() && has_crossed(row)) {
            let Some(shuffle) = &self.shuffle else { break };
            let mut span = shuffle.start(Some(context), started, &mut recorder.ids);
            (span.end, *context) = (SystemTime::now().max(started), span.context.clone());
            recorder.record(span);
        }
        let mut read = |rows: &mut Bundle| recorder.read(rows, &self.read, started, None, |_, _, _| {}, |_| false);
        if undecided.len() == bundle.len() && bundle.contexts.is_empty() {
            read(&mut bundle);
        } else if !undecided.is_empty() {
            // The sampler takes whole bundles, and finds their parents in their headers.
            let mut stand_in = Bundle::default();
            for (at, &row) in undecided.iter().enumerate() {
                stand_in.values.push(None);
                let Some(context) = bundle.contexts.get(row) else {
                    stand_in.headers.put(at, bundle.headers.get(row));
                    continue;
                };
                let (parent, state) = (context.traceparent(), context.state.as_deref());
                let headers = [(TRACEPARENT, Some(&*parent)), (TRACESTATE, state)];
                stand_in.headers.put(at, headers.map(|(name, value)| (name.as_bytes(), value.map(str::as_bytes))));
            }
            read(&mut stand_in);
            stand_in.contexts.iter().for_each(|(at, context)| bundle.contexts.set(undecided[at], context.clone()));
        }
        bundle
    }
}

#[cfg(test)]
mod tests;
