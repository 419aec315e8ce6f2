//! A plugin's timers.
//!
//! A [`Timer`] is in its cell, and has an empty entry in the queue that fires it: at its time, its key's hash and its
//! slot's number, under its key and its window's end. One in processing time is also in the event queue, so that it
//! fires before its window expires.

use std::collections::HashSet;

use anyhow::{Context, Result};
use dofn_model::time::{Clock, END_OF_TIME, START_OF_TIME};
use dofn_model::{Bundle, Element, TraceContext};
use dofn_sandbox::{Access, Kind, Need};

use super::journal::Store;
use super::state::{Cell, State};
use crate::callbacks::{Cause, Timer};
use crate::ids;
use crate::keyed::{Position, Times};

const MAX_FIRED: usize = 2_048;
/// How many rows ahead to look for one whose key has a timer due.
const LOOKAHEAD: usize = 512;

pub(super) struct Timers {
    clock: Clock,
    /// Each with its number in the tables.
    declared: Vec<(u8, Need)>,
    has_moving_watermark: bool,
    /// For each row of the runner's input, if those are timers.
    causes: Vec<Cause>,
    /// As far as the rows' own watermarks count.
    pub reach: i64,
    /// The row before which timers have to be looked at again.
    pub stop: usize,
}

impl Timers {
    pub(super) fn new(declared: Vec<(u8, Need)>, has_moving_watermark: bool, clock: Clock) -> Self {
        Self { declared, clock, has_moving_watermark, causes: Vec::new(), reach: START_OF_TIME, stop: 0 }
    }

    /// The watermark that has been reached before a row.
    pub(super) fn watermark_at(&self, rows: &Bundle, row: usize) -> i64 {
        rows.watermark(row).min(self.reach)
    }

    /// Called when the callbacks for what [`State::take_due`] gave have run.
    pub(super) fn end_callbacks(&mut self) {
        self.causes.clear();
    }
}

/// Timers that are due, as the elements for their callbacks.
#[derive(Default)]
pub(super) struct Due {
    pub timers: Bundle,
    /// Those that have been set again too often, and fail.
    pub runaways: Bundle,
}

impl State {
    fn queue(&mut self, row: usize, cell: Cell<'_>, kind: Kind, time: i64, is_set: bool) -> Result<()> {
        let key = [cell.key, &cell.end.to_be_bytes()].concat();
        let expiry = (cell.end != END_OF_TIME).then(|| (Store::EventQueue, self.windowing.expiry(cell.end) - 1));
        let entries = match kind {
            Kind::EventTimer => [Some((Store::EventQueue, time)), None],
            _ => [Some((Store::ClockQueue, time)), expiry],
        };
        entries.into_iter().flatten().try_for_each(|(queue, time)| {
            self.journal.put(row, queue, Position::of(time, cell.hash, cell.number.into()), &key, is_set.then_some(&[]))
        })
    }

    fn timer(&mut self, cell: Cell<'_>) -> Result<Option<Timer>> {
        Ok(self.journal.table(Store::Cells).get(cell.position(), cell.key)?.map(postcard::from_bytes).transpose()?)
    }

    pub(super) fn cancel_timer(&mut self, row: usize, cell: Cell<'_>, kind: Kind) -> Result<Option<Timer>> {
        let Some(timer) = self.timer(cell)? else { return Ok(None) };
        self.queue(row, cell, kind, timer.time, false)?;
        self.journal.put(row, Store::Cells, cell.position(), cell.key, None)?;
        Ok(Some(timer))
    }

    pub(super) fn set_timer(
        &mut self,
        rows: &Bundle,
        access: Access,
        time: i64,
        span: Option<&TraceContext>,
    ) -> Result<usize> {
        let (Access { row, kind, .. }, cell) = (access, self.accessed(rows, access));
        let cause = self.timers.causes.get(row).copied();
        let last = self.windowing.expiry(cell.end) - 1;
        let Some(timer @ Timer { time, .. }) =
            Timer::new((rows, access), (time, span), cause, last, &self.timers.clock)
        else {
            return Ok(rows.len());
        };
        if let Some(old) = self.timer(cell)? {
            self.queue(row, cell, kind, old.time, false)?;
        }
        self.queue(row, cell, kind, time, true)?;
        self.journal.put(row, Store::Cells, cell.position(), cell.key, Some(&postcard::to_stdvec(&timer)?))?;
        if cause.is_some() {
            return Ok(rows.len());
        }
        let later =
            (row + 1..self.timers.stop).rev().take_while(|&later| self.timers.watermark_at(rows, later) >= time);
        let is_same = |&later: &usize| rows.keys.get(later) == Some(cell.key) && rows.window(later) == rows.window(row);
        let first = (kind == Kind::EventTimer).then(|| later.filter(is_same).last()).flatten();
        self.timers.stop = first.unwrap_or(self.timers.stop);
        Ok(self.timers.stop.max(row + 1))
    }

