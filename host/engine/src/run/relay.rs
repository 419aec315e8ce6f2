//! The intake of a step that calls out. It keeps the step's pool full from the lanes into it, across their units, and
//! makes new units of the results, which any worker takes through the later steps.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use dofn_model::Bundle;
use dofn_sandbox::{Entry, Finished, Pool, SharedBackend};
use futures::FutureExt;

use super::frontier::Progress;
use super::inlet::Work;
use super::lanes::{Arrival, Merge, UnitEnd};
use super::pace::{Pace, weight};
use super::{Control, InFlight, Payload};
use crate::monitor::Activity;
use crate::transforms::Relayed;

/// Units are sized as if no element were quicker, so that few are queued when a fast server turns slow.
const LEAST_ELEMENT_TIME: Duration = Duration::from_millis(12);

pub(super) struct Relay {
    step: Arc<Relayed>,
    /// None once the lanes have ended.
    merge: Option<Merge>,
    admitted: Option<Admitted>,
    in_flight: InFlight,
    concurrency: usize,
    pace: Arc<Pace>,
    /// As far as the units that it has made have come.
    progress: Progress,
    activity: Arc<Activity>,
}

/// A piece whose rows are going into the pool.
struct Admitted {
    input: Arc<Bundle>,
    rows: Range<usize>,
    backend: Option<SharedBackend>,
    end: UnitEnd,
}

impl Relay {
    pub(super) fn new(
        step: Arc<Relayed>,
        pool: Arc<Pool>,
        merge: Merge,
        pace: Arc<Pace>,
        activity: Arc<Activity>,
    ) -> Self {
        let (concurrency, in_flight) = (pool.concurrency(), InFlight::new(pool, step.ordered));
        Self {
            step,
            merge: Some(merge),
            admitted: None,
            in_flight,
            concurrency,
            pace,
            progress: Progress::START,
            activity,
        }
    }

    pub(super) async fn next(&mut self, control: &Control) -> Option<Work> {
        while !control.is_halted() {
            let (finished, end) = self.in_flight.take_to_end();
            self.fill();
            self.activity.hold(self.in_flight.oldest().map(|since| (since, self.progress.watermark)));
            // While it holds elements it must hold the watermark too, though their source was idle before them.
            let may_idle = !self.in_flight.has_elements();
            if !finished.is_empty() || end.is_some() || (self.progress.idle && !may_idle) {
                self.set_pace(&finished);
                let UnitEnd { progress, barrier } = end.unwrap_or(UnitEnd { progress: self.progress, barrier: false });
                self.progress = Progress { idle: progress.idle && may_idle, ..progress };
                return Some(Work::Relayed(finished, UnitEnd { progress: self.progress, barrier }));
            }
            let Self { merge, in_flight, .. } = self;
            match merge.as_mut().filter(|_| in_flight.has_room()) {
                _ if in_flight.has_news() => {}
                Some(merge) => tokio::select! {
                    arrival = merge.next() => self.admit(arrival),
                    () = in_flight.wait() => {}
                },
                None if in_flight.is_empty() => break,
                None => in_flight.wait().await,
            }
        }
        None
    }

    /// Submits what has arrived, until that runs out or the pool has enough.
    fn fill(&mut self) {
        while self.in_flight.has_room() {
            if let Some(Admitted { input, rows, backend, end }) = &mut self.admitted {
                rows.next()
                    .into_iter()
                    .for_each(|row| self.in_flight.submit(input, row, Entry::Process, backend.as_ref()));
                if rows.start == rows.end {
                    self.in_flight.end_unit(*end);
                    self.admitted = None;
                }
            } else if let Some(arrival) = self.merge.as_mut().and_then(|merge| merge.next().now_or_never()) {
                self.admit(arrival);
            } else {
                break;
            }
        }
    }

    fn admit(&mut self, arrival: Option<Arrival>) {
        arrival.iter().for_each(|arrival| self.in_flight.arrived = arrival.sent);
        match arrival.map(|Arrival { payload, end, .. }| (payload.map(|payload| *payload), end)) {
            None => self.merge = None,
            Some((Some(Payload::Elements(bundle, _)), end)) => {
                let input = Arc::new(bundle);
                self.admitted = Some(Admitted { rows: 0..input.len(), backend: self.step.backend(&input), input, end });
            }
            Some((_, end)) => {
                self.pace.observe(0, 0, Duration::ZERO);
                self.in_flight.end_unit(end);
            }
        }
    }

    /// By what the pool could do if it were full, so that a slow source does not slow itself further.
    fn set_pace(&self, finished: &[Finished]) {
        if let Some(input) = finished.last().map(|finished| &finished.task.input) {
            let (each, time) = (weight(input.len(), input.bytes()) / input.len(), self.in_flight.element_time);
            self.pace.observe(each * self.concurrency, self.concurrency, time.max(LEAST_ELEMENT_TIME));
        }
    }
}
