//! What the job's threads leave for the monitor to read. They write once for a unit or a bundle.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use dofn_model::time::NO_TIMESTAMP;
use dofn_telemetry::Stopwatch;
use tokio::sync::mpsc;

use super::keys::Keys;
use super::lock;
use super::recent::Recent;

/// Of one step.
pub(crate) struct Probe {
    /// Of the stage that it starts, and of its own threads.
    activities: Mutex<Vec<Arc<Activity>>>,
    /// Whether each queue into it is nearly full.
    queues: Mutex<Vec<Box<dyn Fn() -> bool + Send>>>,
    /// In nanoseconds, of the stage that it starts: on elements, and on what the watermark made due.
    longest: [AtomicU64; 2],
    /// The latest event time of its input.
    pub latest: AtomicI64,
    pub has_failed: AtomicBool,
    pub keys: Mutex<Option<Box<Keys>>>,
    pub recent: Mutex<Recent>,
}

impl Default for Probe {
    fn default() -> Self {
        let (activities, queues, longest, has_failed, keys, recent) = Default::default();
        Self { activities, queues, longest, latest: NO_TIMESTAMP.into(), has_failed, keys, recent }
    }
}

impl Probe {
    pub(crate) fn add_activity(&self, runner: Runner) -> Arc<Activity> {
        let activity = Arc::new(Activity { runner, busy: Stopwatch::default(), doing: Mutex::default() });
        lock(&self.activities).push(activity.clone());
        activity
    }

    pub(super) fn activities(&self) -> Vec<Arc<Activity>> {
        lock(&self.activities).clone()
    }

    /// It does not keep the queue open.
    pub(crate) fn watch_queue<T: Send + 'static>(&self, queue: &mpsc::Sender<T>) {
        let queue = queue.downgrade();
        let is_full = move || queue.upgrade().is_some_and(|queue| 4 * queue.capacity() <= queue.max_capacity());
        lock(&self.queues).push(Box::new(is_full));
    }

    pub(super) fn is_backed_up(&self) -> bool {
        lock(&self.queues).iter().any(|is_full| is_full())
    }

    pub(crate) fn time_operations(&self, times: [Duration; 2]) {
        for (longest, time) in self.longest.iter().zip(times) {
            longest.fetch_max(time.as_nanos() as u64, Ordering::Relaxed);
        }
    }

    /// In seconds, since the last call.
    pub(super) fn take_longest(&self) -> [f64; 2] {
        self.longest.each_ref().map(|longest| longest.swap(0, Ordering::Relaxed) as f64 / 1e9)
    }

    /// Notes the hashes of the keys in a bundle.
    pub(crate) fn see_keys<T>(&self, items: &[T], hash: impl Fn(&T) -> u32) {
        if !items.is_empty() {
            lock(&self.keys).get_or_insert_default().see(items, hash);
        }
    }
}

/// What an [`Activity`] is that of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Runner {
    /// A worker's task for one stage.
    Worker,
    /// A source's or a sink's own thread.
    Thread,
    /// The intake of a step that calls out, which only holds elements.
    Relay,
}

/// What one task is doing now, which the totals will show only when it is done.
pub(crate) struct Activity {
    pub runner: Runner,
    /// Its time in steps.
    pub busy: Stopwatch,
    doing: Mutex<Doing>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Doing {
    /// The step that it is running, and since when.
    pub step: Option<(usize, Instant)>,
    /// When the oldest element that it has was sent to it, and a watermark that none of them is behind.
    pub held: Option<(Instant, i64)>,
}

impl Activity {
    /// Gives the time.
    pub(crate) fn enter(&self, step: usize) -> Instant {
        lock(&self.doing).step.insert((step, Instant::now())).1
    }

    pub(crate) fn leave(&self) {
        lock(&self.doing).step = None;
    }

    pub(crate) fn hold(&self, held: Option<(Instant, i64)>) {
        lock(&self.doing).held = held;
    }

    /// As [`Activity::hold`], but what it holds already stays the oldest.
    pub(crate) fn hold_too(&self, since: Instant, watermark: i64) {
        let held = &mut lock(&self.doing).held;
        *held = Some((held.map_or(since, |(earlier, _)| earlier), watermark));
    }

    pub(super) fn doing(&self) -> Doing {
        *lock(&self.doing)
    }
}
