//! What a source or a sink tells the job of the system outside, and learns from it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, MutexGuard, PoisonError};

use dofn_telemetry::{Channel, Level, LogLine, Logs};

use crate::StepInfo;

/// How the system that a step reads or writes is doing.
#[derive(Clone, Debug, Default)]
pub struct Outside {
    /// Why it cannot be reached, while that is so.
    pub outage: Option<String>,
    /// The parts of it that a source is reading, by their numbers.
    pub splits: BTreeMap<usize, SplitInfo>,
}

/// A part of a source's input that has an order of its own, such as a partition of a topic.
#[derive(Clone, Debug, Default)]
pub struct SplitInfo {
    /// What the system calls it.
    pub name: String,
    /// The records that it has not yet given, if that is known.
    pub backlog: Option<u64>,
    /// In microseconds, if the job follows event time.
    pub watermark: Option<i64>,
}

/// A source's or a sink's way to its job, from any thread.
#[derive(Clone)]
pub struct Link {
    pub(crate) step: Arc<StepInfo>,
    pub(crate) logs: Logs,
    pub(crate) stopping: Arc<AtomicBool>,
}

impl Link {
    /// The step's name.
    pub fn step(&self) -> &str {
        &self.step.name
    }

    /// Whether the job has been asked to stop, or has failed.
    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// Logs a line.
    pub fn log(&self, level: Level, message: String) {
        if level >= self.logs.threshold {
            let (step, channel) = (self.step.name.clone(), Channel::Log(level));
            (self.logs.write)(&[LogLine { step, plugin: None, channel, trace_id: None, message }]);
        }
    }

    fn outside(&self) -> MutexGuard<'_, Outside> {
        self.step.outside.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says why the system cannot be reached, or that it can. Only a change is logged.
    pub fn set_outage(&self, reason: Option<String>) {
        let before = std::mem::replace(&mut self.outside().outage, reason.clone());
        match (before, reason) {
            (None, Some(reason)) => self.log(Level::Warn, format!("waiting out an outage: {reason}")),
            (Some(_), None) => self.log(Level::Info, "the outage is over".into()),
            _ => {}
        }
    }

    /// Whether an outage is going on.
    pub fn has_outage(&self) -> bool {
        self.outside().outage.is_some()
    }

    /// Says which splits a source has now.
    pub fn set_splits(&self, splits: BTreeMap<usize, SplitInfo>) {
        self.outside().splits = splits;
    }
}
