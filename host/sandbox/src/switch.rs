//! Which versions of a step's plugin are at work, and the change from one to the next.
//!
//! A swap takes no lock that a worker needs for long: the new version's instances are set up first, and then one pointer
//! changes. Work that began on the old [`Lineup`] ends on it, and the last of that to end has the old version torn down.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dofn_model::Bundle;
use dofn_telemetry::{Reason, Recorder};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::cursor::Means;
use crate::version::Disposal;
use crate::{Cursor, PluginStep, Processed, SharedBackend, Version};

/// How long work may go on with a lineup that has been replaced. A version that hangs must not keep all that it has begun.
const GRACE: Duration = Duration::from_secs(1);
/// Not that of the hash that deals keys to workers, or a small share would all be one worker's.
const SHARE_SEED: u64 = 1;
const ENDED: &str = "the job has ended";

/// The versions that take a step's elements.
pub struct Lineup {
    /// The one that takes all but a trial's share.
    pub serving: Arc<Version>,
    trial: Option<Arc<Trial>>,
    replaced: OnceLock<Instant>,
}

impl Lineup {
    fn new(serving: Arc<Version>, trial: Option<Arc<Trial>>) -> Arc<Self> {
        Arc::new(Self { serving, trial, replaced: OnceLock::new() })
    }

    /// Whether it was made with this trial.
    pub fn has(&self, trial: &Arc<Trial>) -> bool {
        self.trial.as_ref().is_some_and(|own| Arc::ptr_eq(own, trial))
    }

    /// Its trial, unless that has been withdrawn.
    pub fn trial(&self) -> Option<&Arc<Trial>> {
        self.trial.as_ref().filter(|trial| trial.withdrawn.get().is_none())
    }
}

/// A version that takes a share of the keys.
pub struct Trial {
    /// The version.
    pub version: Arc<Version>,
    /// It takes the keys whose hashes are up to this.
    last_hash: u64,
    withdrawn: OnceLock<String>,
    first_failure: OnceLock<String>,
}

impl Trial {
    /// A larger `share`, from 0 to 1, has all the keys of a smaller one, in every process.
    pub fn new(version: Arc<Version>, share: f64) -> Arc<Self> {
        let last_hash = (share * u64::MAX as f64) as u64;
        Arc::new(Self { version, last_hash, withdrawn: OnceLock::new(), first_failure: OnceLock::new() })
    }

    /// An element with no key goes by its value.
    pub(crate) fn takes(&self, input: &Bundle, row: usize) -> bool {
        let key = input.keys.get(row).or_else(|| input.values.get(row));
        xxh3_64_with_seed(key.unwrap_or_default(), SHARE_SEED) <= self.last_hash
    }

    /// Has it take no more bundles, even of work that has begun.
    pub fn withdraw(&self, reason: String) {
        self.withdrawn.get_or_init(|| reason);
    }

    /// Why it was withdrawn, if it was.
    pub fn withdrawn(&self) -> Option<&str> {
        self.withdrawn.get().map(String::as_str)
    }

    pub(crate) fn note_failure(&self, reason: &Reason) {
        self.first_failure.get_or_init(|| reason.message.clone());
    }

    /// Why it failed the first element that it did.
    pub fn first_failure(&self) -> Option<&str> {
        self.first_failure.get().map(String::as_str)
    }
}

/// Holds a step's lineup.
pub struct Switch {
    /// None once it is closed.
    lineup: Mutex<Option<Arc<Lineup>>>,
    seats: AtomicUsize,
    failures: tokio::sync::Mutex<mpsc::UnboundedReceiver<anyhow::Error>>,
}

/// One worker's place at a [`Switch`], with an instance of each version.
pub struct Seat {
    switch: Arc<Switch>,
    pub(crate) number: usize,
}

impl Switch {
    /// Later versions are set up on `threads`, and all are torn down there. They must have I/O and time.
    pub fn new(first: PluginStep, threads: Handle) -> Arc<Self> {
        let (sender, failures) = mpsc::unbounded_channel();
        let serving = Version::new(first, Disposal { threads, failures: sender });
        Arc::new(Self { lineup: Some(Lineup::new(serving, None)).into(), seats: 0.into(), failures: failures.into() })
    }

    fn current(&self) -> MutexGuard<'_, Option<Arc<Lineup>>> {
        self.lineup.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The lineup for work that begins now.
    pub fn lineup(&self) -> Result<Arc<Lineup>> {
        self.current().clone().context(ENDED)
    }

    /// A new seat, whose instance is set up on this thread.
    pub async fn seat(self: &Arc<Self>) -> Result<Seat> {
        let number = self.seats.fetch_add(1, Ordering::Relaxed);
        self.lineup()?.serving.clone().add_instance(number).await?;
        Ok(Seat { switch: self.clone(), number })
    }

    /// Sets up a version beside the serving one, with the instances that it needs for a `share` of that one's work.
    pub async fn set_up(&self, step: PluginStep, share: f64) -> Result<Arc<Version>> {
        let (counts, version) = {
            let serving = &self.lineup()?.serving;
            (serving.counts(), Version::new(step, serving.disposal.clone()))
        };
        let add =
            async |seat| version.disposal.threads.spawn(version.clone().add_instance(seat)).await.context(ENDED)?;
        let mut seats = counts
            .into_iter()
            .enumerate()
            .flat_map(|(seat, count)| std::iter::repeat_n(seat, (count as f64 * share).ceil() as usize));
        // One goes first, so that a setup that fails does so once, and to learn how many a pool has room for.
        add(seats.next().unwrap_or_default()).await?;
        futures::future::try_join_all(seats.take(version.step.room() - 1).map(add)).await?;
        Ok(version)
    }

    /// Gives the work that begins from now on to these versions.
    pub fn install(&self, serving: Arc<Version>, trial: Option<Arc<Trial>>) -> Result<()> {
        let old = std::mem::replace(self.current().as_mut().context(ENDED)?, Lineup::new(serving, trial));
        old.replaced.get_or_init(Instant::now);
        Ok(())
    }

    /// Waits for the work on every version to end, and tears them down.
    pub async fn close(&self) -> Result<()> {
        let last = self.current().take();
        last.into_iter().for_each(|last| last.serving.is_last.store(true, Ordering::Relaxed));
        let (mut failures, mut result) = (self.failures.lock().await, Ok(()));
        while let Some(failure) = failures.recv().await {
            result = result.and(Err(failure));
        }
        result
    }
}

impl Seat {
    /// Makes at most one attempt on `input`, and gives None when no rows are left. An error ends the job.
    ///
    /// `lineup` is the one that the work began with. A plugin that needs state, timers, side inputs, groups or ids needs a
    /// `backend`.
    pub async fn advance(
        &self,
        lineup: &mut Arc<Lineup>,
        input: &Bundle,
        cursor: &mut Cursor,
        backend: Option<&SharedBackend>,
        recorder: &mut Recorder,
    ) -> Result<Option<Processed>> {
        if lineup.replaced.get().is_some_and(|replaced| replaced.elapsed() > GRACE) {
            *lineup = self.switch.lineup()?;
        }
        cursor.advance(input, &mut Means { lineup, seat: self.number, backend, recorder }).await
    }
}
