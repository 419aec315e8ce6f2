//! Watches a job: what each step costs, how that changes, and what holds the job back.
//!
//! Threads count into their steps' metrics and `probe`s. A few times a second the monitor takes a `sample` of those,
//! adds to the `timeline`, and looks for a `bottleneck` in the latest samples. A `snapshot` is made only on request.

mod bottleneck;
mod families;
pub mod figures;
mod finding;
mod keys;
mod probe;
mod recent;
mod sample;
mod shape;
mod side_inputs;
mod snapshot;
mod timeline;

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use dofn_model::time::END_OF_TIME;
use dofn_telemetry::{Family, TraceStore};

use self::bottleneck::{Judge, STUCK};
use self::figures::{EventTime, JobFigures, StepFigures};
pub use self::finding::{Backlog, Finding, Problem};
pub(crate) use self::probe::{Activity, Probe, Runner};
pub use self::recent::RecentFailure;
pub(crate) use self::recent::tap;
use self::sample::{Load, Sample};
pub use self::shape::CollectionKind;
use self::shape::Shape;
pub use self::side_inputs::SideInputFigures;
pub use self::timeline::Rates;
use self::timeline::{Point, Timeline};
use crate::run::{Phase, Shared};
use crate::{Ending, Handle, Plan};

/// The time between samples grows with the job's age from the first to the second.
const TICK: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(250)];
/// The least and the most seconds of samples that a step is judged by.
const WINDOW: [f64; 2] = [1.0, STUCK + 0.5];
/// A bottleneck is reported at the end if it lasted this share of the job, or this many seconds.
const LASTING: (f64, f64) = (0.25, 30.0);
const LATENCY_GENERATION: f64 = 60.0;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Monitor {
    shape: Shape,
    watched: Mutex<Watched>,
}

struct Watched {
    started: (Instant, SystemTime),
    /// With the seconds that the job took.
    end: Option<(Ending, f64)>,
    timeline: Timeline,
    stages: Vec<StageHistory>,
    /// By the root of a stage: the longest operations of this generation, of the one before, and of all.
    longest: BTreeMap<usize, [[f64; 2]; 3]>,
    generation: u64,
    bottlenecks: Vec<Finding>,
    /// Each bottleneck that there has been, at its latest, and for how many seconds.
    past: BTreeMap<(String, Problem), (Finding, f64)>,
}

#[derive(Clone, Default)]
struct StageHistory {
    busy: f64,
    began: Option<f64>,
    ended: Option<f64>,
}

impl Watched {
    fn seconds(&self) -> f64 {
        self.end.as_ref().map_or_else(|| self.started.0.elapsed().as_secs_f64(), |(_, seconds)| *seconds)
    }

    fn longest(&self, root: usize) -> [f64; 2] {
        let [now, before, ever] = self.longest.get(&root).copied().unwrap_or_default();
        if self.end.is_some() { ever } else { [now[0].max(before[0]), now[1].max(before[1])] }
    }

    fn findings(&self) -> Vec<Finding> {
        let Some((_, seconds)) = &self.end else { return self.bottlenecks.clone() };
        let lasting = self.past.values().filter(|(_, lasted)| *lasted >= (LASTING.0 * seconds).min(LASTING.1));
        lasting.map(|(finding, _)| finding.clone()).collect()
    }

    fn record(&mut self, plan: &Plan, shape: &Shape, sample: &Sample, is_last: bool) {
        let (seconds, generation) = (sample.seconds, (sample.seconds / LATENCY_GENERATION) as u64);
        let is_new = std::mem::replace(&mut self.generation, generation) != generation;
        for (steps, history) in shape.stages.iter().zip(&mut self.stages) {
            let (root, totals) = (&plan.steps[steps[0]], &sample.steps[steps[0]]);
            let in_pool = root.role.concurrency().map_or(0.0, |_| totals.in_guest);
            history.busy = history.busy.max(totals.workers.iter().sum::<f64>() + in_pool);
            let earlier = self.timeline.before(seconds).map_or(0.0, |point| point.seconds);
            history.began = history.began.or((root.info.metrics.input.elements.get() > 0).then_some(earlier));
            history.ended = history.ended.or((root.info.watermark() == Some(END_OF_TIME)).then_some(seconds));

            let [now, before, ever] = self.longest.entry(root.position).or_default();
            if is_new {
                *before = std::mem::take(now);
            }
            for (at, time) in root.info.probe.take_longest().into_iter().enumerate() {
                (now[at], ever[at]) = (now[at].max(time), ever[at].max(time));
            }
        }
        if is_last || self.timeline.wants(seconds) {
            let flows = shape.collections.iter().map(|it| it.flow(plan)).map(|it| [it.elements.get(), it.bytes.get()]);
            self.timeline.add(Point {
                seconds,
                flows: flows.collect(),
                busy: self.stages.iter().map(|it| it.busy).collect(),
            });
        }
    }

