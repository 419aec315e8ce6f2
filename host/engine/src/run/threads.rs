//! Starts a job's threads, waits for them, and commits the sinks.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::{self, Scope};
use std::time::Instant;

use dofn_telemetry::{Logs, Tracing};
use tokio::runtime::Handle;

use super::coordinator::Coordinator;
use super::graph::{self, Graph};
use super::{Control, Ending, JobError, Phase, feed, worker, writer};
use crate::checkpoint::Storage;
use crate::deploy::Deployment;
use crate::monitor::Monitor;
use crate::plan::PlannedStep;
use crate::registry::Role;
use crate::transforms::Start;
use crate::{Link, Opening, Plan, Replay, Restored, Writer};

/// Room for a chain of a thousand fused steps, each of which calls the next.
const STACK_SIZE: usize = 16 << 20;

/// What all the threads of a job see.
pub(crate) struct Shared {
    pub plan: Plan,
    pub workers: usize,
    pub control: Control,
    pub monitor: Monitor,
    pub storage: Storage,
    pub tracing: Arc<Tracing>,
    pub logs: Logs,
    /// For each step that has a plugin.
    pub deployments: Vec<Option<Arc<Deployment>>>,
    /// Where pools run, and where plugins are set up for a swap and torn down.
    pub pool_threads: Handle,
}

impl Shared {
    pub(super) fn start_of(&self, step: usize) -> Start<'_> {
        let Self { plan, logs, tracing, deployments, pool_threads, .. } = self;
        Start { plan, step: &plan.steps[step], logs, tracing, deployment: deployments[step].as_deref(), pool_threads }
    }

    fn opening<'a>(&'a self, step: &PlannedStep, sources: &'a [&'a str]) -> Opening<'a> {
        Opening {
            link: Link { step: step.info.clone(), logs: self.logs.clone(), stopping: self.control.stopping.clone() },
            bounded: self.plan.is_bounded(),
            feeds_state: self.plan.keeper_of(step.position).is_some(),
            acknowledges: self.plan.acknowledges(),
            sources,
            resumption: self.storage.resumption(&step.info.name),
        }
    }

    /// Opens the sources, and then the sinks.
    fn open(&self) -> Result<Writers, JobError> {
        let names: Vec<&str> = self.plan.sources().map(|(step, _)| &*step.info.name).collect();
        for (step, source) in self.plan.sources() {
            let opened = step.info.metrics.time.start_up.time(|| source.open(self.opening(step, &names)));
            opened.map_err(|error| JobError::in_step(&step.info, &error))?;
        }
        let open = |step: &PlannedStep| {
            let Role::Sink(sink) = &step.role else { return None };
            let opened = step.info.metrics.time.start_up.time(|| sink.open(self.opening(step, &names)));
            Some(opened.map_err(|error| JobError::in_step(&step.info, &error)).map(|writer| (step.position, writer)))
        };
        self.plan.steps.iter().filter_map(open).collect()
    }

    fn tear_down_plugins(&self) {
        self.control.enter(Phase::Ended);
        let close = async |deployment: &Arc<Deployment>| {
            let (started, closed) = (Instant::now(), deployment.switch.close().await);
            deployment.step().metrics.time.finish.add(started.elapsed());
            closed.unwrap_or_else(|error| self.fail(JobError::in_step(deployment.step(), &error)));
        };
        futures::executor::block_on(futures::future::join_all(self.deployments.iter().flatten().map(close)));
    }

    pub(super) fn fail(&self, error: JobError) {
        self.control.halt(Ending::Failed(error), None);
    }

    fn spawn<'s>(&'s self, scope: &'s Scope<'s, '_>, name: &str, body: impl FnOnce() + Send + 's) {
        let guarded = move || {
            if catch_unwind(AssertUnwindSafe(body)).is_err() {
                self.fail(JobError("a thread of the host panicked, which is a bug in dofn".into()));
            }
        };
        let builder = thread::Builder::new().name(format!("dofn-{name}")).stack_size(STACK_SIZE);
        if let Err(error) = builder.spawn_scoped(scope, guarded) {
            self.fail(JobError(format!("cannot start a thread: {error}")));
        }
    }
}

/// The open sinks, by their position in the plan.
type Writers = BTreeMap<usize, Box<dyn Writer>>;

