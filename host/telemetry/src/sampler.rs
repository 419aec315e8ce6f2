//! Which elements are traced.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use dofn_model::TraceContext;

use crate::{RootSampler, SamplerSetting};

/// Makes trace and span ids.
#[derive(Debug)]
pub struct Ids(fastrand::Rng);

impl Ids {
    /// Seeded by the operating system, so that processes differ.
    #[expect(clippy::new_without_default, reason = "no two are alike")]
    pub fn new() -> Self {
        Self(fastrand::Rng::with_seed(RandomState::new().hash_one(())))
    }

    /// An independent source of ids.
    pub fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    /// A new span id.
    pub fn span(&mut self) -> u64 {
        self.0.u64(1..)
    }

    pub(crate) fn trace(&mut self) -> u128 {
        u128::from(self.span()) << 64 | u128::from(self.span())
    }
}

/// The standard samplers, at no cost for an element that is passed over.
///
/// `traceidratio` makes an id and then tests it. For a new trace this draws the gap to the next sampled element, and
/// then an id that passes the test: the same distribution, and services further on agree with the decision.
pub(crate) struct Sampler {
    setting: SamplerSetting,
    ratio: f64,
    gap: usize,
}

impl Sampler {
    pub(crate) fn new(setting: SamplerSetting, ids: &mut Ids) -> Self {
        let ratio = match setting.root {
            RootSampler::AlwaysOn => 1.0,
            RootSampler::AlwaysOff => 0.0,
            RootSampler::Ratio(ratio) => ratio,
        };
        let mut sampler = Self { setting, ratio, gap: 0 };
        sampler.draw_gap(ids);
        sampler
    }

    fn draw_gap(&mut self, ids: &mut Ids) {
        let geometric = (1.0 - ids.0.f64()).ln() / (-self.ratio).ln_1p();
        self.gap = if self.ratio > 0.0 { geometric as usize } else { usize::MAX };
    }

    /// The limit on the 63 bits of a trace id that the OpenTelemetry SDKs test.
    fn bound(&self) -> u64 {
        (self.ratio * (1u64 << 63) as f64) as u64
    }

    /// Whether an element that arrived with a context is sampled.
    pub(crate) fn continues(&self, parent: &TraceContext) -> bool {
        if self.setting.parent_based { parent.is_sampled() } else { (parent.trace_id as u64) >> 1 < self.bound() }
    }

    /// Takes rows up to the next one that would start a sampled trace.
    pub(crate) fn next_root(&mut self, rows: &mut Range<usize>, ids: &mut Ids) -> Option<usize> {
        let passed = rows.len();
        let row = rows.nth(self.gap);
        match row {
            Some(_) => self.draw_gap(ids),
            None => self.gap -= passed,
        }
        row
    }

    /// SDKs differ in whether they shift the low half or take its magnitude. An id under the bound passes both.
    pub(crate) fn root_trace_id(&self, ids: &mut Ids) -> u128 {
        u128::from(ids.span()) << 64 | u128::from(ids.0.u64(..self.bound().max(1)))
    }

    pub(crate) fn allows_failures(&self) -> bool {
        self.setting.root != RootSampler::AlwaysOff
    }
}

/// Allows so many traces a second, and as many at once.
pub struct TokenBucket {
    rate: f64,
    tokens: Mutex<(f64, Instant)>,
}

impl TokenBucket {
    /// It starts full.
    pub fn new(rate: f64) -> Self {
        Self { rate, tokens: Mutex::new((rate.ceil(), Instant::now())) }
    }

    pub(crate) fn take(&self) -> bool {
        let (tokens, refilled) = &mut *self.tokens.lock().unwrap_or_else(PoisonError::into_inner);
        let since = std::mem::replace(refilled, Instant::now()).elapsed();
        *tokens = (*tokens + since.as_secs_f64() * self.rate).min(self.rate.ceil());
        let granted = *tokens >= 1.0;
        *tokens -= f64::from(granted);
        granted
    }
}

#[cfg(test)]
mod tests {
    use opentelemetry::trace::SpanKind;
    use opentelemetry_sdk::trace::{SamplingDecision, ShouldSample};

    use super::*;

    fn sampler(root: RootSampler) -> (Sampler, Ids) {
        let mut ids = Ids(fastrand::Rng::with_seed(4));
        (Sampler::new(SamplerSetting { parent_based: false, root }, &mut ids), ids)
    }

    #[test]
    fn the_share_sampled_is_the_ratio_whatever_the_size_of_the_bundles() {
        for (root, expected) in [
            (RootSampler::AlwaysOff, 0..=0),
            (RootSampler::Ratio(0.01), 1_850..=2_150),
            (RootSampler::AlwaysOn, 200_000..=200_000),
        ] {
            for size in [1, 40, 5_000] {
                let (mut sampler, mut ids) = sampler(root);
                let mut count =
                    |mut rows: Range<usize>| std::iter::from_fn(|| sampler.next_root(&mut rows, &mut ids)).count();
                let sampled: usize = (0..200_000 / size).map(|_| count(0..size)).sum();
                assert!(expected.contains(&sampled), "{root:?} in bundles of {size}: {sampled}");
            }
        }
    }

    #[test]
    fn decisions_agree_with_the_opentelemetry_sdk() {
        let (sampler, mut ids) = sampler(RootSampler::Ratio(0.25));
        let sdk_samples = |trace_id: u128| {
            let sdk = opentelemetry_sdk::trace::Sampler::TraceIdRatioBased(0.25);
            let result = sdk.should_sample(None, trace_id.into(), "", &SpanKind::Internal, &[], &[]);
            result.decision == SamplingDecision::RecordAndSample
        };
        for _ in 0..2_000 {
            assert!(sdk_samples(sampler.root_trace_id(&mut ids)));
            let parent = TraceContext { trace_id: ids.trace(), span_id: 1, flags: 0, remote: true, state: None };
            assert_eq!(sampler.continues(&parent), sdk_samples(parent.trace_id));
        }
    }
}
