//! A source's watermark. Units are decoded side by side, and then take turns here in the order in which they were read.

use std::sync::{Arc, Mutex, PoisonError};

use dofn_model::Bundle;
use dofn_model::time::{END_OF_TIME, RANGE};
use tokio::sync::oneshot;

use super::frontier::{Frontier, Progress};

pub(crate) struct SourceClock {
    /// None if event times do not move the watermark.
    max_disorder: Option<i64>,
    /// Whether any step needs each element's watermark.
    stamps: bool,
    /// The source's own partitions, and then the splits that it has opened.
    partitions: Frontier,
    first_split: usize,
}

impl SourceClock {
    /// `watermarks` has one for each partition and split.
    pub(super) fn new(max_disorder: Option<i64>, stamps: bool, watermarks: &[i64], first_split: usize) -> Self {
        let mut partitions = Frontier::new(watermarks.len());
        watermarks.iter().enumerate().for_each(|(partition, &at)| partitions.set(partition, Progress::at(at)));
        Self { max_disorder, stamps, partitions, first_split }
    }

    pub(super) fn progress(&self) -> Progress {
        self.partitions.get()
    }

    pub(crate) fn watermark(&self) -> i64 {
        self.progress().watermark
    }

    pub(super) fn watermarks(&self) -> Vec<i64> {
        self.partitions.inputs().iter().map(|partition| partition.watermark).collect()
    }

    /// Gives each element the watermark from just before it, so that no result depends on where a unit begins.
    pub(super) fn stamp(&mut self, partition: usize, bundle: &mut Bundle) {
        self.partitions.make_room(partition);
        let mut own = self.partitions.inputs()[partition].watermark;
        if let Some(disorder) = self.max_disorder.filter(|_| !self.stamps) {
            own = bundle.timestamps.iter().max().map_or(own, |latest| own.max(latest.saturating_sub(disorder)));
        } else if let Some(disorder) = self.max_disorder {
            let (floor, reach) = (self.progress().watermark, self.partitions.reach_of(partition));
            let stamp = |row: usize| {
                let before = own.min(reach).max(floor);
                own = bundle.timestamp(row).map_or(own, |time| own.max(time - disorder));
                before
            };
            bundle.watermarks = (0..bundle.len()).map(stamp).collect();
        }
        self.partitions.set(partition, Progress::at(own));
    }

    pub(super) fn set(&mut self, partition: usize, progress: Progress) {
        self.partitions.make_room(partition);
        self.partitions.set(partition, progress);
    }

    /// Its splits end with it.
    pub(super) fn end(&mut self, partition: usize) {
        for input in (self.first_split..self.partitions.inputs().len()).chain([partition]) {
            self.partitions.set(input, Progress::at(END_OF_TIME));
        }
    }

    pub(crate) fn of_split(&self, split: usize) -> Option<i64> {
        Some(self.partitions.inputs().get(self.first_split + split)?.watermark).filter(|at| RANGE.contains(at))
    }
}

/// Hands out turns at a clock.
pub(super) struct Turns {
    clock: Arc<Mutex<SourceClock>>,
    latest: Option<oneshot::Receiver<()>>,
}

/// A unit's turn, which passes when it is used or dropped.
pub(super) struct Turn {
    clock: Arc<Mutex<SourceClock>>,
    previous: Option<oneshot::Receiver<()>>,
    _passes: oneshot::Sender<()>,
}

impl Turns {
    pub(super) fn new(clock: Arc<Mutex<SourceClock>>) -> Self {
        Self { clock, latest: None }
    }

    pub(super) fn next(&mut self) -> Turn {
        let (passes, passed) = oneshot::channel();
        Turn { clock: self.clock.clone(), previous: self.latest.replace(passed), _passes: passes }
    }
}

impl Turn {
    pub(super) async fn take<T>(mut self, change: impl FnOnce(&mut SourceClock) -> T) -> T {
        if let Some(previous) = self.previous.take() {
            let _ = previous.await;
        }
        change(&mut self.clock.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
