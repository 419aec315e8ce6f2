//! A plan being run.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dofn_telemetry::{ExportReport, Exporter, LogQueue, Logs, Settings, SignalExporter, Span, Tracing};
use tokio::runtime::Runtime;

use crate::checkpoint::Storage;
use crate::deploy::{Saved, Workshop};
use crate::monitor::{self, Monitor};
use crate::registry::Role;
use crate::run::{self, Control, Shared};
use crate::{Deployer, Ending, Finding, Plan, Restored, StateOptions, StepInfo};

/// A job that is ready to run.
pub struct Job {
    shared: Arc<Shared>,
    exporter: Option<Exporter>,
    signals: Option<SignalExporter>,
    threads: Runtime,
}

/// Watches and stops a job from other threads.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

/// What a job did.
pub struct Report {
    /// How it ended.
    pub ending: Ending,
    /// The outputs that were left as they were, because it ended early.
    pub unwritten: Vec<String>,
    /// The steps that it stopped with open windows, timers or held elements in.
    pub unfired: Vec<Arc<str>>,
    /// The time from its start until its outputs were committed.
    pub elapsed: Duration,
    /// The number of workers.
    pub workers: usize,
    /// Its steps, with their metrics.
    pub steps: Vec<Arc<StepInfo>>,
    /// The bottlenecks that lasted, and the side inputs that were misused.
    pub findings: Vec<Finding>,
    /// The spans of one sampled trace, if any element was sampled.
    pub trace: Vec<Span>,
    /// What became of the spans, if they were exported.
    pub export: Option<ExportReport>,
}

impl Job {
    /// Opens the checkpoint, and starts the exporters if `settings` name an endpoint. `warn`
    /// is told once for each signal that is being dropped.
    pub fn new(
        plan: Plan,
        workers: NonZeroUsize,
        state: &StateOptions,
        settings: &Settings,
        logs: Logs,
        warn: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Self> {
        let (log_queue, warn) = (LogQueue::new(settings), Arc::new(warn));
        let logs = monitor::tap(logs, &plan, log_queue.clone());
        let saved =
            |step: &Arc<StepInfo>| Some(Saved::new(state.folder.as_ref()?, &step.plugin.as_ref()?.settings.name));
        let read = |step| saved(step).map_or(Ok(None), |saved| saved.read());
        let deployed = plan.steps().map(read).collect::<Result<Vec<_>>>()?;
        let storage = Storage::open(state, &plan, &deployed, workers.get())?;

        // They share their tasks, since no pooled element belongs to a worker.
        let mut threads = tokio::runtime::Builder::new_multi_thread();
        let threads = threads.worker_threads(workers.get()).thread_name("dofn-pool").enable_all();
        let threads = threads.build().context("cannot start a thread")?;
        let pool_threads = threads.handle().clone();
        let open = |(position, (step, earlier)): (usize, (&Arc<StepInfo>, _))| {
            let workshop = Workshop {
                step: step.clone(),
                planned: step.plugin.clone()?,
                slots: storage.slots(&step.name).to_vec(),
                checks_json: plan.checks_json(position),
                plugins: plan.plugins.clone(),
                logs: logs.clone(),
                saved: saved(step),
            };
            Some(workshop.open(earlier, &pool_threads))
        };
        let deployments =
            plan.steps().zip(deployed).enumerate().map(open).map(Option::transpose).collect::<Result<_>>()?;
        if plan.plugins.keeps_copies {
            plan.plugins.forget();
        }

        let of_spans = warn.clone();
        let exporter = Exporter::start(settings, Box::new(move |message| of_spans(message)))?;
        let tracing = Tracing::new(settings.sampler, exporter.as_ref().map(Exporter::queue));
        let (workers, control, monitor) = (workers.get(), Control::default(), Monitor::new(&plan));
        let shared = Shared { plan, workers, control, monitor, storage, tracing, logs, deployments, pool_threads };
        let (shared, measured) = (Arc::new(shared), |handle: Handle| move || handle.metrics());
        let signals = SignalExporter::start(settings, measured(Handle(shared.clone())), log_queue, warn)?;
        Ok(Self { shared, exporter, signals, threads })
    }

    /// What replaces its plugins. A rollback to the pipeline's own needs [`Plugins::keeping_copies`](crate::Plugins::keeping_copies).
    pub fn deployer(&self) -> Deployer {
        Deployer(self.shared.clone())
    }

    /// Makes [`Report::trace`] hold every span, which suits only a small job.
    pub fn keep_all_spans(&self) {
        self.shared.tracing.keep_all();
    }

    /// What it found in its folder for checkpoints.
    pub fn restored(&self) -> Restored {
        self.shared.storage.restored()
    }

    /// A handle for other threads.
    pub fn handle(&self) -> Handle {
        Handle(self.shared.clone())
    }

    /// Runs the job until it ends, and then waits for its spans to be exported.
    pub fn run(self) -> Report {
        let started = Instant::now();
        let (ending, unwritten) = self.shared.monitor.watch(&self.shared, || run::run(&self.shared));
        let findings = self.handle().figures().findings;
        // A name that is still being looked up would hold up a plain drop.
        self.threads.shutdown_background();
        Report {
            ending,
            unwritten,
            unfired: self.shared.control.unfired(),
            elapsed: started.elapsed(),
            workers: self.shared.workers,
            steps: self.shared.plan.steps().cloned().collect(),
            findings,
            trace: self.shared.tracing.example(),
            export: SignalExporter::finish_during(self.signals, || self.exporter.map(Exporter::finish)),
        }
    }
}

impl Handle {
    /// Stops reading. A job that is endless or has checkpoints finishes what it has read. Any other, whose output will
    /// be discarded, finishes only the bundles that are in its plugins.
    pub fn stop(&self) {
        if self.0.plan.is_bounded() && self.0.storage.checkpoints.is_none() {
            self.0.control.halt(Ending::Interrupted, None);
        }
        self.0.control.stop();
    }

    /// Removes uncommitted output. Call it just before exiting the process without waiting for the job.
    pub fn discard(&self) {
        for step in &self.0.plan.steps {
            if let Role::Sink(sink) = &step.role {
                sink.discard();
            }
        }
    }

    /// The job's steps, each after those that it reads.
    pub fn steps(&self) -> impl Iterator<Item = &Arc<StepInfo>> {
        self.0.plan.steps()
    }

    /// The elements read so far, and those that have failed.
    pub fn counts(&self) -> (u64, u64) {
        let sources = self.0.plan.steps.iter().filter(|step| matches!(step.role, Role::Source(_)));
        let read = sources.map(|step| step.info.metrics.input.elements.get()).sum();
        (read, self.0.plan.steps().map(|step| step.metrics.failures.get()).sum())
    }

    /// How much of the input has been read and its total, if that is known.
    pub fn progress(&self) -> Option<(u64, u64)> {
        let sizes = self.0.plan.steps.iter().map(|step| match &step.role {
            Role::Source(source) => source.source.size(),
            _ => Some(0),
        });
        Some((self.0.control.progress.get(), sizes.sum::<Option<u64>>()?))
    }
}
