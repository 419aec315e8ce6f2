//! What each step has done by one moment, and at what rate between two.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;

use dofn_model::time::NO_TIMESTAMP;

use super::probe::Runner;
use crate::Plan;
use crate::plan::PlannedStep;

pub(super) struct Sample {
    /// Since the job's start.
    pub seconds: f64,
    pub steps: Vec<Totals>,
}

/// Times are in seconds, and include what is going on now.
#[derive(Default)]
pub(super) struct Totals {
    /// On the workers and in its pool.
    work: f64,
    /// On its busiest thread of its own.
    outside: f64,
    /// Of each worker, in the stage that it starts.
    pub workers: Vec<f64>,
    /// On the disk, and in its side inputs.
    state: f64,
    pub in_guest: f64,
    /// Those that it has taken or emitted, whichever are more.
    elements: u64,
    bytes: u64,
    /// By its plugin.
    finished: u64,
    emitted: u64,
    in_flight: usize,
    /// The longest that an element has waited in the stage that it starts.
    lag: f64,
    is_backed_up: bool,
    backlog: Option<u64>,
    latest: i64,
    /// Of its longest operation that has not ended.
    running_for: f64,
}

impl Sample {
    pub(super) fn take(plan: &Plan, seconds: f64) -> Self {
        let mut steps = Vec::from_iter(plan.steps.iter().map(totals));
        for (owner, activity) in
            plan.steps.iter().flat_map(|it| it.info.probe.activities().into_iter().map(|own| (it.position, own)))
        {
            let (running, done) = (activity.doing().step, activity.busy.get().as_secs_f64());
            let live = running.map_or(0.0, |(_, since)| since.elapsed().as_secs_f64());
            let own = &mut steps[owner];
            own.lag = activity.doing().held.map_or(own.lag, |(since, _)| own.lag.max(since.elapsed().as_secs_f64()));
            match activity.runner {
                Runner::Worker => own.workers.push(done + live),
                Runner::Thread => (own.outside, own.work) = (own.outside.max(done + live), own.work - done - live),
                Runner::Relay => {}
            }
            if let Some(step) = running.map(|(step, _)| &mut steps[step]) {
                (step.work, step.running_for) = (step.work + live, step.running_for.max(live));
            }
        }
        Self { seconds, steps }
    }
}

fn totals(PlannedStep { info, .. }: &PlannedStep) -> Totals {
    let metrics = &info.metrics;
    let reading = info.side_inputs.iter().map(|(_, side)| side.metrics.time_reading.get());
    let emitted = metrics.outputs.iter().map(|output| output.elements.get()).sum();
    let (in_flight, oldest) = metrics.in_flight.get();
    Totals {
        work: (metrics.time.processing.get() + metrics.time.shuffle.get()).as_secs_f64(),
        state: reading.chain([metrics.time_in_store.get()]).map(|time| time.as_secs_f64()).sum(),
        in_guest: info.over_versions(|version| version.time_in_guest.get().as_secs_f64()),
        elements: (metrics.input.elements.get() + metrics.timers.get()).max(emitted),
        bytes: metrics.outputs[0].bytes.get(),
        finished: info.over_versions(|version| version.elements.get()),
        emitted,
        in_flight,
        running_for: oldest.as_secs_f64(),
        is_backed_up: info.probe.is_backed_up(),
        backlog: info.backlog(),
        latest: info.probe.latest.load(Ordering::Relaxed),
        ..Totals::default()
    }
}

/// One step over a run of samples. Times are seconds a second, so 1 is one whole thread.
#[derive(Clone, Debug, Default)]
pub(super) struct Load {
    pub work: f64,
    pub outside: f64,
    pub workers: Vec<f64>,
    pub state: f64,
    pub in_guest: f64,
    pub elements: f64,
    pub finished: f64,
    pub emitted: f64,
    pub bytes: f64,
    /// The mean.
    pub in_flight: f64,
    /// Whether elements were waiting for it most of the time.
    pub is_backed_up: bool,
    /// The records a second that its backlog grew by.
    pub growth: Option<f64>,
    /// How fast the event time of its input moved.
    pub pace: Option<f64>,
    /// The seconds that the oldest element of its stage has waited, and how fast that grew.
    pub lag: (f64, f64),
    /// For how long its oldest operation has gone on.
    pub stalled_for: f64,
}

impl Load {
    /// There must be a sample.
    pub(super) fn of(step: usize, samples: &VecDeque<Sample>) -> Self {
        let (first, last) = (&samples[0], &samples[samples.len() - 1]);
        let (seconds, before, now) = (last.seconds - first.seconds, &first.steps[step], &last.steps[step]);
        let rate = |total: fn(&Totals) -> f64| (total(now) - total(before)).max(0.0) / seconds;
        let mean =
            |of: fn(&Totals) -> f64| samples.iter().map(|it| of(&it.steps[step])).sum::<f64>() / samples.len() as f64;
        Self {
            work: rate(|it| it.work),
            outside: rate(|it| it.outside),
            workers: now.workers.iter().zip(&before.workers).map(|(now, before)| (now - before) / seconds).collect(),
            state: rate(|it| it.state),
            in_guest: rate(|it| it.in_guest),
            elements: rate(|it| it.elements as f64),
            finished: rate(|it| it.finished as f64),
            emitted: rate(|it| it.emitted as f64),
            bytes: rate(|it| it.bytes as f64),
            in_flight: mean(|it| it.in_flight as f64),
            is_backed_up: mean(|it| it.is_backed_up.into()) >= 0.5,
            growth: now.backlog.zip(before.backlog).map(|(now, before)| (now as f64 - before as f64) / seconds),
            pace: (before.latest != NO_TIMESTAMP).then(|| (now.latest - before.latest) as f64 / 1e6 / seconds),
            lag: (now.lag, rate(|it| it.lag)),
            stalled_for: now.running_for,
        }
    }
}
