//! One version of a plugin as one step uses it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dofn_calls::{Budget, Grants};
use dofn_telemetry::{Channel, Identity, LogLine, Logs, StepSpan, VersionMetrics};
use opentelemetry::InstrumentationScope;

use crate::{Entry, Limits, Plugin};

/// What a step gives every version of its plugin.
#[derive(Clone)]
pub struct StepSettings {
    /// The step's name.
    pub name: Arc<str>,
    /// What an instance may use.
    pub limits: Limits,
    /// What an instance may reach.
    pub grants: Arc<Grants>,
    /// Whether its instances are in a [`Pool`](crate::Pool), and so share its limit on memory.
    pub is_pooled: bool,
}

/// How a version's outputs and needs, which are in its own order, meet the step's.
pub struct Wiring {
    /// For each of the step's tagged outputs, its position among the version's, if that has it.
    pub tags: Vec<Option<usize>>,
    /// For each of the version's needs, what the [`Backend`](crate::Backend) calls it.
    pub slots: Vec<usize>,
    /// Whether the step has to fail what is not JSON, since its source leaves that to a plugin and this one will not.
    pub checks_json: bool,
}

/// What all the instances of one version in one step share.
pub struct PluginStep {
    pub(crate) settings: StepSettings,
    pub(crate) plugin: Arc<Plugin>,
    pub(crate) params: String,
    pub(crate) wiring: Wiring,
    pub(crate) budget: Arc<Budget>,
    /// The memory of the instance that was last in use.
    pub(crate) footprint: AtomicUsize,
    pub(crate) logs: Logs,
    pub(crate) metrics: Arc<VersionMetrics>,
    process_span: StepSpan,
    timer_span: StepSpan,
    pub(crate) scope: Arc<InstrumentationScope>,
}

impl PluginStep {
    /// `params` is a JSON object. All that the version does is counted in `metrics`.
    pub fn new(
        settings: StepSettings,
        plugin: Arc<Plugin>,
        params: String,
        wiring: Wiring,
        logs: Logs,
        metrics: Arc<VersionMetrics>,
    ) -> Self {
        let Identity { name, version, .. } = &*plugin.identity;
        let attribution = plugin.identity.attributes();
        let [process_span, timer_span] =
            ["ProcessElement", "OnTimer"].map(|what| StepSpan::new(what, &settings.name, &attribution));
        let scope = Arc::new(InstrumentationScope::builder(name.clone()).with_version(version.clone()).build());
        let cap = if settings.is_pooled { settings.limits.step_memory() } else { usize::MAX };
        let budget = Budget::new(cap, metrics.clone());
        Self {
            settings,
            plugin,
            params,
            wiring,
            budget,
            footprint: 0.into(),
            logs,
            metrics,
            process_span,
            timer_span,
            scope,
        }
    }

    /// The span that a sampled or failed element gets.
    pub fn span(&self, entry: Entry) -> &StepSpan {
        if entry == Entry::Timers { &self.timer_span } else { &self.process_span }
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.settings.limits
    }

    /// How many instances its memory has room for.
    pub(crate) fn room(&self) -> usize {
        (self.budget.cap() / self.footprint.load(Ordering::Relaxed).max(1)).max(1)
    }

    pub(crate) fn log_line(&self, channel: Channel, trace_id: Option<u128>, message: String) -> LogLine {
        let (step, plugin) = (self.settings.name.clone(), Some(self.plugin.identity.clone()));
        LogLine { step, plugin, channel, trace_id, message }
    }
}