    /// `seconds` is the time that they stand for.
    fn set_bottlenecks(&mut self, found: Vec<Finding>, seconds: f64) {
        for finding in &found {
            let (latest, lasted) =
                self.past.entry((finding.step.clone(), finding.cause)).or_insert((finding.clone(), 0.0));
            (*latest, *lasted) = (finding.clone(), *lasted + seconds);
        }
        self.bottlenecks = found;
    }
}

impl Monitor {
    pub(crate) fn new(plan: &Plan) -> Self {
        let (shape, started) = (Shape::new(plan), (Instant::now(), SystemTime::now()));
        let stages = vec![StageHistory::default(); shape.stages.len()];
        let (end, timeline, longest, generation, bottlenecks, past) = Default::default();
        Self {
            shape,
            watched: Watched { started, end, timeline, stages, longest, generation, bottlenecks, past }.into(),
        }
    }

    /// Runs a job, and watches it from another thread.
    pub(crate) fn watch<T>(&self, shared: &Shared, run: impl FnOnce() -> (Ending, T)) -> (Ending, T) {
        lock(&self.watched).started = (Instant::now(), SystemTime::now());
        self.sample(&shared.plan, false);
        let (running, ended) = mpsc::channel::<()>();
        let (ending, rest) = std::thread::scope(|scope| {
            // A job with no monitor is still right.
            let thread = std::thread::Builder::new().name("dofn-monitor".into());
            let _ = thread.spawn_scoped(scope, move || self.keep_watch(shared, &ended));
            (run(), drop(running)).0
        });
        let seconds = self.sample(&shared.plan, true).seconds;
        lock(&self.watched).end = Some((ending.clone(), seconds));
        (ending, rest)
    }

    fn sample(&self, plan: &Plan, is_last: bool) -> Sample {
        let mut watched = lock(&self.watched);
        let sample = Sample::take(plan, watched.seconds());
        watched.record(plan, &self.shape, &sample, is_last);
        sample
    }

    fn keep_watch(&self, Shared { plan, workers, control, .. }: &Shared, ended: &mpsc::Receiver<()>) {
        let (cores, started) = (std::thread::available_parallelism().map_or(1, usize::from), Instant::now());
        let (mut samples, mut judged) = (VecDeque::<Sample>::new(), None);
        while ended.recv_timeout((started.elapsed() / 16).clamp(TICK[0], TICK[1])) == Err(RecvTimeoutError::Timeout) {
            let sample = self.sample(plan, false);
            let now = sample.seconds;
            samples.extend(Some(sample).filter(|_| control.phase() == Phase::Running));
            samples.retain(|sample| now - sample.seconds <= WINDOW[1]);
            if let Some(first) =
                samples.front().filter(|first| samples.back().is_some_and(|it| it.seconds - first.seconds >= WINDOW[0]))
            {
                let loads = (0..plan.steps.len()).map(|step| Load::of(step, &samples)).collect();
                let found = Judge { plan, shape: &self.shape, loads, workers: *workers, cores }.findings();
                lock(&self.watched).set_bottlenecks(found, now - judged.replace(now).unwrap_or(first.seconds));
            }
        }
    }
}

impl Handle {
    /// What the job and each of its steps have done and are doing.
    pub fn figures(&self) -> JobFigures {
        snapshot::take(self)
    }

    /// The same as metrics.
    pub fn metrics(&self) -> Vec<Family> {
        families::all(&self.0.plan, &self.figures())
    }

    /// The `elements_per_second` and `bytes_per_second` of a collection.
    pub fn throughput(&self, collection: &str) -> Option<Rates> {
        let Monitor { shape, watched } = &self.0.monitor;
        let at = shape.collections.iter().position(|it| it.name == collection)?;
        let totals = |point: &Point| point.flows[at].map(|total| total as f64);
        Some(lock(watched).timeline.rates(["elements_per_second", "bytes_per_second"], totals))
    }

    /// The `busy_threads` of each stage.
    pub fn execution(&self) -> Vec<Rates> {
        let watched = lock(&self.0.monitor.watched);
        (0..watched.stages.len()).map(|at| watched.timeline.rates(["busy_threads"], |point| [point.busy[at]])).collect()
    }

    /// Some of the traces that the job records after the first call of this.
    pub fn traces(&self) -> &TraceStore {
        self.0.tracing.store()
    }
}
