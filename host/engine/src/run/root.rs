//! The start of a unit: what the source, shuffle or keyed step at the root of a stage does with its work.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use dofn_model::time::{Clock, END_OF_TIME};
use dofn_telemetry::{Span, StepSpan, TokenBucket};

use super::coordinator::Saved;
use super::feed::Describe;
use super::frontier::Progress;
use super::inlet::{Reading, Records, Work};
use super::lanes::{Arrival, UnitEnd};
use super::pace::weight;
use super::source_clock::Turn;
use super::{Halt, Outlet, Payload};
use crate::keyed::Receiver;
use crate::plan::PlannedStep;
use crate::registry::Role;
use crate::transforms::deliver;
use crate::{Decoded, ids};

/// One worker's part in the step that feeds a stage.
pub(super) struct Root {
    read_span: StepSpan,
    trace_cap: Option<Arc<TokenBucket>>,
    makes_ids: bool,
    pub receiver: Option<Box<dyn Receiver>>,
    /// Whether the input has ended, and the receiver has more to fire.
    pub draining: bool,
    /// A source's partitions' watermarks at the latest barrier.
    watermarks: Vec<i64>,
    /// What the latest unit spent on what had come due.
    expiry_time: Duration,
}

impl Work {
    /// Its weight and its rows. A relay sets its own pace.
    pub(super) fn size(&self) -> Option<(usize, usize)> {
        let add = |(sum, rows), arrival: &Arrival| match arrival.payload.as_deref() {
            Some(Payload::Elements(bundle, _)) => (sum + weight(bundle.len(), bundle.bytes()), rows + bundle.len()),
            _ => (sum, rows),
        };
        match self {
            Self::Read(Reading::Records(records), _) => Some((records.weight, 0)),
            Self::Read(..) => Some((0, 0)),
            Self::Arrived(arrivals, _) => Some(arrivals.iter().fold((0, 0), add)),
            Self::Relayed(..) => None,
        }
    }

    pub(super) fn longest_in_pool(&self) -> Duration {
        let finished = if let Self::Relayed(finished, _) = self { &finished[..] } else { &[] };
        finished.iter().map(|finished| finished.elapsed).max().unwrap_or_default()
    }
}

impl Root {
    pub(super) fn new(step: &PlannedStep, makes_ids: bool, receiver: Option<Box<dyn Receiver>>) -> Self {
        let read_span = StepSpan::new("Read", &step.info.name, &[]);
        let trace_cap = if let Role::Source(source) = &step.role { source.trace_cap.clone() } else { None };
        Self {
            read_span,
            trace_cap,
            makes_ids,
            receiver,
            draining: false,
            watermarks: Vec::new(),
            expiry_time: Duration::ZERO,
        }
    }

    /// The microseconds until it has work even if none arrives.
    pub(super) fn patience(&self, clock: &Clock) -> Option<i64> {
        if self.draining { Some(0) } else { Some(self.receiver.as_ref()?.wake()?.saturating_sub(clock.now())) }
    }

    pub(super) fn take_expiry_time(&mut self) -> Duration {
        std::mem::take(&mut self.expiry_time)
    }

    /// Its part of a checkpoint.
    pub(super) fn save(&mut self) -> anyhow::Result<Saved> {
        match &mut self.receiver {
            Some(receiver) => receiver.each_table(&mut |table| table.flush()).map(|()| Saved::Keyed(receiver.times())),
            None => Ok(Saved::Watermarks(std::mem::take(&mut self.watermarks))),
        }
    }

    pub(super) async fn process(&mut self, work: Work, out: &mut Outlet<'_>) -> Result<UnitEnd, Halt> {
        match work {
            Work::Read(reading, turn) => {
                let barrier = matches!(reading, Reading::Barrier);
                Ok(UnitEnd { progress: self.read(reading, turn, out).await?, barrier })
            }
            Work::Relayed(finished, end) => deliver(finished, out).await.map(|()| end),
            Work::Arrived(mut arrivals, end) => {
                if self.receiver.as_ref().is_some_and(|receiver| receiver.overlaps_elements()) {
                    arrivals.dedup_by(|later, earlier| earlier.absorb(later));
                }
                for Arrival { payload, reach, .. } in arrivals {
                    match (payload.map(|payload| *payload), &mut self.receiver) {
                        (Some(payload), Some(receiver)) => receiver.receive(payload, reach, out).await?,
                        (Some(Payload::Elements(bundle, spans)), None) => {
                            let now = SystemTime::now();
                            spans.into_iter().for_each(|span| out.recorder().record(Span { end: now, ..span }));
                            out.emit(0, &bundle).await?;
                        }
                        _ => {}
                    }
                }
                Ok(UnitEnd { progress: self.advance(end.progress, out).await?, ..end })
            }
        }
    }

