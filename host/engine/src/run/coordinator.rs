//! The thread that takes checkpoints, and that decides when a job is over.
//!
//! For a checkpoint it holds the sources still and sends a barrier after their last units. Each inlet and sink saves
//! its part when the barrier has come through all its lanes, and waits. When all have, nothing is in flight, so the
//! parts agree. The job goes on while they are synced to disk, and then the sources acknowledge what came before it.
//! A job with no checkpoints does all that too, but for the saving, if a source needs its acknowledgements.

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::{MutexGuard, oneshot};

use super::feed::Entrance;
use super::inlet::Reading;
use super::{JobError, Shared};
use crate::Mark;
use crate::keyed::Times;

/// How often it looks whether the job is ending or a checkpoint is due.
const POLL: Duration = Duration::from_millis(20);
/// What a pipe gave cannot be read again, so a silence this long is used to save it.
const QUIET: Duration = Duration::from_millis(200);
/// How often a job with no checkpoints acknowledges.
const ACKNOWLEDGEMENT_INTERVAL: Duration = Duration::from_secs(1);

/// An inlet's or a sink's part of a checkpoint.
pub(super) enum Saved {
    /// Of a source's partitions.
    Watermarks(Vec<i64>),
    Keyed(Times),
    Sink(Option<Mark>),
}

/// A source, and the records that each of its partitions has sent.
type Still<'a> = (usize, MutexGuard<'a, Vec<u64>>);
type Part = (usize, Saved, oneshot::Sender<()>);

enum Event {
    ReaderStopped,
    Drained,
    /// The sender waits until the field is dropped.
    Settle(oneshot::Sender<()>),
    /// The sender waits until the last field is dropped.
    Saved(usize, Saved, oneshot::Sender<()>),
}

/// How other threads reach the coordinator.
#[derive(Clone)]
pub(super) struct Events(mpsc::Sender<Event>);

impl Events {
    pub(super) fn reader_stopped(&self) {
        let _ = self.0.send(Event::ReaderStopped);
    }

    /// Returns when a barrier has gone through the job.
    pub(super) fn settle(&self) {
        let (done, is_done) = oneshot::channel();
        let _ = self.0.send(Event::Settle(done));
        let _ = is_done.blocking_recv();
    }

    /// A partition has fired everything.
    pub(super) fn drained(&self) {
        let _ = self.0.send(Event::Drained);
    }

    /// Returns when the job may go on.
    pub(super) async fn saved(&self, step: usize, saved: Saved) {
        let (release, released) = oneshot::channel();
        let _ = self.0.send(Event::Saved(step, saved, release));
        let _ = released.await;
    }
}

pub(super) struct Coordinator<'a> {
    shared: &'a Shared,
    events: mpsc::Receiver<Event>,
    /// The inlets and sinks.
    savers: usize,
    /// The threads that are reading.
    pub readers: usize,
    undrained: usize,
    /// The sources that wait for a barrier.
    settling: Vec<oneshot::Sender<()>>,
    /// The time between checkpoints or acknowledgements, if the job has either while it runs.
    interval: Option<Duration>,
    /// Whether a sink's output is visible only after a barrier.
    publishes: bool,
}

impl<'a> Coordinator<'a> {
    pub(super) fn new(shared: &'a Shared, savers: usize, partitions: usize) -> (Self, Events) {
        let (sender, events) = mpsc::channel();
        let Shared { plan, storage, .. } = shared;
        // The output of a bounded job is durable only at its end, or in a checkpoint.
        let acknowledges = !plan.is_bounded() && plan.acknowledges();
        let interval =
            storage.checkpoints.as_ref().map(|it| it.interval).or(acknowledges.then_some(ACKNOWLEDGEMENT_INTERVAL));
        let settling = Vec::new();
        (
            Self { shared, events, savers, readers: 0, undrained: partitions, settling, interval, publishes: false },
            Events(sender),
        )
    }

    fn is_halted(&self) -> bool {
        self.shared.control.is_halted()
    }

    /// Waits a moment for the next event, and gives it if it is part of a checkpoint.
    fn poll(&mut self) -> Option<Part> {
        match self.events.recv_timeout(POLL).ok()? {
            Event::ReaderStopped => self.readers -= 1,
            Event::Drained => self.undrained -= 1,
            Event::Settle(done) => self.settling.push(done),
            Event::Saved(step, saved, release) => return Some((step, saved, release)),
        }
        None
    }

