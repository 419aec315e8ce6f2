//! What side inputs cost, and the two ways to misuse them.

use std::time::Duration;

use dofn_model::units::{show_size, show_time};
use serde::Serialize;

use super::finding::{Finding, Problem};
use crate::StepInfo;

/// How many passes over a side input are too many.
const PASSES: u64 = 10;
/// Below these, there is nothing to gain.
const LEAST_WRITTEN: u64 = 1 << 10;
const LEAST_SCANNED: u64 = 1 << 20;
const LEAST_TIME: Duration = Duration::from_millis(100);

/// One side input of one consumer.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs)]
pub struct SideInputFigures {
    /// What the consumer's plugin calls it.
    pub name: String,
    /// The step that holds it.
    pub view: String,
    /// Those that the view reads.
    pub producers: Vec<String>,
    pub consumer: String,
    pub seconds_writing: f64,
    pub bytes_written: u64,
    pub seconds_reading: f64,
    pub bytes_read: u64,
}

impl SideInputFigures {
    pub(super) fn new(consumer: &StepInfo, name: &str, view: &StepInfo, producers: Vec<String>) -> Self {
        Self {
            name: name.into(),
            view: view.name.to_string(),
            producers,
            consumer: consumer.name.to_string(),
            seconds_writing: view.metrics.time.total().as_secs_f64(),
            bytes_written: view.metrics.outputs[0].bytes.get(),
            seconds_reading: view.metrics.time_reading.get().as_secs_f64(),
            bytes_read: view.metrics.bytes_read.get(),
        }
    }
}

/// Look-ups by key add up to any number of bytes in a healthy job, so only passes count as reiteration.
pub(super) fn diagnose(consumer: &StepInfo) -> impl Iterator<Item = Finding> {
    consumer.side_inputs.iter().filter_map(|(name, view)| {
        let (written, scanned) = (view.metrics.outputs[0].bytes.get(), view.metrics.bytes_scanned.get());
        let (reading, all) = (view.metrics.time_reading.get(), consumer.metrics.time.processing.get());
        let (cause, evidence) = if written >= LEAST_WRITTEN && scanned >= LEAST_SCANNED.max(PASSES * written) {
            let [written, scanned] = [written, scanned].map(|bytes| show_size(bytes as usize));
            (Problem::Reiteration, format!("it has read {scanned} of `{name}`, which holds {written}"))
        } else if reading >= LEAST_TIME.max(all / 2) {
            (
                Problem::SideInputJoin,
                format!("reading `{name}` takes {} of its {}", show_time(reading.min(all)), show_time(all)),
            )
        } else {
            return None;
        };
        Some(Finding::new(&consumer.name, cause, None, evidence))
    })
}
