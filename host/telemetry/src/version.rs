//! One version of a step's plugin: what it is called, and what it has done.

use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Counter, Gauge, Histogram, PluginMetrics, Stopwatch};

/// The plugin that did some work. It chooses its name and version, but the host computes its digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// `sha256:` and the hash of its file.
    pub digest: String,
}

impl Identity {
    /// What its spans, logs and metrics say of it.
    pub fn attributes(&self) -> [(&'static str, &str); 3] {
        [("dofn.plugin.name", &self.name), ("dofn.plugin.version", &self.version), ("dofn.plugin.digest", &self.digest)]
    }

    /// As much of the digest as people compare.
    pub fn short_digest(&self) -> &str {
        self.digest.get(.."sha256:".len() + 12).unwrap_or(&self.digest)
    }
}

/// Shows a guest's name for itself as one word, so that no part of it can pass for what the host adds.
pub(crate) struct Word<'a>(pub &'a str);

impl fmt::Display for Word<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        use fmt::Write;
        self.0.chars().try_for_each(|character| match character {
            plain if plain.is_alphanumeric() || "-_.+/".contains(plain) => out.write_char(plain),
            other => other.to_string().bytes().try_for_each(|byte| write!(out, "%{byte:02X}")),
        })
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {} ({})", Word(&self.name), Word(&self.version), self.short_digest())
    }
}

/// The figures of one version in one step, over all workers.
#[derive(Debug, Default)]
pub struct VersionMetrics {
    /// The elements and timers that it has finished or failed.
    pub elements: Counter,
    /// Those that it failed.
    pub failures: Counter,
    /// Those that it failed by running past its time limit.
    pub timeouts: Counter,
    /// Those that it failed on trial, and that the version before it then processed.
    pub rescued: Counter,
    /// Those that it failed on trial after a call, and that therefore did not run again.
    pub failed_after_calls: Counter,
    /// The bundles that it has finished.
    pub bundles: Counter,
    /// The time for which it has had a thread to process them.
    pub time_in_guest: Stopwatch,
    /// Its HTTP, gRPC and SQL calls that have ended.
    pub calls: Counter,
    /// Those that ended in an error, or in an HTTP status of 400 or more.
    pub failed_calls: Counter,
    /// Their attempts after the first.
    pub retries: Counter,
    /// Their time, added up, with the waits for retries and the rate limit.
    pub time_in_calls: Stopwatch,
    /// The bytes that its instances and their calls hold.
    pub memory: Gauge,
    /// How often an instance was replaced after a fault.
    pub restarts: Counter,
    /// Its spans that were past a limit.
    pub dropped_spans: Counter,
    /// Its calls about spans for elements that are not sampled, which only cost time.
    pub unsampled_calls: Counter,
    /// Its log lines that were past a limit.
    pub dropped_logs: Counter,
    latency: Mutex<Histogram>,
    reported: Mutex<PluginMetrics>,
}

impl VersionMetrics {
    /// Counts a bundle that it has finished. Each of its elements counts as having taken an equal part of the time.
    pub fn add_bundle(&self, elements: usize, elapsed: Duration) {
        self.bundles.add(1);
        self.elements.add(elements);
        let each = elapsed.as_secs_f64() / elements.max(1) as f64;
        self.latency.lock().unwrap_or_else(PoisonError::into_inner).add(each, elements as u64);
    }

    /// The seconds that its elements took, calls included.
    pub fn latency(&self) -> Histogram {
        self.latency.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Adds what the plugin reported for one bundle.
    pub fn merge(&self, reported: PluginMetrics) {
        if !reported.is_empty() {
            self.reported.lock().unwrap_or_else(PoisonError::into_inner).merge(reported);
        }
    }

    /// The plugin's own metrics since the last call, for a driver that does not keep totals.
    pub fn take_reported(&self) -> PluginMetrics {
        std::mem::take(&mut self.reported.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The plugin's own metrics so far.
    pub fn reported(&self) -> PluginMetrics {
        self.reported.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