    /// Returns when the stages have had all the work that they will get.
    pub(super) fn run(mut self, entrances: &[Arc<Entrance>]) {
        let Shared { plan, control, storage, .. } = self.shared;
        let sources = || entrances.iter().map(|entrance| &plan.steps[entrance.step].info.metrics);
        let read = || sources().map(|source| source.input.elements.get() + source.repeats.get()).sum();
        let (mut saved, mut seen): ((u64, Instant), _) = ((0, Instant::now()), (0, Instant::now()));
        while !self.is_halted() && (self.readers > 0 || (self.undrained > 0 && !control.is_stopping())) {
            self.poll();
            let waiting = std::mem::take(&mut self.settling);
            let Some(interval) = self.interval else {
                drop((!waiting.is_empty()).then(|| self.send_barrier(entrances)));
                continue;
            };
            if read() != seen.0 {
                seen = (read(), Instant::now());
            }
            let is_quiet = !plan.is_bounded() && seen.0 != saved.0 && seen.1.elapsed() >= QUIET;
            let has_news = storage.checkpoints.is_some() || seen.0 != saved.0;
            if is_quiet || !waiting.is_empty() || (has_news && saved.1.elapsed() >= interval) {
                self.checkpoint(entrances);
                saved = (seen.0, Instant::now());
            }
        }
        control.cut_short.fetch_or(plan.is_bounded() && self.undrained > 0, Ordering::Relaxed);
        // A bounded job that is complete has no more use for its state, but a sink may have a transaction to end.
        if !plan.is_bounded() || control.cut_short.load(Ordering::Relaxed) || self.publishes {
            self.checkpoint(entrances);
        }
    }

    /// Takes one if the job has them or acknowledges, and has not failed. A failure here ends the job.
    pub(super) fn checkpoint(&mut self, entrances: &[Arc<Entrance>]) {
        if self.interval.is_some()
            && !self.is_halted()
            && let Err(error) = self.try_checkpoint(entrances)
        {
            let what = if self.shared.storage.checkpoints.is_some() { "take a checkpoint" } else { "commit" };
            self.shared.fail(JobError(format!("cannot {what}: {error:#}")));
        }
    }

    /// The sources are held still, and the inlets and sinks wait, until what this gives is dropped.
    fn send_barrier<'e>(&mut self, entrances: &'e [Arc<Entrance>]) -> (Vec<Still<'e>>, Vec<Part>) {
        let mut still = Vec::new();
        for entrance in entrances {
            still.push((entrance.step, entrance.sent.blocking_lock()));
            let _ = entrance.queue.blocking_send(Reading::Barrier);
        }
        let mut parts = Vec::new();
        while parts.len() < self.savers && !self.is_halted() {
            parts.extend(self.poll());
        }
        (still, parts)
    }

    fn try_checkpoint(&mut self, entrances: &[Arc<Entrance>]) -> Result<()> {
        let Shared { plan, storage, .. } = self.shared;
        let (still, parts) = self.send_barrier(entrances);
        if self.is_halted() {
            return Ok(());
        }

        let mut manifest = storage.begin_manifest(plan);
        for ((step, sent), entrance) in still.iter().zip(entrances) {
            manifest.save_source(&plan.steps[*step], sent.to_vec());
            let mut seen = entrance.seen.blocking_lock();
            seen.iter_mut().filter(|_| storage.checkpoints.is_some()).try_for_each(|seen| seen.table.flush())?;
        }
        let (mut syncs, mut publications, mut releases) = (Vec::new(), Vec::new(), Vec::new());
        for (step, saved, release) in parts {
            let step = manifest.step(&plan.steps[step].info.name);
            match saved {
                Saved::Watermarks(watermarks) => step.watermarks = watermarks,
                Saved::Keyed(times) => step.times = Some(step.times.map_or(times, |others| others.merge(times))),
                Saved::Sink(None) => {}
                Saved::Sink(Some(Mark { place, sync, publish })) => {
                    step.mark = Some(place);
                    syncs.push(sync);
                    publications.extend(publish);
                }
            }
            releases.push(release);
        }
        let sealed = storage.checkpoints.as_ref().map(|_| storage.store.seal());
        self.publishes = !publications.is_empty();
        let paused = self.publishes.then_some((releases, still));
        syncs.into_iter().try_for_each(|sync| sync())?;
        sealed.map(|sealed| storage.commit(sealed, manifest)).transpose()?;
        publications.into_iter().try_for_each(|publish| publish())?;
        drop(paused);
        plan.sources().try_for_each(|(step, source)| source.acknowledge().with_context(|| step.info.title()))
    }
}
