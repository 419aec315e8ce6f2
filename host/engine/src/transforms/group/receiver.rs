//! One partition of a grouping.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use dofn_model::time::END_OF_TIME;
use dofn_model::{Bundle, Element, Timing, WindowFn};
use dofn_sandbox::Entry;
use dofn_state::{Entries, Table, WARM};

use super::Spec;
use super::aligned::Aligned;
use super::chunks::Chunks;
use super::combiner::Caller;
use super::panes::{Panes, Scope};
use super::parts::Part;
use super::record::{Addition, Record};
use super::results::Results;
use super::sessions::Sessions;
use crate::keyed::{Partition, Position, Receiver, Times, bag};
use crate::run::{Halt, Outlet, Payload};
use crate::transforms::Start;

const MAIN: usize = 0;
const LATE: usize = 1;
/// About the most bytes of late elements to emit at once.
const LATE_BYTES: usize = 1 << 20;

/// The records of all keys and windows.
pub(super) trait Windows {
    /// Adds to a window that has not expired, given the watermark that has been reached and the element's own.
    fn add(&mut self, scope: Scope<'_>, addition: Addition<'_>, watermarks: [i64; 2], panes: &mut Panes) -> Result<()>;

    /// Adds to this many windows from the scope's on, none of which can fire before the watermark passes the first.
    fn add_to_slice(&mut self, _: Scope<'_>, _count: u32, _: Addition<'_>, _: &mut Panes) -> Result<()> {
        anyhow::bail!("only sliding windows have slices")
    }

    /// Whether `add` fires what is due for its key by itself. If not, it must come after `advance`.
    fn catches_up_by_key(&self) -> bool;

    /// Fires some of what is due, and says whether there may be more.
    fn advance(&mut self, watermark: i64, panes: &mut Panes) -> Result<bool>;

    /// Fires the record that had this end when its deadline was set, if that still stands.
    fn check_deadlines(&mut self, key: &[u8], hash: u32, end: i64, panes: &mut Panes) -> Result<()>;

    /// Starts fetching from memory what these parts will be added to.
    fn warm(&mut self, _parts: &[Part]) {}

    fn tables(&mut self) -> &mut [Table];

    fn has_records(&self) -> bool;

    fn crowded(&mut self) -> &mut Vec<Crowded>;
}

/// A record whose accumulators a plugin should merge.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Crowded {
    pub table: usize,
    pub position: u128,
    pub key: Vec<u8>,
}

pub(super) async fn start(spec: Arc<Spec>, start: &Start<'_>, partition: &Partition<'_>) -> Result<Box<dyn Receiver>> {
    let (combiner, times, reached) = (Caller::start(&spec, start).await?, partition.times, partition.times.watermark);
    let (chunks, clock) = (Chunks::new(partition.table("chunks")?), partition.table("clock")?);
    let panes = Panes { results: Results::new(&spec, start), spec, chunks, clock, now: 0 };
    Ok(match panes.spec.windowing.function {
        WindowFn::Sessions { .. } => {
            Box::new(Grouper { windows: Sessions::open(partition)?, panes, combiner, times, reached, wake: None })
        }
        _ => Box::new(Grouper { windows: Aligned::open(partition)?, panes, combiner, times, reached, wake: None }),
    })
}

struct Grouper<W> {
    windows: W,
    panes: Panes,
    combiner: Option<Caller>,
    times: Times,
    /// The watermark by the elements so far, which may be ahead of what has fired.
    reached: i64,
    wake: Option<i64>,
}

impl<W: Windows> Grouper<W> {
    async fn emit(&mut self, output: usize, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let Panes { spec, chunks, results, .. } = &mut self.panes;
        results.emit(output, (spec, chunks), &mut self.combiner, out).await
    }

    #[inline]
    fn needs_settling(&mut self) -> bool {
        self.panes.results.is_full() || !self.windows.crowded().is_empty()
    }

    /// Does what the records could not do by themselves, because it has to wait.
    async fn settle(&mut self, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let mut crowded = std::mem::take(self.windows.crowded());
        if let Some(combiner) = self.combiner.as_mut().filter(|_| !crowded.is_empty()) {
            crowded.sort_unstable();
            crowded.dedup();
            let (mut record, mut lists) = (Record::default(), Bundle::default());
            for Crowded { table, position, key } in &crowded {
                record.read(self.windows.tables()[*table].get(*position, key)?.unwrap_or_default())?;
                lists.values.push(Some(&record.items));
            }
            let answers = combiner.call(Entry::Merge, lists, out).await?;
            for (row, Crowded { table, position, key }) in crowded.iter().enumerate() {
                // A list that fails to merge stays as it is, and fails its result if it still does then.
                record.change(&mut self.windows.tables()[*table], (*position, key), |record, existed| {
                    if let Some(merged) = answers.of(row) {
                        record.items.clear();
                        bag::frame(&mut record.items, Some(merged));
                    }
                    record.head.extra().merged_bytes = record.items.len() as u64;
                    Ok(existed)
                })?;
            }
        }
        if self.panes.results.is_full() { self.emit(MAIN, out).await } else { Ok(()) }
    }

