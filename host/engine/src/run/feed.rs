//! A source's threads, and their view of the job.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use dofn_model::Bundle;
use dofn_telemetry::Span;
use tokio::sync::{Mutex, mpsc};

use super::Shared;
use super::coordinator::Events;
use super::frontier::Progress;
use super::inlet::{Reading, Records};
use super::pace::{self, Pace, weight};
use super::seen::Seen;
use crate::monitor::{Activity, Runner};
use crate::plan::PlannedSource;
use crate::{Decoded, Foresight, JobError, Replay, StepInfo};

/// Ctrl-C also ends what writes to a pipe. The signal gets this long to arrive, so that it closes no windows.
const SIGNAL_GRACE: Duration = Duration::from_millis(50);
/// How often a source looks whether what it waits for in the job has happened.
const POLL: Duration = Duration::from_millis(1);

/// The way into a source's stage, which ends when this is dropped.
pub(super) struct Entrance {
    /// The source's position in the plan.
    pub step: usize,
    pub queue: mpsc::Sender<Reading>,
    /// The records that each partition has sent. A checkpoint holds the lock, and so holds the source still.
    pub sent: Mutex<Vec<u64>>,
    /// It changes only under that lock.
    pub seen: Mutex<Option<Seen>>,
    /// Of its own stage, and of the keyed and relayed plugins after it.
    pub paces: Vec<Arc<Pace>>,
}

pub(super) type Describe = Box<dyn Fn(&Bundle, usize, &mut Span) + Send>;

/// Records of one **split**: a part of a source with an order and a watermark of its own, which it finds as it runs.
pub struct Batch {
    /// The source numbers its splits from zero, alike in every run.
    pub split: usize,
    /// The records. If they have ids, these are used.
    pub bundle: Bundle,
    /// Whether to drop those whose ids have come before.
    pub drops_repeats: bool,
    /// The rest of their decoding, for a worker.
    pub decode: Box<dyn FnOnce(Bundle) -> Decoded + Send>,
    /// Adds to the `Read` span of a row.
    pub describe: Describe,
}

/// Takes what one partition of a [`Source`](crate::Source) reads.
pub struct Feed<'a> {
    shared: &'a Shared,
    step: &'a StepInfo,
    entrance: &'a Entrance,
    events: &'a Events,
    activity: &'a Activity,
    /// The sources that it should not get ahead of in event time.
    peers: &'a [&'a StepInfo],
    partition: usize,
    first_split: usize,
    bounded: bool,
    foresight: Arc<Foresight>,
    /// The records that the checkpoint has, and those read so far.
    saved: u64,
    read: Cell<u64>,
    wanted_weight: Cell<usize>,
    working_since: Cell<Instant>,
    idle_timeout: Duration,
    /// None while the partition is idle.
    last_sent: Cell<Option<Instant>>,
}

/// Reads these partitions in turn.
pub(super) fn read(
    shared: &Shared,
    planned: &PlannedSource,
    entrance: &Entrance,
    partitions: &[usize],
    events: &Events,
) {
    let (Shared { plan, control, .. }, source) = (shared, &planned.source);
    let (step, foresight) = (&*plan.steps[entrance.step].info, Arc::new(plan.foresight(entrance.step)));
    while !plan.gates.is_open(entrance.step) && !control.is_stopping() {
        std::thread::sleep(POLL);
    }
    let (peers, activity) = (plan.sources_in_step_with(entrance.step), step.probe.add_activity(Runner::Thread));
    for &partition in partitions {
        let (bounded, saved) = (source.is_bounded(partition), entrance.sent.blocking_lock()[partition]);
        let feed = Feed {
            shared,
            step,
            entrance,
            events,
            activity: &activity,
            peers: &peers,
            partition,
            first_split: source.partitions(),
            bounded,
            foresight: foresight.clone(),
            saved,
            read: Cell::new(if bounded && source.replay() == Replay::FromStart { 0 } else { saved }),
            wanted_weight: Cell::new(1),
            working_since: Cell::new(Instant::now()),
            idle_timeout: planned.idle_timeout,
            last_sent: Cell::new(Some(Instant::now())),
        };
        let result = source.read(partition, &feed);
        let may_close_windows = !bounded && source.replay() == Replay::FromStart && plan.has_keyed_steps();
        if may_close_windows {
            std::thread::sleep(SIGNAL_GRACE);
        }
        match result {
            Ok(()) if !(may_close_windows && feed.is_stopping()) => feed.tell(Reading::Ended { partition }),
            Err(error) if !feed.is_stopping() => {
                return feed.tell(Reading::Unreadable(JobError::in_step(step, &error)));
            }
            _ if bounded => return control.cut_short.store(true, Ordering::Relaxed),
            _ => return,
        }
    }
}

