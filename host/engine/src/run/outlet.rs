//! How an operator passes elements to the steps fused after it: by calling them, with no queue and no copy.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dofn_model::time::Clock;
use dofn_model::{Bundle, Element, Failure};
use dofn_sandbox::{Cursor, Entry, Processed, Seat, SharedBackend};
use dofn_telemetry::{Recorder, Rejection, StepSpan, Tracing};

use super::control::Unit;
use super::inlet::Lineups;
use super::lanes::Place;
use super::{Control, Halt, Payload};
use crate::monitor::Activity;
use crate::plan::{PlannedStep, Reader};
use crate::registry::Role;
use crate::transforms::{Groups, Operator};
use crate::{JobError, StepInfo};

/// A step of a stage, with its operator on this worker.
pub(super) struct Slot {
    pub step: PlannedStep,
    /// Which of a unit's places it sends to, if it ends the stage.
    pub places: Range<usize>,
    pub operator: Box<dyn Operator>,
}

/// What the operators of one stage on one worker share.
pub(super) struct Task {
    pub recorder: Recorder,
    pub activity: Arc<Activity>,
    pub clock: Clock,
    pub unit: Unit,
    pub places: Vec<Place>,
    pub lineups: Lineups,
    /// The first line of the unit that has failed with no error output. Only the lines before it go on, on every
    /// branch, so that what is written and what is reported do not depend on where the unit began.
    pub fatal: Option<(u64, JobError)>,
    /// The time in this unit that went to waiting for other threads.
    pub waited: Duration,
    /// The values of the groups that the stage's root is emitting.
    groups: Option<Arc<Groups>>,
}

impl Task {
    pub(super) fn new(tracing: &Arc<Tracing>, clock: Clock, activity: Arc<Activity>) -> Self {
        let recorder = Recorder::new(tracing);
        Self {
            recorder,
            activity,
            clock,
            unit: Unit::default(),
            places: Vec::new(),
            lineups: Vec::new(),
            fatal: None,
            waited: Duration::ZERO,
            groups: None,
        }
    }

    pub(super) fn begin(&mut self, unit: Unit, places: Vec<Place>, lineups: Lineups) {
        (self.unit, self.places, self.lineups, self.waited) = (unit, places, lineups, Duration::ZERO);
    }

    fn fatal_line(&self) -> Option<u64> {
        self.fatal.as_ref().map(|(line, _)| *line)
    }

    fn surviving<'b>(&self, bundle: &'b Bundle) -> Cow<'b, Bundle> {
        self.fatal_line().map_or(Cow::Borrowed(bundle), |line| {
            Cow::Owned(bundle.select((0..bundle.len()).filter(|&row| bundle.get(row).line < line)))
        })
    }
}

/// One step's way out.
pub(crate) struct Outlet<'a> {
    step: &'a PlannedStep,
    /// The stage's later steps. A step only reaches later ones, so the borrows of a chain of calls never overlap.
    later: &'a mut [Slot],
    task: &'a mut Task,
    control: &'a Control,
    places: Range<usize>,
    port: usize,
    fatal_line_at_start: Option<u64>,
    /// The time up to which its account is made up.
    booked: Instant,
}

impl<'a> Outlet<'a> {
    /// Until it is dropped, time counts as the step's.
    pub(super) fn new(step: &'a PlannedStep, later: &'a mut [Slot], task: &'a mut Task, control: &'a Control) -> Self {
        let fatal_line_at_start = task.fatal_line();
        let booked = task.activity.enter(step.position);
        Self { step, later, task, control, places: 0..0, port: 0, fatal_line_at_start, booked }
    }

    pub(super) fn through(mut self, places: Range<usize>, port: usize) -> Self {
        (self.places, self.port) = (places, port);
        self
    }

    /// Which of the step's inputs the bundle came from.
    pub(crate) fn port(&self) -> usize {
        self.port
    }

    /// The processing time.
    pub(crate) fn now(&self) -> i64 {
        self.task.clock.now()
    }

    /// The number of the inlet that the unit came from.
    pub(crate) fn inlet(&self) -> usize {
        self.task.unit.inlet
    }

    /// How many partitions it can [send](Outlet::send) to.
    pub(crate) fn partitions(&self) -> usize {
        self.places.len()
    }

    /// The groups that go with the rows of the bundle, when that comes straight from a grouping.
    pub(crate) fn groups(&mut self) -> &mut Option<Arc<Groups>> {
        &mut self.task.groups
    }

