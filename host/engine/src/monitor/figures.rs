//! A job's figures at one moment, as the console and its API give them. `docs/console.md` says what each means.

#![expect(missing_docs)]

use dofn_model::time::{self, END_OF_TIME, RANGE};
use dofn_model::{WindowFn, Windowing};
use dofn_telemetry::Identity;
use serde::{Serialize, Serializer};

use super::{CollectionKind, Finding, SideInputFigures};

#[derive(Clone, Debug, Serialize)]
pub struct JobFigures {
    pub status: Status,
    /// Why it failed. It may quote an element.
    pub error: Option<String>,
    pub is_streaming: bool,
    pub started: EventTime,
    pub seconds: f64,
    pub workers: usize,
    /// How much of its input it has read, if that is known.
    pub progress: Option<f64>,
    /// While it runs, those of now. Afterwards, those that lasted.
    pub findings: Vec<Finding>,
    /// Each after those that it reads.
    pub steps: Vec<StepFigures>,
    /// Each sums up the steps inside it.
    pub composites: Vec<StepFigures>,
    pub collections: Vec<CollectionFigures>,
    pub stages: Vec<StageFigures>,
    pub side_inputs: Vec<SideInputFigures>,
}

/// Of a job, a stage or a step. A whole has the first status that any of its parts has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Failed,
    Running,
    Starting,
    Stopping,
    Stopped,
    Succeeded,
}

#[derive(Clone, Debug, Serialize)]
pub struct StepFigures {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    /// The composite that it is in.
    pub parent: Option<String>,
    pub status: Status,
    pub plugin: Option<Identity>,
    pub elements_in: u64,
    pub failures: u64,
    pub wall_time: WallTimeFigures,
    /// Added up over all calls. They take no thread, so it is no part of the wall time.
    pub seconds_in_calls: f64,
    pub system_watermark: Option<EventTime>,
    pub system_lag_seconds: f64,
    pub data_watermark: Option<EventTime>,
    pub data_lag_seconds: Option<f64>,
    pub max_operation_latency: Latencies,
    pub key_parallelism: Option<u64>,
    pub windowing: Option<WindowingFigures>,
    /// The names of collections.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// The numbers of those that run it.
    pub stages: Vec<usize>,
    /// Why the system that it reads or writes cannot be reached, while that is so.
    pub outage: Option<String>,
    /// Those that a source is reading.
    pub partitions: Vec<PartitionFigures>,
}

/// In microseconds. JSON has RFC 3339, or `end` once the input has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventTime(pub i64);

impl EventTime {
    /// None before any time is known.
    pub(super) fn known(micros: i64) -> Option<Self> {
        (micros >= *RANGE.start()).then_some(Self(micros))
    }
}

impl From<std::time::SystemTime> for EventTime {
    fn from(time: std::time::SystemTime) -> Self {
        Self(time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_micros() as i64)
    }
}

impl Serialize for EventTime {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if self.0 == END_OF_TIME { out.serialize_str("end") } else { out.collect_str(&time::display(self.0)) }
    }
}

/// In seconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct WallTimeFigures {
    pub total: f64,
    pub start_up: f64,
    pub processing: f64,
    pub shuffle: f64,
    pub finish: f64,
}

/// In seconds: of the last minute or two while the job runs, and afterwards of all of it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latencies {
    pub elements: f64,
    /// None if the stage keeps no windows or timers.
    pub window_expiry: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct WindowingFigures {
    pub function: &'static str,
    pub size_seconds: Option<f64>,
    pub period_seconds: Option<f64>,
    pub start_offset_seconds: Option<f64>,
    pub gap_seconds: Option<f64>,
    pub allowed_lateness_seconds: f64,
    pub accumulation_mode: &'static str,
    /// How many windows an element is in.
    pub write_amplification: f64,
}

impl From<Windowing> for WindowingFigures {
    fn from(Windowing { function, allowed_lateness, accumulating, .. }: Windowing) -> Self {
        let seconds = |micros: i64| micros as f64 / 1e6;
        let (name, aligned, gap) = match function {
            WindowFn::Global => ("global", None, None),
            WindowFn::Sessions { gap } => ("sessions", None, Some(seconds(gap))),
            WindowFn::Aligned { size, period, offset } => {
                (if size == period { "fixed" } else { "sliding" }, Some([size, period, offset].map(seconds)), None)
            }
        };
        Self {
            function: name,
            size_seconds: aligned.map(|[size, ..]| size),
            period_seconds: aligned.map(|[_, period, _]| period),
            start_offset_seconds: aligned.map(|[.., offset]| offset),
            gap_seconds: gap,
            allowed_lateness_seconds: seconds(allowed_lateness),
            accumulation_mode: if accumulating { "accumulating" } else { "discarding" },
            write_amplification: aligned.map_or(1.0, |[size, period, _]| size / period),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct PartitionFigures {
    pub name: String,
    pub backlog: Option<u64>,
    pub watermark: Option<EventTime>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CollectionFigures {
    pub name: String,
    pub kind: CollectionKind,
    pub step: String,
    pub readers: Vec<String>,
    pub elements: u64,
    pub bytes: u64,
    /// Of the last few seconds while the job runs, and afterwards of all of it.
    pub elements_per_second: f64,
    pub bytes_per_second: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct StageFigures {
    /// From 1.
    pub number: usize,
    pub status: Status,
    /// Its root first.
    pub steps: Vec<String>,
    pub busy_seconds: f64,
    /// In seconds since the job's start: its first element, and the end of its input.
    pub began: Option<f64>,
    pub ended: Option<f64>,
}