impl Feed<'_> {
    fn tell(&self, reading: Reading) {
        let _still = self.entrance.sent.blocking_lock();
        let _ = self.entrance.queue.blocking_send(reading);
    }

    /// Whether this many records of this many bytes are enough to send. Send fewer rather than wait for more.
    #[inline]
    pub fn is_enough(&self, rows: usize, bytes: usize) -> bool {
        weight(rows, bytes) >= self.wanted_weight.get()
    }

    /// About the most bytes that will be enough, to size a buffer.
    pub fn wanted_bytes(&self) -> usize {
        self.wanted_weight.get()
    }

    /// Takes enough rows of a bundle to send from `rest`.
    pub fn take_part(&self, bundle: &Bundle, rest: &mut Range<usize>) -> Bundle {
        pace::take_part(bundle, rest, self.wanted_weight.get())
    }

    /// Queues records for a worker, which calls `decode`. Waits while the queue is full, and fails once the job wants
    /// no more. An endless source can always hand over what it has already taken from its input.
    ///
    /// A bounded partition always starts from its first record. Those that a checkpoint has are dropped here.
    pub fn send(&self, rows: usize, bytes: usize, decode: impl FnOnce() -> Decoded + Send + 'static) -> Result<()> {
        let (partition, first) = (self.partition, self.read.replace(self.read.get() + rows as u64));
        let skipped = self.saved.saturating_sub(first).min(rows as u64) as usize;
        if self.bounded && self.is_stopping() {
            bail!("the job is stopping");
        }
        if skipped == rows {
            // Large steps, but none so large that the first new unit is.
            self.wanted_weight.set(((self.saved - self.read.get()) as usize).clamp(1, 1 << 18));
            return Ok(());
        }
        let (weight, decode) = (weight(rows, bytes), Box::new(decode));
        self.queue(|| {
            Ok(Some(Records { partition, first, skipped, weight, decode, describe: None, sent: Instant::now() }))
        })
    }

    /// As [`Feed::send`], for a source that keeps its own position.
    ///
    /// `take` moves the position past the records, and no barrier can come between that and their sending. If it says no,
    /// they are dropped.
    pub fn send_batch(&self, batch: Batch, take: impl FnOnce() -> bool) -> Result<()> {
        let Batch { split, mut bundle, drops_repeats, decode, describe } = batch;
        self.queue(|| {
            if !take() {
                return Ok(None);
            }
            if drops_repeats {
                let rows = self.unseen(&bundle.ids)?;
                self.step.metrics.repeats.add(bundle.len() - rows.len());
                bundle = if rows.len() < bundle.len() { bundle.select(rows) } else { bundle };
            }
            if !self.foresight.needs_ids {
                bundle.ids.clear();
            }
            let (rows, first) = (bundle.len(), self.read.replace(self.read.get() + bundle.len() as u64));
            let (partition, weight) = (self.first_split + split, weight(rows, bundle.bytes()));
            let decode = Box::new(move || decode(bundle));
            let (describe, sent) = (Some(describe), Instant::now());
            Ok((rows > 0).then_some(Records { partition, first, skipped: 0, weight, decode, describe, sent }))
        })
    }

    fn unseen(&self, ids: &[u128]) -> Result<Vec<usize>> {
        match &mut *self.entrance.seen.blocking_lock() {
            Some(seen) => seen.admit(ids),
            none => {
                none.insert(Seen::open(self.shared.storage.partition(&self.step.name, 0, 1).table("seen")?)?).admit(ids)
            }
        }
    }

    fn queue(&self, records: impl FnOnce() -> Result<Option<Records>>) -> Result<()> {
        self.wait(|| {
            while self.peers.iter().any(|peer| peer.watermark() < self.step.watermark()) && !self.is_stopping() {
                std::thread::sleep(POLL);
            }
            let mut sent = self.entrance.sent.blocking_lock();
            let Some(records) = records()? else { return Ok(()) };
            sent[self.partition] = self.read.get();
            self.entrance.queue.blocking_send(Reading::Records(records)).or_else(|_| bail!("the job is stopping"))
        })?;
        self.wanted_weight.set(self.entrance.paces.iter().map(|pace| pace.wanted_weight()).min().unwrap_or(1));
        self.last_sent.set(Some(Instant::now()));
        Ok(())
    }

    fn tell_progress(&self, partition: usize, progress: Progress) {
        self.wait(|| self.tell(Reading::Moved { partition, progress }));
    }

    /// Has a split hold the watermark back, at `watermark` or at where it already was.
    pub fn reach(&self, split: usize, watermark: i64) {
        self.tell_progress(self.first_split + split, Progress::at(watermark));
    }

    /// Has a split hold back no other, until it next sends or reaches something.
    pub fn rest(&self, split: usize) {
        self.tell_progress(self.first_split + split, Progress::IDLE);
    }

    /// Leaves the watermark to the splits. Call it once all that there are so far have [reached](Feed::reach) something.
    pub fn hand_over(&self) {
        self.tell_progress(self.partition, Progress::IDLE);
    }

    /// How long a split that has nothing to read should hold back the others.
    pub fn idle_timeout(&self) -> Duration {
        self.idle_timeout
    }

    /// Waits until all that has been sent has gone through the job, and the timers that are due have fired. In a job that
    /// acknowledges as it goes, that has then been done too.
    pub fn settle(&self) {
        self.wait(|| self.events.settle());
    }

    /// Says that there is nothing to read just now. After `idle_timeout` of that, the partition holds back no other.
    pub fn report_silence(&self) {
        if self.last_sent.get().is_some_and(|sent| sent.elapsed() >= self.idle_timeout) {
            self.last_sent.set(None);
            self.tell_progress(self.partition, Progress::IDLE);
        }
    }

    /// Whether the source should stop. One that waits for input must look a few times a second, and return an error.
    pub fn is_stopping(&self) -> bool {
        self.shared.control.is_stopping()
    }

    /// Whether [`Source::mark`](crate::Source::mark) will be called.
    pub fn is_checkpointed(&self) -> bool {
        self.shared.storage.checkpoints.is_some()
    }

    /// Runs `waiting` without counting its time as the step's.
    pub fn wait<T>(&self, waiting: impl FnOnce() -> T) -> T {
        let worked = self.working_since.get().elapsed();
        [&self.step.metrics.time.processing, &self.activity.busy].into_iter().for_each(|total| total.add(worked));
        let result = waiting();
        self.working_since.set(Instant::now());
        result
    }

    /// Reports progress towards [`Source::size`](crate::Source::size).
    pub fn advance(&self, amount: usize) {
        self.shared.control.progress.add(amount);
    }

    /// What the steps after the source will do with its values.
    pub fn foresight(&self) -> Arc<Foresight> {
        self.foresight.clone()
    }
}
