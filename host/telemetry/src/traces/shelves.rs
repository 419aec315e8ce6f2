//! Which traces are kept. Each step has shelves of its own, so that one that fails all the time hides no other's failures.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Span;
use crate::load::Load;

const MAX_RECENT: usize = 200;
/// Once that shelf is full, it takes no more than one trace in this time.
const RECENT_SPACING: Duration = Duration::from_millis(100);
const MAX_FAILED: usize = 40;
const MAX_SLOW: usize = 8;
/// After this long a slow trace gives way to any other, so that the slow start of a job does not stay for ever.
const SLOW_LIFE: Duration = Duration::from_secs(600);
const MAX_TRACES: usize = 1_000;
const MAX_BYTES: usize = 32 << 20;
const MAX_TRACE_BYTES: usize = 512 << 10;

/// The spans of a trace that this process recorded.
#[derive(Clone, Default)]
pub struct Trace {
    /// In the order in which they were recorded.
    pub spans: Arc<Vec<Span>>,
    /// How many more it had than there is room for.
    pub dropped: usize,
    bytes: usize,
    /// How many shelves it is on.
    holds: usize,
}

#[derive(Default)]
pub(super) struct Shelves {
    kept: Kept,
    recent: VecDeque<u128>,
    last_recent: Option<Instant>,
    steps: HashMap<Cow<'static, str>, OfStep>,
}

#[derive(Default)]
struct OfStep {
    failed: VecDeque<u128>,
    /// The slowest first, each with when it came.
    slow: Vec<(u128, Duration, Instant)>,
}

#[derive(Default)]
struct Kept {
    traces: HashMap<u128, Trace>,
    bytes: usize,
}

impl Kept {
    fn hold(&mut self, id: u128) {
        self.traces.entry(id).or_default().holds += 1;
    }

    fn release(&mut self, id: u128) {
        let Some(trace) = self.traces.get_mut(&id) else { return };
        trace.holds -= 1;
        if trace.holds == 0 {
            self.bytes -= trace.bytes;
            self.traces.remove(&id);
        }
    }

    fn shelve(&mut self, id: u128, shelf: &mut VecDeque<u128>, room: usize) {
        if !shelf.contains(&id) {
            self.hold(id);
            shelf.push_back(id);
            shelf.drain(..shelf.len().saturating_sub(room)).for_each(|oldest| self.release(oldest));
        }
    }
}

impl OfStep {
    fn judge(&mut self, spans: &[Span], kept: &mut Kept, now: Instant) {
        for failed in spans.iter().rev().filter(|span| span.error().is_some()).take(MAX_FAILED) {
            kept.shelve(failed.context.trace_id, &mut self.failed, MAX_FAILED);
        }
        self.slow.extract_if(.., |(.., since)| now - *since > SLOW_LIFE).for_each(|(id, ..)| kept.release(id));
        for span in spans {
            let (id, time) = (span.context.trace_id, span.duration());
            if self.slow.get(MAX_SLOW - 1).is_some_and(|&(_, least, _)| time <= least) {
                continue;
            }
            match self.slow.iter_mut().find(|(known, ..)| *known == id) {
                Some((_, longest, _)) => *longest = time.max(*longest),
                None => {
                    kept.hold(id);
                    self.slow.push((id, time, now));
                }
            }
            self.slow.sort_by_key(|&(_, time, _)| Reverse(time));
            self.slow.drain(self.slow.len().min(MAX_SLOW)..).for_each(|(id, ..)| kept.release(id));
        }
    }
}

impl Shelves {
    /// Shelves the traces that these spans make worth keeping.
    pub(super) fn judge(&mut self, spans: &[Span]) {
        let now = Instant::now();
        for run in spans.chunk_by(|a, b| std::ptr::eq(a.attribution, b.attribution)) {
            self.steps.entry(run[0].step()).or_default().judge(run, &mut self.kept, now);
        }
        for first in spans.iter().filter(|span| span.parent_id == 0 || span.parent_is_remote) {
            let is_crowded = self.recent.len() == MAX_RECENT || self.is_past(0.9);
            if is_crowded && self.last_recent.is_some_and(|last| now - last < RECENT_SPACING) {
                break;
            }
            self.last_recent = Some(now);
            self.add_recent(first.context.trace_id);
        }
        self.trim();
    }

    pub(super) fn add_recent(&mut self, id: u128) {
        self.kept.shelve(id, &mut self.recent, MAX_RECENT);
    }

    /// Takes out the spans of the traces that are on a shelf.
    pub(super) fn collect(&mut self, spans: &mut Vec<Span>) {
        let wanted = spans.extract_if(.., |span| self.kept.traces.contains_key(&span.context.trace_id));
        for span in Vec::from_iter(wanted) {
            let bytes = Load::of_span(&span).bytes;
            match self.kept.traces.get_mut(&span.context.trace_id) {
                Some(trace) if trace.spans.is_empty() || trace.bytes + bytes <= MAX_TRACE_BYTES => {
                    (trace.bytes, self.kept.bytes) = (trace.bytes + bytes, self.kept.bytes + bytes);
                    Arc::make_mut(&mut trace.spans).push(span);
                }
                full => full.into_iter().for_each(|trace| trace.dropped += 1),
            }
        }
        self.trim();
    }

    fn is_past(&self, share: f64) -> bool {
        self.kept.bytes as f64 > share * MAX_BYTES as f64 || self.kept.traces.len() as f64 > share * MAX_TRACES as f64
    }

    /// Takes traces off the longest shelf until there is room.
    fn trim(&mut self) {
        while self.is_past(1.0) {
            let length = |step: &OfStep| step.failed.len().max(step.slow.len());
            let longest = self.steps.values_mut().max_by_key(|step| length(step));
            let id = match longest.filter(|step| length(step) > self.recent.len()) {
                Some(step) if step.failed.len() > step.slow.len() => step.failed.pop_front(),
                Some(step) => step.slow.pop().map(|(id, ..)| id),
                None => self.recent.pop_front(),
            };
            let Some(id) = id else { break };
            self.kept.release(id);
        }
    }

    pub(super) fn traces(&self) -> impl Iterator<Item = &Trace> {
        self.kept.traces.values().filter(|trace| !trace.spans.is_empty())
    }

    pub(super) fn get(&self, id: u128) -> Option<&Trace> {
        self.kept.traces.get(&id).filter(|trace| !trace.spans.is_empty())
    }

    pub(super) fn slowest(&self, step: &str) -> Vec<(u128, Duration)> {
        self.steps.get(step).into_iter().flat_map(|own| &own.slow).map(|&(id, time, _)| (id, time)).collect()
    }
}