    async fn advance(&mut self, input: Progress, out: &mut Outlet<'_>) -> Result<Progress, Halt> {
        let Some(receiver) = &mut self.receiver else { return Ok(input) };
        let (now, started, waited) = (out.now(), Instant::now(), out.waited());
        if input.idle {
            receiver.fall_idle();
        }
        // All of a batch job's results may fire at its end, so that goes a unit at a time, with room for checkpoints.
        loop {
            self.draining = receiver.advance(input.watermark, now, out).await?;
            if !self.draining || input.watermark == END_OF_TIME {
                break;
            }
            out.check()?;
        }
        self.expiry_time = started.elapsed().saturating_sub(out.waited() - waited);
        let in_store = &out.step().metrics.time_in_store;
        receiver.each_table(&mut |table| table.trim().map(|()| in_store.add(table.take_time_in_store())))?;
        let watermark = receiver.times().watermark;
        Ok(Progress { watermark, idle: input.idle && watermark >= input.watermark })
    }

    async fn read(&mut self, reading: Reading, turn: Option<Turn>, out: &mut Outlet<'_>) -> Result<Progress, Halt> {
        let (started, mut describe) = (SystemTime::now(), None);
        let (reading, mut decoded) = match reading {
            Reading::Unreadable(error) => return Err(Halt::Failed(error)),
            Reading::Records(mut records) => {
                describe = records.describe.take();
                (None, Some((records.partition, self.decode(records, out))))
            }
            other => (Some(other), None),
        };
        let progress = match turn {
            None => Progress::START,
            Some(turn) => {
                let taken = turn.take(|clock| {
                    match (reading, &mut decoded) {
                        (_, Some((partition, decoded))) => clock.stamp(*partition, &mut decoded.bundle),
                        (Some(Reading::Moved { partition, progress }), _) => clock.set(partition, progress),
                        (Some(Reading::Ended { partition }), _) => clock.end(partition),
                        _ => self.watermarks = clock.watermarks(),
                    }
                    clock.progress()
                });
                out.wait(taken).await
            }
        };
        if let Some((_, decoded)) = decoded {
            self.emit(decoded, describe, started, out).await?;
        }
        Ok(progress)
    }

    fn decode(&self, Records { partition, first, skipped, decode, .. }: Records, out: &Outlet<'_>) -> Decoded {
        let Decoded { mut bundle, mut failures } = decode();
        if self.makes_ids && bundle.ids.is_empty() {
            ids::assign(&mut bundle, &out.step().name, partition, first);
        }
        if skipped > 0 {
            bundle = bundle.slice(skipped..bundle.len());
            failures = failures.into_iter().filter_map(|(row, why)| Some((row.checked_sub(skipped)?, why))).collect();
        }
        Decoded { bundle, failures }
    }

    async fn emit(
        &self,
        decoded: Decoded,
        describe: Option<Describe>,
        started: SystemTime,
        out: &mut Outlet<'_>,
    ) -> Result<(), Halt> {
        let Decoded { mut bundle, failures } = decoded;
        out.step().count_input(&bundle);
        let failed = |row: &usize| failures.binary_search_by_key(row, |(row, _)| *row).is_ok();
        let describe = |bundle: &_, row, span: &mut _| describe.iter().for_each(|describe| describe(bundle, row, span));
        let cap = self.trace_cap.as_deref();
        let mut failed_spans = out.recorder().read(&mut bundle, &self.read_span, started, cap, describe, failed);
        if failures.is_empty() {
            return out.emit(0, &bundle).await;
        }
        let readable = bundle.select((0..bundle.len()).filter(|row| !failed(row)));
        let mut reject = |(row, message): (usize, String)| {
            out.recorder().reject(&self.read_span, &bundle, row, failed_spans.remove(&row), message.into())
        };
        let rejections = failures.into_iter().map(&mut reject).collect();
        out.deliver(&bundle, &[readable], rejections).await
    }
}
