//! The rules for a plugin's timers and their callbacks, which hold for every driver that fires them.

use dofn_model::{Bundle, TraceContext, time};
use dofn_sandbox::{Access, Kind, Processed};
use dofn_telemetry::Rejection;
use serde::{Deserialize, Serialize};

/// How often in a row callbacks may set a timer that gets no nearer to the end of the input.
const MAX_REPEATS: u32 = 1_000;

/// A timer that is set, as it is stored.
#[derive(Serialize, Deserialize)]
pub struct Timer {
    /// When it is due.
    pub time: i64,
    /// Of the element that set it.
    pub timestamp: Option<i64>,
    pub(crate) watermark: i64,
    pub(crate) id: u128,
    /// The span that was current then.
    pub context: Option<TraceContext>,
    /// Whether it is later than the timer whose callback set it.
    advances: bool,
    repeats: u32,
}

/// What a callback's own timers inherit.
#[derive(Clone, Copy)]
pub struct Cause {
    /// None for a timer in processing time.
    event_time: Option<i64>,
    repeats: u32,
    /// Whether it was in processing time, and fired because its window or the input has ended.
    is_forced: bool,
}

impl Timer {
    /// The one that a row sets for `time`, unless it is dropped. The row has a `cause` if it is a timer itself, and
    /// `last` is the last instant before its window expires.
    #[inline]
    pub fn new(
        (rows, Access { row, kind, .. }): (&Bundle, Access),
        (time, span): (i64, Option<&TraceContext>),
        cause: Option<Cause>,
        last: i64,
        clock: &time::Clock,
    ) -> Option<Self> {
        let last = last.min(*time::RANGE.end());
        let time = match kind {
            // A timer that repeats ends with its window.
            Kind::EventTimer if time > last && cause.is_some_and(|it| it.event_time == Some(last)) => return None,
            Kind::EventTimer => time.max(*time::RANGE.start()).min(last),
            _ if cause.is_some_and(|cause| cause.is_forced) => return None,
            // Or one that its callback sets in the past would keep the step from all else.
            _ => time.max(clock.now() + 1),
        };
        Some(Self {
            time,
            timestamp: rows.timestamp(row),
            watermark: rows.watermark(row),
            id: rows.ids.get(row).copied().unwrap_or_default(),
            context: span.cloned(),
            advances: cause.is_none_or(|cause| cause.event_time.is_some_and(|before| time > before)),
            repeats: cause.map_or(0, |cause| cause.repeats + 1),
        })
    }

    /// As it fires in event time, when the input has reached `latest`.
    pub fn in_event_time(&self, latest: i64) -> Cause {
        let repeats = if self.advances && self.time <= latest { 0 } else { self.repeats };
        Cause { event_time: Some(self.time), repeats, is_forced: false }
    }

    /// As it fires in processing time, or `is_forced` to by the end of its window or of the input.
    pub fn in_processing_time(&self, is_forced: bool) -> Cause {
        Cause { event_time: None, repeats: if is_forced { self.repeats } else { 0 }, is_forced }
    }
}

impl Cause {
    /// Whether the timer has been set again too often, and fails.
    pub fn is_runaway(&self) -> bool {
        self.repeats > MAX_REPEATS
    }
}

/// Why one of the `runaways` fails.
pub fn runaway_reason(runaways: &Bundle, row: usize) -> String {
    let why = format!("over {MAX_REPEATS} times in a row without moving on, or past the end of the input");
    about_timer(runaways, row, &format!("it keeps being set again: {why}"))
}

/// Readies what came of the callbacks of some `timers` to be passed on.
pub fn finish(processed: &mut Processed, timers: &Bundle) {
    for Rejection { row, reason, .. } in &mut processed.rejections {
        reason.message = about_timer(timers, *row, &reason.message);
    }
    // A timer may fire after its window's end, but its outputs are in the window.
    for Bundle { timestamps, windows, .. } in &mut processed.outputs {
        timestamps.iter_mut().zip(windows).for_each(|(time, window)| *time = (window.end - 1).min(*time));
    }
}

fn about_timer(timers: &Bundle, row: usize, message: &str) -> String {
    format!("in the timer `{}`: {message}", String::from_utf8_lossy(timers.values.get(row).unwrap_or_default()))
}
