//! What each step has done. Workers add to these once for each bundle, never for each element.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use dofn_model::Bundle;

/// A total that many threads add to.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds to it.
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Ordering::Relaxed);
    }

    /// The total so far.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// An amount that many threads raise and lower.
#[derive(Debug, Default)]
pub struct Gauge {
    now: AtomicU64,
    peak: AtomicU64,
}

impl Gauge {
    /// Adds to it.
    pub fn raise(&self, amount: usize) {
        self.peak.fetch_max(self.now.fetch_add(amount as u64, Ordering::Relaxed) + amount as u64, Ordering::Relaxed);
    }

    /// Takes back what was added.
    pub fn lower(&self, amount: usize) {
        self.now.fetch_sub(amount as u64, Ordering::Relaxed);
    }

    /// What it is now.
    pub fn get(&self) -> u64 {
        self.now.load(Ordering::Relaxed)
    }

    /// The most that it has been.
    pub fn peak(&self) -> u64 {
        self.peak.load(Ordering::Relaxed)
    }
}

/// A total of time that many threads add to.
#[derive(Debug, Default)]
pub struct Stopwatch(Counter);

impl Stopwatch {
    /// Adds to it.
    pub fn add(&self, time: Duration) {
        self.0.add(time.as_nanos() as usize);
    }

    /// The total so far.
    pub fn get(&self) -> Duration {
        Duration::from_nanos(self.0.get())
    }

    /// Adds the time that `work` takes.
    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let (started, result) = (Instant::now(), work());
        self.add(started.elapsed());
        result
    }
}

/// A step's own time over all threads, without that of the steps fused after it, and without waits.
#[derive(Debug, Default)]
pub struct WallTime {
    /// Connecting, opening its state, and setting up its plugin.
    pub start_up: Stopwatch,
    /// On elements, timers and windows.
    pub processing: Stopwatch,
    /// On getting elements ready to cross to its own stage: finding their keys, and combining them early.
    pub shuffle: Stopwatch,
    /// Tearing down its plugin, and committing its output.
    pub finish: Stopwatch,
}

impl WallTime {
    /// The name and the total of each phase.
    pub fn phases(&self) -> [(&'static str, Duration); 4] {
        let Self { start_up, processing, shuffle, finish } = self;
        [("start_up", start_up), ("processing", processing), ("shuffle", shuffle), ("finish", finish)]
            .map(|(name, time)| (name, time.get()))
    }

    /// Of all phases.
    pub fn total(&self) -> Duration {
        self.phases().into_iter().map(|(_, time)| time).sum()
    }
}

/// The operations that have begun and not ended.
#[derive(Debug, Default)]
pub struct Running(Mutex<VecDeque<Instant>>);

impl Running {
    fn starts(&self) -> MutexGuard<'_, VecDeque<Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the time, by which [`Running::end`] knows it.
    pub fn begin(&self) -> Instant {
        let (mut starts, now) = (self.starts(), Instant::now());
        starts.push_back(now);
        now
    }

    /// Ends the one that began then.
    pub fn end(&self, began: Instant) {
        let mut starts = self.starts();
        starts.binary_search(&began).ok().and_then(|at| starts.remove(at));
    }

    /// How many there are, and the age of the oldest.
    pub fn get(&self) -> (usize, Duration) {
        let starts = self.starts();
        (starts.len(), starts.front().map(Instant::elapsed).unwrap_or_default())
    }
}

/// The elements that have passed one point.
#[derive(Debug, Default)]
pub struct Flow {
    /// How many.
    pub elements: Counter,
    /// The bytes of their values, keys and headers.
    pub bytes: Counter,
}

impl Flow {
    /// Counts a bundle.
    pub fn add(&self, bundle: &Bundle) {
        self.elements.add(bundle.len());
        self.bytes.add(bundle.bytes());
    }
}

/// The figures of one step, over all workers.
#[derive(Debug, Default)]
pub struct StepMetrics {
    /// What it was given or, for a source, what it read.
    pub input: Flow,
    /// What it emitted to the main output and then to each tagged one or, for a sink, what it wrote.
    pub outputs: Vec<Flow>,
    /// The elements that it gave up on.
    pub failures: Counter,
    /// The records that a source has dropped because it had sent them before.
    pub repeats: Counter,
    /// The timers of its plugin that have fired.
    pub timers: Counter,
    /// What it sent to its error output.
    pub dead_letters: Flow,
    /// What it has cost.
    pub time: WallTime,
    /// The part of that which went to moving its state to and from the disk.
    pub time_in_store: Stopwatch,
    /// If it has a pool, the elements that are running there.
    pub in_flight: Running,
    /// If it is a side input, the bytes that its consumer has read from it.
    pub bytes_read: Counter,
    /// Those of them that were not looked up by key.
    pub bytes_scanned: Counter,
    /// If it is a side input, the time that this took.
    pub time_reading: Stopwatch,
}

impl StepMetrics {
    /// The metrics of a step with this many tagged outputs.
    pub fn new(tags: usize) -> Self {
        Self { outputs: (0..=tags).map(|_| Flow::default()).collect(), ..Self::default() }
    }
}
