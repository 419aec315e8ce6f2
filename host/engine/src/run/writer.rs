//! A sink's thread, which writes each stage's units in the order in which they were read.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::SystemTime;

use anyhow::Result;
use dofn_model::time::START_OF_TIME;
use dofn_telemetry::{Recorder, Span};

use super::coordinator::{Events, Saved};
use super::lanes::{Arrival, Merge};
use super::sink::Encoded;
use super::{ClosedPipe, Ending, JobError, Payload, Shared};
use crate::monitor::Runner;
use crate::{StepInfo, Writer};

pub(super) fn write(shared: &Shared, sink: usize, writer: &mut dyn Writer, mut lanes: Merge, events: Events) {
    let (step, mut recorder) = (&shared.plan.steps[sink].info, Recorder::new(&shared.tracing));
    let (activity, watermark) = (step.probe.add_activity(Runner::Thread), Arc::new(AtomicI64::new(START_OF_TIME)));
    step.follow_watermark(watermark.clone());
    let working = |work: &mut dyn FnMut() -> Result<()>| {
        activity.enter(sink);
        let result = step.metrics.time.processing.time(|| activity.busy.time(work));
        activity.leave();
        result
    };
    let written: Result<()> = futures::executor::block_on(async {
        while let Some(Arrival { payload, end, sent, .. }) = lanes.next().await {
            if let Some(Payload::Encoded(Encoded { bytes, elements, spans })) = payload.map(|payload| *payload) {
                activity.hold(Some((sent, watermark.load(Ordering::Relaxed))));
                working(&mut || writer.write(&bytes))?;
                step.metrics.outputs[0].elements.add(elements);
                step.metrics.outputs[0].bytes.add(bytes.len());
                let end = SystemTime::now();
                spans.into_iter().for_each(|span| recorder.record(Span { end, ..span }));
                recorder.flush().await;
            }
            watermark.store(end.progress.watermark, Ordering::Relaxed);
            activity.hold(None);
            if end.barrier {
                let mut mark = None;
                working(&mut || writer.mark().map(|own| mark = own))?;
                events.saved(sink, Saved::Sink(mark)).await;
            }
        }
        Ok(())
    });
    if let Err(error) = written {
        shared.control.halt(ending_of(step, &error), None);
    }
}

pub(super) fn ending_of(step: &StepInfo, error: &anyhow::Error) -> Ending {
    if error.is::<ClosedPipe>() { Ending::ClosedPipe } else { Ending::Failed(JobError::in_step(step, error)) }
}
