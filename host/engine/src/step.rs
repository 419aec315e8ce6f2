//! What all workers know and count about a step.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use dofn_model::Bundle;
use dofn_model::pipeline::ErrorHandling;
use dofn_model::time::START_OF_TIME;
use dofn_telemetry::{Identity, Rejection, StepMetrics, VersionMetrics};

use crate::deploy::PluginUse;
use crate::monitor::{Probe, lock};
use crate::run::SourceClock;
use crate::{History, JobError, Outside};

/// A step of a planned job.
pub struct StepInfo {
    /// Unique in the job.
    pub name: Arc<str>,
    /// The transform's `type`.
    pub kind: String,
    pub(crate) plugin: Option<Arc<PluginUse>>,
    /// Its tagged outputs, each with whether any step reads it.
    pub tags: Vec<(String, bool)>,
    /// The steps that hold its side inputs, each with what its plugin calls it.
    pub side_inputs: Vec<(String, Arc<StepInfo>)>,
    /// Where its failed elements go.
    pub error_handling: Option<ErrorHandling>,
    /// What it has done so far.
    pub metrics: Arc<StepMetrics>,
    pub(crate) first_failure: OnceLock<String>,
    /// The elements that it took and failed in the runs before its checkpoint.
    pub(crate) earlier: OnceLock<(u64, u64)>,
    /// Of each inlet that feeds it.
    pub(crate) watermarks: Mutex<Vec<Arc<AtomicI64>>>,
    pub(crate) outside: Mutex<Outside>,
    pub(crate) probe: Probe,
    /// Of a source.
    pub(crate) clock: OnceLock<Arc<Mutex<SourceClock>>>,
}

impl StepInfo {
    /// The plugin that serves it now.
    pub fn plugin(&self) -> Option<Arc<Identity>> {
        let history = self.plugin.as_ref()?.history();
        Some(history.version(history.serving).plugin.clone())
    }

    /// The versions of its plugin, with their figures, and its deploys.
    pub fn history(&self) -> Option<History> {
        Some(self.plugin.as_ref()?.history().clone())
    }

    /// The sum of a figure of its plugin's versions.
    pub(crate) fn over_versions<T: std::iter::Sum>(&self, figure: impl Fn(&VersionMetrics) -> T) -> T {
        let history = self.plugin.as_ref().map(|plugin| plugin.history());
        history.iter().flat_map(|history| &history.versions).map(|version| figure(&version.metrics)).sum()
    }

    /// The event time up to which its output is complete, in microseconds. The end of the input is `i64::MAX`.
    pub fn watermark(&self) -> Option<i64> {
        let inlets = lock(&self.watermarks);
        inlets.iter().map(|inlet| inlet.load(Ordering::Relaxed)).min().filter(|&least| least != START_OF_TIME)
    }

    /// How the system that it reads or writes is doing.
    pub fn outside(&self) -> Outside {
        let mut outside = lock(&self.outside).clone();
        if let Some(clock) = self.clock.get() {
            let clock = lock(clock);
            outside.splits.iter_mut().for_each(|(&split, info)| info.watermark = clock.of_split(split));
        }
        outside
    }

    /// The records that a source has yet to read, if that is known.
    pub fn backlog(&self) -> Option<u64> {
        lock(&self.outside).splits.values().filter_map(|split| split.backlog).reduce(u64::saturating_add)
    }

    pub(crate) fn count_input(&self, bundle: &Bundle) {
        self.metrics.input.add(bundle);
        bundle.timestamps.iter().max().inspect(|&&latest| _ = self.probe.latest.fetch_max(latest, Ordering::Relaxed));
    }

    /// Makes it the step that the job fails in.
    pub(crate) fn fail(&self, message: String) -> JobError {
        self.probe.has_failed.store(true, Ordering::Relaxed);
        JobError(message)
    }

    pub(crate) fn follow_watermark(&self, inlet: Arc<AtomicI64>) {
        lock(&self.watermarks).push(inlet);
    }

    /// The elements and timers that it has taken and failed, over all runs.
    pub(crate) fn totals(&self) -> (u64, u64) {
        let (taken, failed) = self.earlier.get().copied().unwrap_or_default();
        (taken + self.metrics.input.elements.get() + self.metrics.timers.get(), failed + self.metrics.failures.get())
    }

    /// The step and its plugin, for a message.
    pub(crate) fn title(&self) -> String {
        self.title_with(self.plugin().as_deref())
    }

    fn title_with(&self, plugin: Option<&Identity>) -> String {
        match plugin {
            Some(plugin) => format!("step `{}` (plugin {} {})", self.name, plugin.name, plugin.version),
            None => format!("step `{}`", self.name),
        }
    }

    pub(crate) fn describe_failure(&self, input: &Bundle, rejection: &Rejection) -> String {
        let place = match (input.origin(rejection.row), input.keys.get(rejection.row)) {
            (Some(origin), _) => origin.to_string(),
            (None, Some(key)) => format!("the key `{:.200}`", String::from_utf8_lossy(key)),
            (None, None) => "an element".into(),
        };
        let title = self.title_with(rejection.plugin.clone().or_else(|| self.plugin()).as_deref());
        format!("{title} failed on {place}: {}\ntrace id: {:032x}", rejection.reason, rejection.trace_id)
    }

    /// Says so if more of its elements failed than its `threshold` allows.
    pub(crate) fn check_threshold(&self) -> Result<(), JobError> {
        let (all, failed) = self.totals();
        match (&self.error_handling, self.first_failure.get()) {
            (Some(ErrorHandling { threshold, .. }), Some(first)) if failed as f64 > threshold * all as f64 => Err(self
                .fail(format!(
                    "{failed} of {all} elements failed in {}, which is more than its `error_handling.threshold` of \
                 {threshold}. Set it to 1 to keep the results anyway. One of the failures:\n{first}",
                    self.title()
                ))),
            _ => Ok(()),
        }
    }
}