/// How the job ended, and the outputs that were therefore not written.
pub(crate) fn run(shared: &Shared) -> (Ending, Vec<String>) {
    let ran = run_to_end(shared);
    shared.plan.sources().for_each(|(step, source)| step.info.metrics.time.finish.time(|| source.close()));
    shared.control.enter(Phase::Ended);
    ran
}

fn run_to_end(shared: &Shared) -> (Ending, Vec<String>) {
    if shared.storage.restored() == Restored::Finished {
        let concluded = shared.storage.conclude(&shared.plan);
        return (
            concluded.map_or_else(|error| Ending::Failed(JobError(format!("{error:#}"))), |()| Ending::Done),
            Vec::new(),
        );
    }
    let mut writers = match shared.open() {
        Ok(writers) => writers,
        Err(error) => return (Ending::Failed(error), Vec::new()),
    };
    thread::scope(|scope| drive(shared, &mut writers, scope));
    shared.tear_down_plugins();
    let ending = finish(shared, &mut writers).err().unwrap_or(Ending::Done);
    (ending, writers.values().filter_map(|writer| writer.pending()).collect())
}

fn drive<'s>(shared: &'s Shared, writers: &'s mut Writers, scope: &'s Scope<'s, '_>) {
    let Graph { entrances, assignments, mut sinks, inlets, partitions } = graph::build(shared);
    let (mut coordinator, events) = Coordinator::new(shared, inlets + writers.len(), partitions);
    for (&sink, open) in writers {
        let (lanes, events) = (sinks.remove(&sink).unwrap_or_default(), events.clone());
        shared.spawn(scope, "write", move || writer::write(shared, sink, &mut **open, lanes, events));
    }
    let (set_up, all_set_up) = mpsc::channel::<()>();
    for assignments in assignments {
        let (events, set_up) = (events.clone(), set_up.clone());
        shared.spawn(scope, "worker", move || worker::work(shared, assignments, events, set_up));
    }
    drop(set_up);
    // Nothing is taken from an input until every plugin is known to have started.
    let _ = all_set_up.recv();
    coordinator.checkpoint(&entrances);
    shared.control.enter(if shared.control.is_halted() { Phase::Ended } else { Phase::Running });

    for entrance in entrances.iter().filter(|_| !shared.control.is_halted()) {
        let Role::Source(source) = &shared.plan.steps[entrance.step].role else { continue };
        for partitions in source.readers() {
            let (entrance, events) = (entrance.clone(), events.clone());
            coordinator.readers += 1;
            shared.spawn(scope, "read", move || {
                feed::read(shared, source, &entrance, &partitions, &events);
                events.reader_stopped();
            });
        }
    }
    coordinator.run(&entrances);
}

fn finish(shared: &Shared, writers: &mut Writers) -> Result<(), Ending> {
    let Shared { plan, control, storage, .. } = shared;
    let ending = control.ending().or_else(|| {
        let reached_the_end = plan.is_bounded() || !control.is_stopping();
        let too_many_failed = plan.steps().filter(|_| reached_the_end).find_map(|step| step.check_threshold().err());
        too_many_failed.map(Ending::Failed)
    });
    // An endless job's output is already visible, so it is closed properly however the job ends.
    let keeps_output = ending.is_none() || !plan.is_bounded();
    let mut result = ending.map_or(Ok(()), Err);
    for (&sink, writer) in writers.iter_mut().filter(|_| keeps_output) {
        let step = &plan.steps[sink].info;
        let prepared = step.metrics.time.finish.time(|| writer.prepare());
        result = result.and(prepared.map_err(|error| writer::ending_of(step, &error)));
    }
    result?;
    if plan.is_bounded() {
        storage
            .finish(plan)
            .map_err(|error| Ending::Failed(JobError(format!("cannot take a checkpoint: {error:#}"))))?;
    }
    while let Some((sink, writer)) = writers.pop_first() {
        let step = &plan.steps[sink].info;
        step.metrics.time.finish.time(|| writer.commit()).map_err(|error| writer::ending_of(step, &error))?;
    }
    for (step, source) in
        plan.sources().filter(|(_, source)| plan.is_bounded() && source.replay() == Replay::Acknowledged)
    {
        source.mark();
        source.acknowledge().map_err(|error| Ending::Failed(JobError::in_step(&step.info, &error)))?;
    }
    Ok(())
}
