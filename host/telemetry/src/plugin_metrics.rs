//! The counters, gauges and histograms that a plugin reports.

use std::collections::BTreeMap;

/// The most metrics that one version of a step's plugin keeps.
const MAX_METRICS: usize = 1_000;
const MAX_NAME: usize = 255;

/// A plugin's metrics by name.
#[derive(Clone, Debug, Default)]
pub struct PluginMetrics {
    metrics: BTreeMap<String, Metric>,
    /// Updates that were past a limit, or that used one name for two kinds of metric.
    pub dropped: u64,
}

/// The value of one metric.
#[derive(Clone, Debug)]
pub enum Metric {
    /// A total.
    Counter(u64),
    /// The latest value.
    Gauge(f64),
    /// A distribution.
    Histogram(Histogram),
}

impl PluginMetrics {
    /// Whether nothing was reported.
    pub fn is_empty(&self) -> bool {
        self.metrics.is_empty() && self.dropped == 0
    }

    /// Every metric, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Metric)> {
        self.metrics.iter().map(|(name, metric)| (name.as_str(), metric))
    }

    /// Adds an update to the metric of that name.
    pub fn update(&mut self, name: String, update: Metric) {
        let has_room = self.metrics.len() < MAX_METRICS && name.len() <= MAX_NAME;
        match (self.metrics.get_mut(&name), update) {
            (Some(Metric::Counter(total)), Metric::Counter(amount)) => *total = total.saturating_add(amount),
            (Some(Metric::Gauge(latest)), Metric::Gauge(value)) => *latest = value,
            (Some(Metric::Histogram(all)), Metric::Histogram(more)) => all.merge(more),
            (None, update) if has_room => drop(self.metrics.insert(name, update)),
            _ => self.dropped += 1,
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.dropped += other.dropped;
        other.metrics.into_iter().for_each(|(name, update)| self.update(name, update));
    }
}

/// Samples in buckets that are at most an eighth wider than their lower edge.
#[derive(Clone, Debug)]
pub struct Histogram {
    /// The number of samples.
    pub count: u64,
    /// Their sum.
    pub sum: f64,
    /// The smallest.
    pub min: f64,
    /// The largest.
    pub max: f64,
    buckets: BTreeMap<i16, u64>,
}

/// A bucket is a float's sign, exponent and the top three bits of its fraction.
const BUCKET_SHIFT: u32 = 49;

impl Default for Histogram {
    fn default() -> Self {
        Self { count: 0, sum: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY, buckets: BTreeMap::new() }
    }
}

impl Histogram {
    /// A histogram of the finite samples, if there are any.
    pub fn of(samples: &[f64]) -> Option<Self> {
        let mut all = Self::default();
        samples.iter().filter(|sample| sample.is_finite()).for_each(|&sample| all.add(sample, 1));
        (all.count > 0).then_some(all)
    }

    /// Adds a finite sample so many times.
    pub fn add(&mut self, sample: f64, times: u64) {
        (self.count, self.sum) = (self.count + times, self.sum + sample * times as f64);
        (self.min, self.max) = (self.min.min(sample), self.max.max(sample));
        // The clamp keeps a hostile spread of samples to about 2,000 buckets.
        let magnitude = (sample.abs().clamp(1e-18, 1e19).to_bits() >> BUCKET_SHIFT) as i16;
        let sign = i16::from(sample > 0.0) - i16::from(sample < 0.0);
        *self.buckets.entry(sign * magnitude).or_default() += times;
    }

    /// The samples that came after it was `earlier`. Its smallest and largest stay those of them all.
    pub fn since(mut self, earlier: &Self) -> Self {
        (self.count, self.sum) = (self.count - earlier.count, self.sum - earlier.sum);
        earlier.buckets.iter().for_each(|(&bucket, count)| *self.buckets.entry(bucket).or_default() -= count);
        self
    }

    fn merge(&mut self, other: Self) {
        (self.count, self.sum) = (self.count + other.count, self.sum + other.sum);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        other.buckets.into_iter().for_each(|(bucket, count)| *self.buckets.entry(bucket).or_default() += count);
    }

    /// The value that this share of the samples do not exceed, to within 7%.
    pub fn quantile(&self, share: f64) -> f64 {
        let mut seen = 0;
        let bucket = self.buckets.iter().find(|(_, count)| {
            seen += **count;
            seen as f64 >= share * self.count as f64
        });
        bucket.map_or(self.max, |(&bucket, _)| {
            let middle = f64::from_bits(u64::from(bucket.unsigned_abs()) << BUCKET_SHIFT | 1 << (BUCKET_SHIFT - 1));
            (middle * f64::from(bucket.signum())).clamp(self.min, self.max)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_of_merged_histograms_are_near_the_true_ones() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut samples: Vec<f64> = (0..10_000).map(|_| (random.f64() - 0.2) * 10f64.powi(random.i32(-3..9))).collect();
        let mut histogram = Histogram::of(&samples[..3_000]).unwrap();
        histogram.merge(Histogram::of(&samples[3_000..]).unwrap());
        samples.sort_by(f64::total_cmp);
        for percent in [1, 10, 50, 90, 99] {
            let (exact, estimate) = (samples[percent * 100 - 1], histogram.quantile(percent as f64 / 100.0));
            assert!((estimate / exact - 1.0).abs() < 0.07, "p{percent}: {estimate} for {exact}");
        }
        assert!(Histogram::of(&[f64::NAN]).is_none());
    }
}
