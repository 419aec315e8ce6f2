//! Which windows an event time falls in, and when they fire. All times are in microseconds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Window, units};

/// The most windows that one element can be in.
const MAX_OVERLAP: i64 = 10_000;

/// A collection's windows and their trigger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Config")]
#[schemars(!try_from, with = "Config")]
pub struct Windowing {
    /// The windows.
    pub function: WindowFn,
    /// How long after the watermark passes its end a window still takes elements.
    pub allowed_lateness: i64,
    /// When a window fires before and after its on-time pane.
    pub trigger: Trigger,
    /// Whether a pane repeats what earlier ones had.
    pub accumulating: bool,
}

/// A way to cut event time into windows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WindowFn {
    /// One window for all of time.
    #[default]
    Global,
    /// The same windows for every key. They are fixed if `period` equals `size`, and otherwise sliding.
    Aligned {
        /// A window's length.
        size: i64,
        /// From one window's start to the next one's.
        period: i64,
        /// The start of some window, from zero up to `period`.
        offset: i64,
    },
    /// A window from each element until `gap` later, merged with those of its key that it overlaps.
    Sessions {
        /// The silence that ends a session.
        gap: i64,
    },
}

/// The firings of a window other than the on-time one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Trigger {
    /// None never fires early.
    pub early: Option<Firing>,
    /// None fires for each late element.
    pub late: Option<Firing>,
}

/// Fires a pane at whichever of its conditions comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Firing {
    /// The elements in the pane.
    pub count: Option<u64>,
    /// The processing time since the pane's first element.
    #[serde(deserialize_with = "units::micros")]
    #[schemars(with = "Option<String>")]
    pub delay: Option<i64>,
}

impl Firing {
    /// For every element.
    pub const EACH: Self = Self { count: Some(1), delay: None };
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(default, deserialize_with = "units::micros")]
    #[schemars(with = "Option<String>")]
    size: Option<i64>,
    #[serde(default, deserialize_with = "units::micros")]
    #[schemars(with = "Option<String>")]
    period: Option<i64>,
    #[serde(default, deserialize_with = "units::micros")]
    #[schemars(with = "Option<String>")]
    gap: Option<i64>,
    #[serde(default, deserialize_with = "units::signed_micros")]
    #[schemars(with = "Option<String>")]
    offset: Option<i64>,
    #[serde(default, deserialize_with = "units::micros")]
    #[schemars(with = "Option<String>")]
    allowed_lateness: Option<i64>,
    #[serde(default)]
    trigger: Trigger,
    accumulation: Option<Accumulation>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Global,
    Fixed,
    Sliding,
    Sessions,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Accumulation {
    Discarding,
    Accumulating,
}

impl TryFrom<Config> for Windowing {
    type Error = String;

    fn try_from(config: Config) -> Result<Self, String> {
        let Config { kind, size, period, gap, offset, allowed_lateness, trigger, accumulation } = config;
        if [size, period, gap].contains(&Some(0)) {
            return Err("a window's `size`, `period` or `gap` cannot be zero".into());
        }
        let aligned = |size: i64, period: i64| {
            let offset = offset.unwrap_or(0).rem_euclid(period);
            let too_many = || format!("each element would be in over {MAX_OVERLAP} windows; make `period` longer");
            (size / period <= MAX_OVERLAP).then_some(WindowFn::Aligned { size, period, offset }).ok_or_else(too_many)
        };
        let function = match (&kind, size, period, gap, offset) {
            (Kind::Global, None, None, None, None) => WindowFn::Global,
            (Kind::Fixed, Some(size), None, None, _) => aligned(size, size)?,
            (Kind::Sliding, Some(size), Some(period), None, _) => aligned(size, period)?,
            (Kind::Sessions, None, None, Some(gap), None) => WindowFn::Sessions { gap },
            (Kind::Global, ..) => return Err("the global window has no `size`, `period`, `gap` or `offset`".into()),
            (Kind::Fixed, ..) => return Err("fixed windows need a `size`, and have no `period` or `gap`".into()),
            (Kind::Sliding, ..) => return Err("sliding windows need a `size` and a `period`, and have no `gap`".into()),
            (Kind::Sessions, ..) => {
                return Err("sessions need a `gap`, and have no `size`, `period` or `offset`".into());
            }
        };
        let is_unusable = |firing: Firing| firing.count == Some(0) || firing == Firing::default();
        if [trigger.early, trigger.late].into_iter().flatten().any(is_unusable) {
            return Err("an `early` or `late` trigger needs a `count` of at least 1, a `delay`, or both".into());
        }
        let allowed_lateness = allowed_lateness.unwrap_or(0);
        Ok(Self { function, allowed_lateness, trigger, accumulating: accumulation == Some(Accumulation::Accumulating) })
    }
}

impl Windowing {
    /// The watermark at which a window that ends at `end` takes no more elements.
    #[inline]
    pub fn expiry(&self, end: i64) -> i64 {
        end.saturating_add(self.allowed_lateness)
    }

    /// What a grouping's results have. As in Beam, each of its panes goes through a later grouping at once.
    pub fn continuation(self) -> Self {
        let [early, late] = [self.trigger.early, self.trigger.late].map(|firing| firing.and(Some(Firing::EACH)));
        Self { trigger: Trigger { early, late }, ..self }
    }

    /// Whether there is one window for all of time.
    pub fn is_global(&self) -> bool {
        self.function == WindowFn::Global
    }
}

impl WindowFn {
    /// The first window that holds `time`, and how many do. There are none in a gap between sliding windows.
    #[inline]
    pub fn assign(&self, time: i64) -> (Window, u32) {
        match *self {
            Self::Global => (Window::GLOBAL, 1),
            Self::Sessions { gap } => (Window { start: time, end: time + gap }, 1),
            Self::Aligned { size, period, offset } => {
                let last_start = time - (time - offset).rem_euclid(period);
                let count = if size == period { 1 } else { (last_start + size - time + period - 1) / period };
                let start = last_start - (count - 1) * period;
                (Window { start, end: start + size }, count as u32)
            }
        }
    }

    /// The windows that [`WindowFn::assign`] stands for.
    #[inline]
    pub fn windows(&self, (first, count): (Window, u32)) -> impl Iterator<Item = Window> + use<> {
        let period = if let Self::Aligned { period, .. } = *self { period } else { 0 };
        (0..i64::from(count)).map(move |n| Window { start: first.start + n * period, end: first.end + n * period })
    }

    /// The aligned or global window with this end.
    #[inline]
    pub fn ending_at(&self, end: i64) -> Window {
        if let Self::Aligned { size, .. } = *self { Window { start: end - size, end } } else { Window::GLOBAL }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_in_exactly_the_aligned_windows_that_hold_it() {
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..5_000 {
            let (size, period, time) = (random.i64(1..20), random.i64(1..20), random.i64(-50..50));
            let offset = random.i64(0..period);
            let all = (-100..100).map(|n| Window { start: offset + n * period, end: offset + n * period + size });
            let expected: Vec<Window> = all.filter(|window| (window.start..window.end).contains(&time)).collect();
            let function = WindowFn::Aligned { size, period, offset };
            assert_eq!(Vec::from_iter(function.windows(function.assign(time))), expected, "{function:?} at {time}");
        }
    }
}
