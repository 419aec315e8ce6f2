//! A worker thread: one task for each stage, on a runtime of its own.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use dofn_model::time::END_OF_TIME;
use dofn_telemetry::StepSpan;

use super::coordinator::Events;
use super::graph::Assignment;
use super::inlet::{Inlet, Taken};
use super::lanes::UnitEnd;
use super::outlet::{Outlet, Slot, Task};
use super::root::Root;
use super::shuffle::Shuffle;
use super::sink::Encoder;
use super::{Ending, Halt, JobError, Shared};
use crate::registry::Role;
use crate::transforms::{Operator, Start};

/// `set_up` is dropped when every operator has started or one has failed to.
pub(super) fn work(shared: &Shared, assignments: Vec<Assignment>, events: Events, set_up: impl Sized) {
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_time().build() {
        Ok(runtime) => runtime,
        Err(error) => return shared.fail(JobError(format!("cannot start a worker: {error}"))),
    };
    runtime.block_on(async {
        let mut stages = Vec::new();
        for assignment in assignments {
            stages.push(StageRunner::start(shared, assignment, &events).await);
        }
        drop(set_up);
        futures::future::join_all(stages.into_iter().map(StageRunner::run)).await;
    });
}

struct StageRunner<'a> {
    shared: &'a Shared,
    events: &'a Events,
    /// The root's position in the plan.
    position: usize,
    root: Root,
    inlet: Arc<Inlet>,
    slots: Vec<Slot>,
    task: Task,
    /// Whether it is a partition that has yet to fire everything.
    undrained: bool,
}

/// Starts a step's operator or receiver, unless the job is already ending. A failure ends the job.
async fn start_step<T>(
    shared: &Shared,
    position: usize,
    start: impl AsyncFnOnce(&Start<'_>) -> Result<T>,
) -> Option<T> {
    let (step, started) = (&shared.plan.steps[position].info, Instant::now());
    shared.control.ending().is_none().then_some(())?;
    let result = start(&shared.start_of(position)).await;
    step.metrics.time.start_up.add(started.elapsed());
    result.inspect_err(|error| shared.fail(JobError::in_step(step, error))).ok()
}

impl<'a> StageRunner<'a> {
    async fn start(shared: &'a Shared, assignment: Assignment, events: &'a Events) -> Self {
        let (Assignment { root: position, partition, inlet, members, activity }, plan) = (assignment, &shared.plan);
        let mut receiver = None;
        if let (Role::Keyed(keyed), Some((index, count))) = (&plan.steps[position].role, partition) {
            let partition = shared.storage.partition(&plan.steps[position].info.name, index, count);
            receiver = start_step(shared, position, async |start| keyed.receiver(start, &partition).await).await;
        }
        if let Role::Relayed(relayed) = &plan.steps[position].role
            && let Some(pool) = relayed.pool(&shared.start_of(position))
        {
            start_step(shared, position, async |_| pool.start().await).await;
        }
        let mut slots = Vec::new();
        for member in members.iter() {
            let operator = start_step(shared, member.step, async |start| -> Result<Box<dyn Operator>> {
                let name = &start.step.info.name;
                match (&start.step.role, &member.pace) {
                    (Role::Transform(transform), _) => transform.start(start).await,
                    (Role::Keyed(keyed), _) => keyed.start(start).await,
                    (Role::Sink(sink), _) => Ok(Box::new(Encoder::new(name, sink.clone())) as _),
                    (role, Some(pace)) => {
                        let span = matches!(role, Role::Shuffle).then(|| StepSpan::new("Redistribute", name, &[]));
                        Ok(Box::new(Shuffle::new(span, pace.clone())) as _)
                    }
                    (_, None) => anyhow::bail!("a source cannot follow another step"),
                }
            });
            let (step, places) = (plan.steps[member.step].clone(), member.places.clone());
            slots.extend(operator.await.map(|operator| Slot { step, places, operator }));
        }
        let root = Root::new(&plan.steps[position], plan.needs_ids(), receiver);
        let task = Task::new(&shared.tracing, plan.clock(), activity);
        Self { shared, events, position, root, inlet, slots, task, undrained: partition.is_some() }
    }

    async fn run(mut self) {
        let (control, activity) = (&self.shared.control, self.task.activity.clone());
        while let Ok(Some(taken)) = self.inlet.take(self.root.patience(&self.task.clock), control, &activity).await {
            if !self.run_unit(taken).await {
                break;
            }
            // A stage that always has work would otherwise keep the others on this worker waiting.
            tokio::task::yield_now().await;
        }
        activity.hold(None);
        if self.root.receiver.is_some_and(|receiver| receiver.has_unfired()) {
            self.shared.control.note_unfired(&self.shared.plan.steps[self.position].info.name);
        }
    }

    /// Says whether the stage goes on.
    async fn run_unit(&mut self, Taken { work, unit, places, lineups, in_progress }: Taken) -> bool {
        let Shared { plan, control, .. } = self.shared;
        let step = &plan.steps[self.position];
        self.task.begin(unit, places, lineups);
        let (size, in_pool, started) = (work.size(), work.longest_in_pool(), Instant::now());
        let result = match control.check(unit) {
            Ok(()) => self.root.process(work, &mut Outlet::new(step, &mut self.slots, &mut self.task, control)).await,
            Err(halt) => Err(halt),
        };
        let result = self.task.fatal.take().map_or(result, |(_, error)| Err(Halt::Failed(error)));
        let (time, on_expiry) = (started.elapsed().saturating_sub(self.task.waited), self.root.take_expiry_time());
        size.inspect(|&(weight, rows)| self.inlet.pace.observe(weight, rows, time));
        step.info.probe.time_operations([in_pool + time.saturating_sub(on_expiry), on_expiry]);
        let end = result.as_ref().ok().copied();
        if let Err(Halt::Failed(error)) = result.map_err(|halt| halt.in_step(&step.info)) {
            control.halt(Ending::Failed(error), Some(unit));
        }
        let ended = self.end_unit(end).await;
        self.task.lineups.clear();
        drop(in_progress);
        self.task.recorder.flush().await;
        let (Some(end), Ok(())) = (end, ended) else { return false };

        self.inlet.show_watermark(end.progress.watermark);
        if !self.root.draining {
            self.task.activity.hold(None);
        }
        if end.progress.watermark == END_OF_TIME && std::mem::take(&mut self.undrained) {
            self.events.drained();
        }
        if end.barrier {
            match step.info.metrics.time.processing.time(|| self.root.save()) {
                Ok(saved) => self.events.saved(self.position, saved).await,
                Err(error) => self.shared.fail(JobError::in_step(&step.info, &error)),
            }
        }
        true
    }

    async fn end_unit(&mut self, end: Option<UnitEnd>) -> Result<(), Halt> {
        let mut result = Ok(());
        for Slot { step, places, operator, .. } in &mut self.slots {
            let mut out = Outlet::new(step, &mut [], &mut self.task, &self.shared.control).through(places.clone(), 0);
            if end.is_some_and(|end| end.flushes()) {
                result = result.and(operator.flush(&mut out).await);
            }
            result = result.and(operator.end_unit(&mut out).await);
        }
        for place in self.task.places.drain(..) {
            result = result.and(place.close(end).await);
        }
        result
    }
}
