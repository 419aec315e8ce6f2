//! A queue of work for a stage. All workers share one, except that a keyed stage has one for each partition.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use dofn_sandbox::{Finished, Lineup, Switch};
use futures::FutureExt;
use tokio::sync::{Mutex, OwnedRwLockReadGuard, RwLock, mpsc};

use super::control::{Control, Halt, Unit};
use super::feed::Describe;
use super::frontier::Progress;
use super::lanes::{Arrival, Lane, Merge, Place, UnitEnd};
use super::pace::Pace;
use super::relay::Relay;
use super::source_clock::{Turn, Turns};
use crate::monitor::Activity;
use crate::{Decoded, JobError};

/// The most pieces that a partition takes as one unit.
const MAX_ARRIVALS: usize = 16;

/// What a source's inlet is sent.
pub(super) enum Reading {
    Records(Records),
    /// A source could not go on. This takes its turn, so that what came before is still processed.
    Unreadable(JobError),
    /// Of a partition or a split.
    Moved {
        partition: usize,
        progress: Progress,
    },
    Ended {
        partition: usize,
    },
    Barrier,
}

/// Records that a source has read, and how to decode them.
pub(super) struct Records {
    /// Or split.
    pub partition: usize,
    /// How many records of the partition came before.
    pub first: u64,
    /// How many of these the checkpoint has already.
    pub skipped: usize,
    pub weight: usize,
    pub decode: Box<dyn FnOnce() -> Decoded + Send>,
    pub describe: Option<Describe>,
    pub sent: Instant,
}

pub(super) enum Work {
    /// Records need no turn at the clock if they cannot change it.
    Read(Reading, Option<Turn>),
    /// There are no arrivals when only time has passed.
    Arrived(Vec<Arrival>, UnitEnd),
    Relayed(Vec<Finished>, UnitEnd),
}

impl Work {
    /// When its oldest element or watermark came to the stage.
    fn sent(&self) -> Option<Instant> {
        match self {
            Self::Read(Reading::Records(records), _) => Some(records.sent),
            Self::Read(..) => None,
            Self::Arrived(arrivals, _) => arrivals.first().map(|it| it.sent),
            Self::Relayed(finished, _) => finished.iter().map(|it| Instant::now() - it.elapsed).min(),
        }
    }
}

/// Where an inlet's work comes from.
pub(super) enum Intake {
    Source { queue: mpsc::Receiver<Reading>, turns: Turns, records_move_clock: bool },
    Shuffle(Merge),
    Partition(Merge),
    Relay(Box<Relay>),
}

pub(super) struct Inlet {
    line: Mutex<Line>,
    /// Each unit in progress holds a share, so that a barrier or the end of the input can wait for them.
    in_progress: Arc<RwLock<()>>,
    pub pace: Arc<Pace>,
    watermark: Arc<AtomicI64>,
}

struct Line {
    intake: Intake,
    next: Unit,
    lanes: Vec<Lane>,
    /// Of the stage's steps that have plugins, in the order of the plan.
    switches: Vec<(usize, Arc<Switch>)>,
}

/// The versions that a unit runs on, by their steps' positions. Units get them in turn, so that a swap is one cut in the
/// stage's output however the workers race.
pub(super) type Lineups = Vec<(usize, Arc<Lineup>)>;

/// A unit of work, and its place in each lane out of the stage.
pub(super) struct Taken {
    pub work: Work,
    pub unit: Unit,
    pub places: Vec<Place>,
    pub lineups: Lineups,
    pub in_progress: OwnedRwLockReadGuard<()>,
}

impl Intake {
    async fn next(&mut self, patience: Option<i64>, control: &Control) -> Option<Work> {
        match self {
            Self::Source { queue, turns, records_move_clock } => {
                let reading = queue.recv().await?;
                let needs_turn = *records_move_clock || !matches!(reading, Reading::Records(_));
                Some(Work::Read(reading, needs_turn.then(|| turns.next())))
            }
            Self::Shuffle(merge) => merge.next().await.map(|arrival| {
                let end = arrival.end;
                Work::Arrived(vec![arrival], end)
            }),
            Self::Partition(merge) => gather(merge, patience).await,
            Self::Relay(relay) => relay.next(control).await,
        }
    }
}

/// Waits for a piece, or for `patience`, and takes with it those that are ready.
async fn gather(merge: &mut Merge, patience: Option<i64>) -> Option<Work> {
    let mut next = match patience {
        None => Some(merge.next().await),
        Some(..=0) => merge.next().now_or_never(),
        Some(micros) => tokio::time::timeout(Duration::from_micros(micros as u64), merge.next()).await.ok(),
    };
    let (mut arrivals, mut end) = (Vec::new(), UnitEnd { progress: merge.progress(), barrier: false });
    while let Some(arrival) = next {
        let Some(arrival) = arrival else { return (!arrivals.is_empty()).then_some(Work::Arrived(arrivals, end)) };
        end = arrival.end;
        arrivals.push(arrival);
        next = (!end.barrier && arrivals.len() < MAX_ARRIVALS).then(|| merge.next().now_or_never()).flatten();
    }
    Some(Work::Arrived(arrivals, end))
}

impl Inlet {
    /// `number` is unique in the job. `watermark` shows others how far its units have come.
    pub(super) fn new(
        number: usize,
        intake: Intake,
        lanes: Vec<Lane>,
        switches: Vec<(usize, Arc<Switch>)>,
        pace: Arc<Pace>,
        watermark: Arc<AtomicI64>,
    ) -> Self {
        let line = Line { intake, next: Unit { inlet: number, sequence: 0 }, lanes, switches };
        Self { line: line.into(), in_progress: Arc::default(), pace, watermark }
    }

    /// None when the input has ended. A partition gets a unit within `patience` microseconds, even if nothing comes.
    pub(super) async fn take(
        &self,
        patience: Option<i64>,
        control: &Control,
        activity: &Activity,
    ) -> Result<Option<Taken>, Halt> {
        let mut line = self.line.lock().await;
        let Some(work) = line.intake.next(patience, control).await else { return Ok(None) };
        activity.hold_too(work.sent().unwrap_or_else(Instant::now), self.watermark.load(Ordering::Relaxed));
        let waits_for_others = match &work {
            Work::Read(reading, _) => matches!(reading, Reading::Barrier | Reading::Ended { .. }),
            Work::Arrived(_, end) | Work::Relayed(_, end) => end.flushes(),
        };
        if waits_for_others {
            drop(self.in_progress.write().await);
        }
        let unit = line.next;
        line.next.sequence += 1;
        let mut places = Vec::with_capacity(line.lanes.len());
        for lane in &line.lanes {
            places.push(lane.reserve().await?);
        }
        let lineups = line.switches.iter().filter_map(|(step, switch)| Some((*step, switch.lineup().ok()?))).collect();
        Ok(Some(Taken { work, unit, places, lineups, in_progress: self.in_progress.clone().read_owned().await }))
    }

    pub(super) fn show_watermark(&self, watermark: i64) {
        self.watermark.fetch_max(watermark, Ordering::Relaxed);
    }
}