    /// The first row from `first` on whose key has a timer due before it, or else as far as it has looked.
    pub(super) fn next_stop(&mut self, rows: &Bundle, first: usize) -> Result<usize> {
        let last_watermark = self.timers.watermark_at(rows, rows.len() - 1);
        if self.timers.declared.is_empty() || last_watermark == START_OF_TIME {
            return Ok(rows.len());
        }
        let end = rows.len().min(first + LOOKAHEAD);
        let Some(earliest) = Position::first_time(self.journal.table(Store::EventQueue))? else { return Ok(end) };
        for row in first..end {
            if self.timers.watermark_at(rows, row) >= earliest && self.has_timer_due(rows, row)? {
                return Ok(row);
            }
        }
        Ok(end)
    }

    /// Whether a row's key has a timer that must fire before it.
    pub(super) fn has_timer_due(&mut self, rows: &Bundle, row: usize) -> Result<bool> {
        let watermark = self.timers.watermark_at(rows, row);
        for at in 0..self.timers.declared.len() {
            let (number, Need { kind, .. }) = self.timers.declared[at];
            let cell = self.cell(rows, row, number);
            if kind == Kind::EventTimer && self.timer(cell)?.is_some_and(|timer| timer.time <= watermark) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Removes the first timers of a queue up to a time. It stops at a key's second, which the first may yet change.
    pub(super) fn take_due(&mut self, queue: Store, through: i64, times: Times) -> Result<Option<Due>> {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        self.journal.table(queue).scan(Position::through(through), |entry| {
            let position = Position::split(entry.position);
            let is_taken =
                entries.len() < MAX_FIRED && seen.insert((position.hash, entry.key.last_chunk::<8>().copied()));
            entries.extend(is_taken.then(|| (position, entry.key.to_vec())));
            is_taken
        })?;
        if entries.is_empty() {
            return Ok(None);
        }
        let mut due = Due::default();
        for (Position { hash, minor, .. }, key) in entries {
            let (key, end) = key.split_last_chunk().context("a stored timer has no window")?;
            let cell = Cell { key, hash, end: i64::from_be_bytes(*end), number: minor as u8 };
            self.fire(cell, queue == Store::EventQueue || through == END_OF_TIME, through, times, &mut due)?;
        }
        self.journal.commit()?;
        Ok(Some(due))
    }

    fn fire(&mut self, cell: Cell<'_>, is_ending: bool, through: i64, times: Times, due: &mut Due) -> Result<()> {
        let at = self.timers.declared.iter().position(|(number, _)| *number == cell.number);
        let at = at.context("a stored timer is not the plugin's")?;
        let kind = self.timers.declared[at].1.kind;
        let timer = self.cancel_timer(0, cell, kind)?.context("a stored timer is in a queue but not in its cell")?;
        let (cause, timestamp, watermark) = if kind == Kind::EventTimer {
            let latest =
                times.latest.max(times.watermark).max(if through == END_OF_TIME { START_OF_TIME } else { through });
            let watermark = self.timers.has_moving_watermark.then_some(timer.time.max(timer.watermark));
            (timer.in_event_time(latest), Some(timer.time), watermark)
        } else {
            (timer.in_processing_time(is_ending), timer.timestamp.map(|time| time.max(times.watermark)), None)
        };
        let name = self.timers.declared[at].1.name.as_bytes();
        let element = Element {
            value: Some(name),
            key: Some(cell.key),
            timestamp,
            window: self.windowing.function.ending_at(cell.end),
            context: timer.context.as_ref(),
            watermark,
            id: if timer.id == 0 { 0 } else { ids::mix(timer.id, name) },
            ..Element::default()
        };
        if cause.is_runaway() {
            due.runaways.push(element);
        } else {
            due.timers.push(element);
            self.timers.causes.push(cause);
        }
        Ok(())
    }
}
