//! Totals over the job's life, in bounded memory: finely for the last two minutes, and evenly thinned before them.

use serde::Serialize;

const FINE_POINTS: usize = 120;
const COARSE_POINTS: usize = 120;

/// The totals at one moment.
pub(super) struct Point {
    /// Since the job's start.
    pub seconds: f64,
    /// The elements and bytes of each collection.
    pub flows: Vec<[u64; 2]>,
    /// The seconds that each stage has had on threads.
    pub busy: Vec<f64>,
}

#[derive(Default)]
pub(super) struct Timeline(Vec<Point>);

/// Rates over time. Each is the mean from its time to the next, so there is one more time than there are rates.
#[derive(Clone, Debug, Serialize)]
pub struct Rates {
    /// Since the job's start.
    pub seconds: Vec<f64>,
    /// By the name of what is counted.
    #[serde(flatten)]
    pub rates: std::collections::BTreeMap<&'static str, Vec<f32>>,
}

impl Timeline {
    /// Whether a point is due. A young job gets them more often.
    pub(super) fn wants(&self, seconds: f64) -> bool {
        self.0.last().is_none_or(|last| seconds - last.seconds >= (seconds / 20.0).min(0.95))
    }

    pub(super) fn add(&mut self, point: Point) {
        self.0.push(point);
        let gap = |at: usize| self.0[at + 1].seconds - self.0[at - 1].seconds;
        if self.0.len() > FINE_POINTS + COARSE_POINTS {
            let closest = (1..=COARSE_POINTS).min_by(|&a, &b| gap(a).total_cmp(&gap(b)));
            self.0.remove(closest.unwrap_or(1));
        }
    }

    /// The latest point that is no later than this, or else the first.
    pub(super) fn before(&self, seconds: f64) -> Option<&Point> {
        self.0.iter().rfind(|point| point.seconds <= seconds).or(self.0.first())
    }

    pub(super) fn rates<const N: usize>(&self, names: [&'static str; N], totals: impl Fn(&Point) -> [f64; N]) -> Rates {
        let (first, mut points) = (self.0.first().map_or(0.0, |it| it.seconds), Vec::from_iter(self.0.iter().rev()));
        // A rate over a sliver of time would be a spike.
        let least = points.first().map_or(0.0, |last| (last.seconds / 40.0).min(0.9));
        points.dedup_by(|it, later| it.seconds > first && (later.seconds - it.seconds).min(it.seconds - first) < least);
        points.reverse();
        let rate = |at: usize, pair: &[&Point]| {
            ((totals(pair[1])[at] - totals(pair[0])[at]).max(0.0) / (pair[1].seconds - pair[0].seconds)) as f32
        };
        let rates =
            names.into_iter().enumerate().map(|(at, name)| (name, points.windows(2).map(|it| rate(at, it)).collect()));
        Rates { seconds: points.iter().map(|it| (it.seconds * 1e6).round() / 1e6).collect(), rates: rates.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_takes_no_more_room_than_four_minutes_and_loses_no_element() {
        let (mut timeline, mut random, mut total) = (Timeline::default(), fastrand::Rng::with_seed(3), 0);
        for second in 0..86_400 {
            total += random.u64(..1_000) * second.min(1);
            timeline.add(Point { seconds: second as f64, flows: vec![[total, 0]], busy: Vec::new() });
        }
        let Rates { seconds, rates } = timeline.rates(["n"], |point| [point.flows[0][0] as f64]);
        let gaps = Vec::from_iter(seconds.windows(2).map(|pair| pair[1] - pair[0]));
        assert_eq!((seconds.len(), seconds[0]), (240, 0.0));
        assert!(gaps[120..].iter().all(|&gap| gap == 1.0) && gaps.iter().all(|&gap| gap < 2.5 * 86_400.0 / 120.0));
        let area: f64 = gaps.iter().zip(&rates["n"]).map(|(gap, &rate)| gap * f64::from(rate)).sum();
        assert!((area / total as f64 - 1.0).abs() < 1e-5);
    }
}
