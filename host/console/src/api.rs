//! What the API takes and gives, as JSON.

use dofn_engine::{Canary, Event, History, PluginVersion};
use dofn_telemetry::{Histogram, Identity, Metric};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// What a client needs of `GET /api/job`, which has all the [`dofn_engine::figures`].
#[derive(Debug, Deserialize)]
pub struct Job {
    /// Its name.
    pub name: String,
    /// Each after those that it reads.
    pub steps: Vec<Step>,
}

/// A step of a [`Job`].
#[derive(Debug, Deserialize)]
pub struct Step {
    /// Its name.
    pub name: String,
    /// The plugin that serves it.
    pub plugin: Option<Identity>,
}

/// `GET /api/steps/STEP/versions`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Versions {
    /// The oldest first.
    pub versions: Vec<Version>,
    /// The terms of the trial, while there is one.
    pub canary: Option<Canary>,
    /// The oldest first.
    pub history: Vec<Event>,
}

/// What a version does now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It takes all but a canary's share.
    Serving,
    /// It is on trial.
    Canary,
    /// It takes nothing.
    Retired,
}

/// A plugin with its params, and what it has done in this run. Params are never shown, since they may hold secrets.
#[derive(Debug, Serialize, Deserialize)]
#[expect(missing_docs)]
pub struct Version {
    pub number: u32,
    pub status: Status,
    pub plugin: Identity,
    pub has_own_params: bool,
    pub elements: u64,
    pub failures: u64,
    pub rescued: u64,
    pub seconds_in_guest: f64,
    pub calls: u64,
    pub failed_calls: u64,
    pub seconds_in_calls: f64,
    pub latency_seconds: Option<Quantiles>,
    pub memory_bytes: u64,
    pub peak_memory_bytes: u64,
    pub restarts: u64,
    /// Those that the plugin reports.
    pub metrics: Map<String, Value>,
}

/// Each is within 7%.
#[derive(Debug, Serialize, Deserialize)]
#[expect(missing_docs)]
pub struct Quantiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Quantiles {
    fn of(all: &Histogram) -> Option<Self> {
        let [p50, p90, p99] = (all.count > 0).then(|| [0.5, 0.9, 0.99].map(|share| all.quantile(share)))?;
        Some(Self { p50, p90, p99, max: all.max })
    }
}

impl Versions {
    /// The version that a rollback would take out.
    pub fn latest(&self) -> Option<&Version> {
        let with = |status| self.versions.iter().find(|version| version.status == status);
        with(Status::Canary).or_else(|| with(Status::Serving))
    }
}

impl From<History> for Versions {
    fn from(history: History) -> Self {
        let version = |version: &PluginVersion| {
            let status = match version.number {
                number if number == history.serving => Status::Serving,
                number if history.canary.is_some_and(|canary| canary.version == number) => Status::Canary,
                _ => Status::Retired,
            };
            Version::new(version, status)
        };
        let versions = history.versions.iter().map(version).collect();
        Self { versions, canary: history.canary.map(|canary| canary.settings), history: history.events.into() }
    }
}

impl Version {
    fn new(version: &PluginVersion, status: Status) -> Self {
        let figures = &version.metrics;
        let metric = |metric: &Metric| match metric {
            Metric::Counter(total) => json!({"counter": total}),
            Metric::Gauge(value) => json!({"gauge": value}),
            Metric::Histogram(all) => json!({"count": all.count, "sum": all.sum, "quantiles": Quantiles::of(all)}),
        };
        Self {
            number: version.number,
            status,
            plugin: Identity::clone(&version.plugin),
            has_own_params: version.has_own_params(),
            elements: figures.elements.get(),
            failures: figures.failures.get(),
            rescued: figures.rescued.get(),
            seconds_in_guest: figures.time_in_guest.get().as_secs_f64(),
            calls: figures.calls.get(),
            failed_calls: figures.failed_calls.get(),
            seconds_in_calls: figures.time_in_calls.get().as_secs_f64(),
            latency_seconds: Quantiles::of(&figures.latency()),
            memory_bytes: figures.memory.get(),
            peak_memory_bytes: figures.memory.peak(),
            restarts: figures.restarts.get(),
            metrics: figures.reported().iter().map(|(name, value)| (name.into(), metric(value))).collect(),
        }
    }
}

/// The part `options` of `POST /api/steps/STEP/deploy`. See [`dofn_engine::Change`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs)]
pub struct Options {
    pub params: Option<Map<String, Value>>,
    pub canary: Option<Canary>,
    pub check_only: bool,
}

/// The body of `POST /api/steps/STEP/rollback`, if it has one.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rollback {
    pub from: u32,
}

/// The body of every reply that is not a success.
#[derive(Serialize, Deserialize)]
pub(crate) struct Problem {
    pub error: String,
}