    /// Fires about one bundle of what the watermark has made due, and says whether there may be more.
    async fn fire_due(&mut self, out: &mut Outlet<'_>) -> Result<bool, Halt> {
        while self.windows.advance(self.reached, &mut self.panes)? {
            let is_full = self.panes.results.is_full();
            self.settle(out).await?;
            if is_full {
                return Ok(true);
            }
        }
        self.times.watermark = self.reached;
        Ok(false)
    }

    fn fire_deadlines(&mut self) -> Result<bool> {
        let mut due = Entries::default();
        let through = if self.reached == END_OF_TIME { END_OF_TIME } else { self.panes.now };
        self.panes.clock.take(Position::through(through), &mut due)?;
        for entry in due.iter() {
            let (key, end) = entry.key.split_last_chunk().context("a stored deadline has no window")?;
            let hash = Position::split(entry.position).hash;
            self.windows.check_deadlines(key, hash, i64::from_be_bytes(*end), &mut self.panes)?;
        }
        Ok(!due.is_empty())
    }

    /// Emits as late what has missed its window and whose elements were not kept, since they were on time when sent.
    async fn fire_late(&mut self, scope: Scope<'_>, addition: Addition<'_>, out: &mut Outlet<'_>) -> Result<(), Halt> {
        self.emit(MAIN, out).await?;
        let mut record = Record::default();
        self.panes.absorb(&mut record, scope.hash, addition)?;
        self.panes.fire(&mut record, scope, (Timing::Late, true), None, true)?;
        self.emit(LATE, out).await
    }
}

#[async_trait(?Send)]
impl<W: Windows> Receiver for Grouper<W> {
    async fn receive(&mut self, payload: Payload, reach: i64, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let (Payload::Parts(parts), spec) = (payload, self.panes.spec.clone()) else { return Ok(()) };
        let (windowing, mut late) = (spec.windowing, parts.originals.sibling());
        self.panes.now = out.now();
        out.step().probe.see_keys(&parts.parts, |part| part.hash);
        for (row, &Part { hash, windows, watermark: own, elements }) in parts.parts.iter().enumerate() {
            if row % WARM == 0 {
                self.windows.warm(&parts.parts[row..parts.parts.len().min(row + WARM)]);
            }
            if elements == 0 {
                continue;
            }
            self.reached = self.reached.max(own.min(reach));
            let (first, addition) = (windows.0, parts.addition(row, spec.aggregates.len()));
            while first.end <= self.reached && self.times.watermark < self.reached && !self.windows.catches_up_by_key()
            {
                self.fire_due(out).await?;
            }
            let scope = Scope { key: parts.keys.get(row).unwrap_or_default(), hash, window: first };
            let judged_by = own.max(self.reached);
            if windows.1 > 1 && first.end > judged_by && spec.combines_early() {
                self.windows.add_to_slice(scope, windows.1, addition, &mut self.panes)?;
            } else {
                for window in windowing.function.windows(windows) {
                    if windowing.expiry(window.end) > judged_by {
                        self.windows.add(Scope { window, ..scope }, addition, [self.reached, own], &mut self.panes)?;
                    } else if let Some(&original) = parts.original_rows.get(row) {
                        late.push(Element { window, ..parts.originals.get(original) });
                    } else {
                        self.fire_late(Scope { window, ..scope }, addition, out).await?;
                    }
                    if late.bytes() >= LATE_BYTES {
                        out.emit(LATE, &std::mem::replace(&mut late, parts.originals.sibling())).await?;
                    }
                    if self.needs_settling() {
                        self.settle(out).await?;
                    }
                }
            }
            if self.needs_settling() {
                self.settle(out).await?;
            }
        }
        out.emit(LATE, &late).await
    }

    async fn advance(&mut self, watermark: i64, now: i64, out: &mut Outlet<'_>) -> Result<bool, Halt> {
        (self.reached, self.panes.now) = (self.reached.max(watermark), now);
        let has_more = self.fire_due(out).await? || self.fire_deadlines()?;
        self.emit(MAIN, out).await?;
        self.wake = Position::first_time(&mut self.panes.clock)?;
        Ok(has_more)
    }

    fn times(&self) -> Times {
        self.times
    }

    fn wake(&self) -> Option<i64> {
        self.wake
    }

    fn has_unfired(&self) -> bool {
        self.windows.has_records()
    }

    fn each_table(&mut self, action: &mut dyn FnMut(&mut Table) -> Result<()>) -> Result<()> {
        self.windows.tables().iter_mut().chain([&mut self.panes.clock]).try_for_each(&mut *action)?;
        action(&mut self.panes.chunks.table())
    }
}
