//! How a version on trial is judged against the one that serves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use dofn_model::units::show_time;
use dofn_telemetry::{Histogram, VersionMetrics};
use serde::{Deserialize, Serialize};

/// Fewer failures than this end no trial early.
const LEAST_FAILURES: f64 = 5.0;
/// A median of fewer bundles than this says nothing.
const LEAST_BUNDLES: u64 = 10;
/// The seconds that a canary may lose on each bundle. Its bundles are smaller, and find the processor's caches colder.
const BUNDLE_ALLOWANCE: f64 = 200e-6;

/// The terms of a trial.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Canary {
    /// Its share of the keys, from 0 to 1.
    pub share: f64,
    /// The seconds after which it is promoted.
    pub promote_after: f64,
    /// The elements that it must have had by then.
    pub min_elements: u64,
    /// The share of its elements that it may fail beyond those that the serving version would.
    pub max_failures: f64,
    /// How many times the serving version's median latency its own may be.
    pub max_slowdown: f64,
    /// Whether only a command ends the trial.
    pub manual: bool,
}

impl Default for Canary {
    fn default() -> Self {
        Self {
            share: 0.1,
            promote_after: 60.0,
            min_elements: 100,
            max_failures: 0.001,
            max_slowdown: 2.0,
            manual: false,
        }
    }
}

impl Canary {
    /// Its share, as in `10%`.
    pub fn shown_share(&self) -> String {
        format!("{}%", (self.share * 1e6).round() / 1e4)
    }

    /// Says which term is out of its range.
    pub fn check(&self) -> Result<()> {
        ensure!(self.share > 0.0 && self.share <= 1.0, "a canary's share is above 0% and at most 100%");
        ensure!((0.0..=1.0).contains(&self.max_failures), "a canary's share of failures is from 0% to 100%");
        ensure!(self.max_slowdown >= 1.0, "a canary's slowdown is at least 1");
        ensure!(self.promote_after >= 0.0, "a canary's time on trial cannot be negative");
        Ok(())
    }
}

/// A version's figures over some time.
#[derive(Clone, Default)]
struct Tally {
    elements: u64,
    failures: u64,
    timeouts: u64,
    rescued: u64,
    failed_after_calls: u64,
    bundles: u64,
    latency: Histogram,
}

impl Tally {
    fn since(&self, metrics: &VersionMetrics) -> Self {
        Self {
            // Failures are counted after their elements, so they are read first.
            rescued: metrics.rescued.get() - self.rescued,
            failed_after_calls: metrics.failed_after_calls.get() - self.failed_after_calls,
            timeouts: metrics.timeouts.get() - self.timeouts,
            failures: metrics.failures.get() - self.failures,
            elements: metrics.elements.get() - self.elements,
            bundles: metrics.bundles.get() - self.bundles,
            latency: metrics.latency().since(&self.latency),
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Promote(String),
    RollBack(String),
}

pub(super) struct Judge {
    terms: Canary,
    began: Instant,
    /// Of the serving version and of the canary, each with what it was when the trial began.
    figures: [(Arc<VersionMetrics>, Tally); 2],
}

impl Judge {
    pub(super) fn new(terms: Canary, serving: Arc<VersionMetrics>, canary: Arc<VersionMetrics>) -> Self {
        let figures = [serving, canary].map(|metrics| (metrics.clone(), Tally::default().since(&metrics)));
        Self { terms, began: Instant::now(), figures }
    }

    /// None while the trial should go on.
    pub(super) fn verdict(&self) -> Option<Verdict> {
        let Canary { promote_after, min_elements, max_failures, max_slowdown, manual, .. } = self.terms;
        (!manual).then_some(())?;
        let [mut serving, canary] = self.figures.each_ref().map(|(metrics, before)| before.since(metrics));
        if serving.bundles < LEAST_BUNDLES {
            serving = Tally::default().since(&self.figures[0].0);
        }
        let (elements, is_due) = (canary.elements, self.began.elapsed().as_secs_f64() >= promote_after);
        let is_due = is_due && elements >= min_elements;

        // An element that made a call ran on one version only, so there chance has to be allowed for.
        let expected = elements as f64 * serving.failures as f64 / serving.elements.max(1) as f64;
        let excess =
            canary.rescued as f64 + (canary.failed_after_calls as f64 - expected - 3.0 * expected.sqrt()).max(0.0);
        // Each element that hangs holds up the old version's results behind it.
        let hangs = canary.timeouts > 0 && canary.rescued > 0;
        if hangs || (excess > max_failures * elements as f64 && (is_due || excess >= LEAST_FAILURES)) {
            let failures = canary.rescued + canary.failed_after_calls;
            return Some(Verdict::RollBack(format!("it failed {failures} of {elements} elements")));
        }
        let [usual, own] = [&serving, &canary].map(|tally| tally.latency.quantile(0.5));
        let allowed = max_slowdown * usual + BUNDLE_ALLOWANCE * canary.bundles as f64 / elements as f64;
        let has_enough = serving.bundles > 0 && canary.latency.count > 0 && (is_due || canary.bundles >= LEAST_BUNDLES);
        if has_enough && own > allowed {
            let [usual, own] = [usual, own].map(|seconds| show_time(Duration::from_secs_f64(seconds)));
            return Some(Verdict::RollBack(format!("its median latency was {own}, against {usual}")));
        }
        is_due.then(|| Verdict::Promote(format!("it did as well as the version before on {elements} elements")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first verdict on two versions that call out and fail so often, in a trial of 200 elements.
    fn first_verdict(random: &mut fastrand::Rng, failure_rates: [f64; 2]) -> Option<Verdict> {
        let metrics: [Arc<VersionMetrics>; 2] = Default::default();
        let terms = Canary { promote_after: 0.0, min_elements: 200, ..Canary::default() };
        let judge = Judge::new(terms, metrics[0].clone(), metrics[1].clone());
        (0..30).find_map(|_| {
            for _ in 0..100 {
                let version = usize::from(random.f64() < terms.share);
                let failed = usize::from(random.f64() < failure_rates[version]);
                metrics[version].add_bundle(1, Duration::from_micros(random.u64(1_000..9_000)));
                metrics[version].failures.add(failed);
                metrics[version].failed_after_calls.add(failed * version);
            }
            judge.verdict()
        })
    }

    #[test]
    fn a_canary_is_not_blamed_for_a_server_that_fails_both_versions() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut promoted =
            |rates| (0..100).filter(|_| matches!(first_verdict(&mut random, rates), Some(Verdict::Promote(_)))).count();
        assert!(promoted([0.2, 0.2]) >= 95);
        assert_eq!(promoted([0.0, 0.0]), 100);
        assert_eq!(promoted([0.02, 0.2]), 0);
    }
}