    pub(crate) fn step(&self) -> &'a StepInfo {
        &self.step.info
    }

    pub(crate) fn recorder(&mut self) -> &mut Recorder {
        &mut self.task.recorder
    }

    fn lineup(&self) -> Result<usize, Halt> {
        let found = self.task.lineups.binary_search_by_key(&self.step.position, |(step, _)| *step);
        found.or(Err(Halt::Abandoned))
    }

    /// The span that the step's plugin gives an element.
    pub(crate) fn plugin_span(&self, entry: Entry) -> Result<StepSpan, Halt> {
        Ok(*self.task.lineups[self.lineup()?].1.serving.span(entry))
    }

    /// Has the step's plugin make one attempt, on the versions that the unit began with.
    pub(crate) async fn attempt(
        &mut self,
        seat: &Seat,
        input: &Bundle,
        cursor: &mut Cursor,
        backend: Option<&SharedBackend>,
    ) -> Result<Option<Processed>, Halt> {
        let (at, Task { lineups, recorder, .. }) = (self.lineup()?, &mut *self.task);
        let processed = seat.advance(&mut lineups[at].1, input, cursor, backend, recorder).await?;
        self.booked += processed.as_ref().map_or(Duration::ZERO, |processed| processed.yielded);
        self.pause();
        self.resume();
        Ok(processed)
    }

    /// Sends something out of the stage.
    pub(crate) async fn send(&mut self, partition: usize, payload: Payload) -> Result<(), Halt> {
        self.pause();
        let result = self.task.places[self.places.start + partition].send(payload).await;
        self.resume_after_wait();
        result
    }

    /// Waits for the step's pool, which counts the time itself.
    pub(crate) async fn await_pool(&mut self, waiting: impl Future<Output = ()>) {
        self.pause();
        waiting.await;
        self.resume();
    }

    /// Waits for another thread without counting the time as the step's.
    pub(super) async fn wait<T>(&mut self, waiting: impl Future<Output = T>) -> T {
        self.pause();
        let result = waiting.await;
        self.resume_after_wait();
        result
    }

    /// The time in this unit that has gone to waiting for other threads.
    pub(super) fn waited(&self) -> Duration {
        self.task.waited
    }

    /// Adds the time so far to the step's. What follows is not its own, until it resumes.
    fn pause(&mut self) {
        let (PlannedStep { info, role, .. }, now) = (self.step, Instant::now());
        let time = now - std::mem::replace(&mut self.booked, now);
        let is_shuffle = matches!(role, Role::Shuffle) || (role.starts_stage() && !self.places.is_empty());
        if is_shuffle { &info.metrics.time.shuffle } else { &info.metrics.time.processing }.add(time);
        self.task.activity.leave();
        self.task.activity.busy.add(time);
    }

    fn resume(&mut self) {
        self.booked = self.task.activity.enter(self.step.position);
    }

    fn resume_after_wait(&mut self) {
        let paused = self.booked;
        self.resume();
        self.task.waited += self.booked - paused;
    }

    /// Fails if the unit should go no further.
    pub(crate) fn check(&self) -> Result<(), Halt> {
        if self.task.fatal_line() != self.fatal_line_at_start {
            return Err(Halt::PastFailure);
        }
        self.control.check(self.task.unit)
    }

    /// Sends rows of `input`, in order, to the error output for the reasons given.
    pub(crate) async fn reject(
        &mut self,
        span: &StepSpan,
        input: &Bundle,
        failures: Vec<(usize, String)>,
    ) -> Result<(), Halt> {
        let reject = |(row, why): (usize, String)| self.task.recorder.reject(span, input, row, None, why.into());
        let rejections = failures.into_iter().map(reject).collect();
        self.deliver(input, &[], rejections).await
    }

    /// Emits to the main output, which is 0, or to a tagged one.
    pub(crate) async fn emit(&mut self, output: usize, bundle: &Bundle) -> Result<(), Halt> {
        self.step().metrics.outputs[output].add(&self.task.surviving(bundle));
        self.push(&self.step.readers.outputs[output], bundle).await
    }

    /// Emits a bundle to each output in turn, and sends the rejected rows of `input` to the error output.
    pub(crate) async fn deliver(
        &mut self,
        input: &Bundle,
        outputs: &[Bundle],
        mut rejections: Vec<Rejection>,
    ) -> Result<(), Halt> {
        let step = self.step();
        step.note_failures(input, &rejections);
        if let (Some(first), None) = (rejections.first(), &step.error_handling) {
            self.task.fatal = Some((input.get(first.row).line, step.fail(step.describe_failure(input, first))));
            step.metrics.failures.add(1);
            rejections.clear();
        }
        for (output, bundle) in outputs.iter().enumerate() {
            self.emit(output, bundle).await?;
        }
        let mut letters = input.sibling();
        for rejection in rejections {
            step.first_failure.get_or_init(|| step.describe_failure(input, &rejection));
            let failure = Failure {
                step: step.name.to_string(),
                message: rejection.reason.message,
                trace_id: format!("{:032x}", rejection.trace_id),
                origin: input.origin(rejection.row).map(|origin| origin.to_string()),
            };
            let (context, failure) = (rejection.context.as_ref(), Some(&failure));
            letters.push(Element { context, failure, ..input.get(rejection.row) });
        }
        step.metrics.failures.add(letters.len());
        step.metrics.dead_letters.add(&letters);
        self.push(&self.step.readers.errors, &letters).await?;
        self.check()
    }

    async fn push(&mut self, readers: &[Reader], bundle: &Bundle) -> Result<(), Halt> {
        self.pause();
        let result = async {
            for &Reader { step: reader, port } in readers {
                let at = self.later.partition_point(|slot| slot.step.position < reader);
                let Some((slot, later)) = self.later[at..].split_first_mut() else { continue };
                let bundle = self.task.surviving(bundle);
                if bundle.is_empty() {
                    break;
                }
                slot.step.info.count_input(&bundle);
                let mut out =
                    Outlet::new(&slot.step, later, self.task, self.control).through(slot.places.clone(), port);
                match slot.operator.process(&bundle, &mut out).await {
                    Ok(()) | Err(Halt::PastFailure) => {}
                    Err(halt) => return Err(halt.in_step(&slot.step.info)),
                }
            }
            self.task.recorder.flush_if_full().await;
            Ok(())
        };
        let result = result.await;
        self.resume();
        result
    }
}

impl Drop for Outlet<'_> {
    fn drop(&mut self) {
        self.pause();
    }
}
