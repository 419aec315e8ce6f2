//! A bounded store of traces, which favours those that failed or were slow.
//!
//! Which traces those are is known only after their first spans have ended. So all spans wait a while among the fresh
//! ones. When they leave, those are kept whose traces are on a shelf by then.

mod shelves;

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use self::shelves::Shelves;
pub use self::shelves::Trace;
use crate::Span;
use crate::load::Load;

const MAX_FRESH_BYTES: usize = 8 << 20;

/// The traces that a console shows.
#[derive(Default)]
pub struct TraceStore(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    /// Each with its bytes.
    fresh: VecDeque<(Vec<Span>, usize)>,
    fresh_bytes: usize,
    shelves: Shelves,
}

impl TraceStore {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add(&self, spans: Vec<Span>) {
        let unused = (spans.capacity() - spans.len()) * size_of::<Span>();
        let (bytes, mut stale) = (unused + spans.iter().map(Load::of_span).sum::<Load>().bytes, Vec::new());
        let mut contents = self.contents();
        contents.shelves.judge(&spans);
        contents.fresh.push_back((spans, bytes));
        contents.fresh_bytes += bytes;
        while contents.fresh_bytes > MAX_FRESH_BYTES
            && let Some((mut spans, bytes)) = contents.fresh.pop_front()
        {
            contents.fresh_bytes -= bytes;
            contents.shelves.collect(&mut spans);
            stale.push(spans);
        }
        // Freeing them is most of the work, and needs no lock.
        drop(contents);
    }

    /// All the traces that it keeps.
    pub fn all(&self) -> Vec<Trace> {
        self.contents().settled().traces().cloned().collect()
    }

    /// A trace that it keeps, or whose spans are still fresh. It keeps that one from then on.
    pub fn find(&self, id: u128) -> Option<Trace> {
        let mut contents = self.contents();
        if contents.fresh.iter().flat_map(|(spans, _)| spans).any(|span| span.context.trace_id == id) {
            contents.shelves.add_recent(id);
        }
        contents.settled().get(id).cloned()
    }

    /// The traces with a step's longest spans, each with that span's time. The slowest is first.
    pub fn slowest(&self, step: &str) -> Vec<(u128, std::time::Duration)> {
        self.contents().shelves.slowest(step)
    }
}

impl Contents {
    fn settled(&mut self) -> &Shelves {
        self.fresh.iter_mut().for_each(|(spans, _)| self.shelves.collect(spans));
        &self.shelves
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use opentelemetry::KeyValue;
    use opentelemetry::trace::Status;

    use super::*;
    use crate::{Ids, StepSpan};

    #[test]
    fn a_flood_leaves_the_slow_and_the_rare_failures_whole_and_the_store_bounded() {
        let (store, mut ids, mut random) = (TraceStore::default(), Ids::new(), fastrand::Rng::with_seed(8));
        let [read, quiet, noisy] = ["In", "Quiet", "Noisy"].map(|step| StepSpan::new("ProcessElement", step, &[]));
        let (mut notable, start) = (Vec::new(), SystemTime::now());
        for number in 0..30_000 {
            let mut root = read.start(None, start, &mut ids);
            root.attributes.push(KeyValue::new("text", "x".repeat(random.usize(..2_000))));
            let [mut own, mut failed] = [quiet, noisy].map(|step| step.start(Some(&root.context), start, &mut ids));
            own.end += Duration::from_micros(if number == 5_000 { 900 } else { random.u64(..100) });
            if number == 7_000 {
                own.details_mut().status = Status::error("rare");
            }
            failed.details_mut().status = Status::error("common");
            notable.extend([5_000, 7_000].contains(&number).then_some(root.context.trace_id));
            [vec![root], vec![own, failed]].into_iter().for_each(|spans| store.add(spans));
        }
        assert_eq!(store.slowest("Quiet")[0], (notable[0], Duration::from_micros(900)));
        notable.iter().for_each(|&id| assert_eq!(store.find(id).unwrap().spans.len(), 3));
        assert!((200..300).contains(&store.all().len()), "{}", store.all().len());
    }

    #[test]
    fn huge_traces_are_cut_short_and_push_others_out() {
        let (store, mut ids, step) = (TraceStore::default(), Ids::new(), StepSpan::new("Read", "Wide", &[]));
        for _ in 0..150 {
            let mut root = step.start(None, SystemTime::now(), &mut ids);
            root.attributes.push(KeyValue::new("text", "x".repeat(60_000)));
            store.add(vec![root; 12]);
        }
        let all = store.all();
        assert!(all.iter().all(|trace| trace.spans.len() + trace.dropped == 12 && trace.dropped > 0));
        assert!((10..100).contains(&all.len()), "{}", all.len());
    }
}
