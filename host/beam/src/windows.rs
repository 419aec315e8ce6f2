//! A collection's windowing strategy, in our terms.

use anyhow::{Context, Result, ensure};
use dofn_model::{Window, WindowFn};

use crate::coders::{WindowCoder, micros};
use crate::proto::{BOUNDED, Map, PCollection, WindowingStrategy, WindowsPayload, component};

/// The last instant of Beam's global window, a day before its last time.
pub(crate) const GLOBAL_LAST_MILLIS: i64 = i64::MAX / 1_000 - 86_400_000;
/// In microseconds. With event times clamped to twice this, no arithmetic on windows overflows.
const LONGEST: i64 = i64::MAX / 8;

#[derive(Clone, Debug)]
pub(crate) struct Windows {
    /// None for an SDK's own function.
    pub function: Option<WindowFn>,
    pub coder: WindowCoder,
    pub coder_id: String,
    /// In microseconds.
    pub lateness: i64,
    pub is_bounded: bool,
}

impl Windows {
    pub(crate) fn of(collection: &PCollection, strategies: &Map<Vec<u8>>, coders: &Map<Vec<u8>>) -> Result<Self> {
        let strategy: WindowingStrategy = component(strategies, &collection.windowing_strategy_id)?;
        let spec = strategy.window_fn.context("its windowing strategy has no function")?;
        let function = match spec.urn.strip_prefix("beam:window_fn:").unwrap_or_default() {
            "global_windows:v1" => Some(WindowFn::Global),
            "session_windows:v1" => Some(WindowFn::Sessions { gap: 0 }),
            "fixed_windows:v1" | "sliding_windows:v1" => {
                let WindowsPayload { size, offset, period } = spec.read()?;
                let total = |seconds, nanos| micros(micros(seconds)).saturating_add(i64::from(nanos) / 1_000);
                let size = size.map_or(0, |size| total(size.seconds, size.nanos));
                let period = period.map_or(size, |period| total(period.seconds, period.nanos));
                ensure!([size, period].iter().all(|it| (1..LONGEST).contains(it)), "its windows have no usable size");
                let offset = offset.map_or(0, |offset| total(offset.seconds, offset.nanos));
                Some(WindowFn::Aligned { size, period, offset: offset.rem_euclid(period) })
            }
            _ => None,
        };
        Ok(Self {
            function,
            coder: WindowCoder::find(coders, &strategy.window_coder_id)?,
            coder_id: strategy.window_coder_id,
            lateness: micros(strategy.allowed_lateness),
            is_bounded: collection.is_bounded == BOUNDED,
        })
    }

    /// Which of these windows, as a side input's, serves a main input's window.
    pub(crate) fn serving(&self, main: Window) -> Window {
        let last = main.end.clamp(-2 * LONGEST, 2 * LONGEST) - 1;
        self.function.unwrap_or_default().assign(last).0
    }

    /// The last instant before a window expires, in microseconds.
    pub(crate) fn last_instant(&self, window: Window) -> i64 {
        window.end.saturating_add(self.lateness).saturating_sub(1).min(micros(GLOBAL_LAST_MILLIS))
    }
}
