//! How a job ends: by itself, on request, or on a failure.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use dofn_telemetry::Counter;

use crate::StepInfo;

/// Why a job failed. The message may have several lines, and holds a guest's own text.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct JobError(pub String);

impl JobError {
    pub(crate) fn in_step(step: &StepInfo, error: &anyhow::Error) -> Self {
        step.fail(format!("{}: {error:#}", step.title()))
    }
}

/// What a [`Writer`](crate::Writer) fails with when whatever reads its output has gone.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct ClosedPipe;

/// How a job ended.
#[derive(Clone, Debug)]
pub enum Ending {
    /// It processed all its input, or it was endless and was asked to stop. Its outputs are committed.
    Done,
    /// It was asked to stop before the end of a bounded input.
    Interrupted,
    /// Whatever was reading one of its outputs has gone.
    ClosedPipe,
    /// It failed.
    Failed(JobError),
}

/// Why a unit of work went no further.
#[derive(Debug)]
pub(crate) enum Halt {
    Failed(JobError),
    /// A failure that does not name its step yet.
    Broken(anyhow::Error),
    /// The rest of this step's input comes after an element that ends the job.
    PastFailure,
    /// The job is ending for a reason that is recorded elsewhere.
    Abandoned,
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Broken(error)
    }
}

impl Halt {
    pub(crate) fn in_step(self, step: &StepInfo) -> Self {
        if let Self::Broken(error) = self { Self::Failed(JobError::in_step(step, &error)) } else { self }
    }
}

/// A unit's place in its inlet.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Unit {
    pub inlet: usize,
    pub sequence: u64,
}

impl Unit {
    fn precedes(self, other: Option<Self>) -> bool {
        other.is_some_and(|other| self.inlet == other.inlet && self.sequence < other.sequence)
    }
}

/// Whether a job's plugins are at work.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Starting,
    Running,
    Ended,
}

#[derive(Default)]
pub(crate) struct Control {
    phase: Mutex<Phase>,
    pub stopping: Arc<AtomicBool>,
    halted: AtomicBool,
    /// Why the job is ending early, and in which unit.
    ending: Mutex<Option<(Ending, Option<Unit>)>>,
    /// Whether a bounded source did not reach its end, or a bounded job did not fire all its windows.
    pub cut_short: AtomicBool,
    /// How much of their input the sources have read.
    pub progress: Counter,
    /// The steps that stopped with windows, timers or held elements.
    unfired: Mutex<BTreeSet<Arc<str>>>,
}

impl Control {
    fn state(&self) -> MutexGuard<'_, Option<(Ending, Option<Unit>)>> {
        self.ending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn phase(&self) -> Phase {
        *self.phase.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn enter(&self, phase: Phase) {
        *self.phase.lock().unwrap_or_else(PoisonError::into_inner) = phase;
    }

    /// Stops the sources. What they have read is still processed.
    pub(crate) fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// Ends the job early. Units before `unit` in its inlet go on, and a failure in one of them is reported instead,
    /// so that the failure that a user sees is the first in the input, however the workers raced.
    pub(crate) fn halt(&self, ending: Ending, unit: Option<Unit>) {
        let mut state = self.state();
        if state.as_ref().is_none_or(|(_, known)| unit.is_some_and(|unit| unit.precedes(*known))) {
            *state = Some((ending, unit));
        }
        self.halted.store(true, Ordering::Release);
        self.stop();
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.halted.load(Ordering::Acquire)
    }

    pub(crate) fn note_unfired(&self, step: &Arc<str>) {
        self.unfired.lock().unwrap_or_else(PoisonError::into_inner).insert(step.clone());
    }

    pub(crate) fn unfired(&self) -> Vec<Arc<str>> {
        self.unfired.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    pub(crate) fn check(&self, unit: Unit) -> Result<(), Halt> {
        let goes_on = || self.state().as_ref().is_some_and(|(_, halted_at)| unit.precedes(*halted_at));
        if !self.is_halted() || goes_on() { Ok(()) } else { Err(Halt::Abandoned) }
    }

    /// Why the job ended early, if it did.
    pub(crate) fn ending(&self) -> Option<Ending> {
        let interrupted = self.cut_short.load(Ordering::Relaxed).then_some(Ending::Interrupted);
        self.state().as_ref().map(|(ending, _)| ending.clone()).or(interrupted)
    }
}
