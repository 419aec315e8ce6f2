//! A plugin's values, bags and maps.
//!
//! A cell's position is its window's end, its key's hash and, in the top 8 bits of the rest, its slot's number.

use std::ops::Range;

use anyhow::{Context, Result};
use dofn_model::time::{Clock, END_OF_TIME};
use dofn_model::{Bundle, BytesColumn, Windowing};
use dofn_sandbox::{Access, Kind, Need, Page};
use dofn_state::WARM;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::journal::{Journal, Store};
use super::timers::Timers;
use crate::keyed::{Partition, Position, bag, hash_key, slot_of, spread};

/// The largest value that is loaded with a whole bundle's, and about the most of them all.
const MAX_LOADED_VALUE: usize = 4 << 10;
const MAX_LOADED_BYTES: usize = 256 << 10;
const NOT_LOADED: u32 = u32::MAX;

pub(super) struct State {
    pub journal: Journal,
    pub windowing: Windowing,
    pub timers: Timers,
    scratch: Vec<u8>,
    warmed: Range<usize>,
}

/// One state or timer of one key and window.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Cell<'a> {
    pub hash: u32,
    pub end: i64,
    pub number: u8,
    pub key: &'a [u8],
}

impl<'a> Cell<'a> {
    #[inline]
    fn of(rows: &'a Bundle, row: usize, is_global: bool, number: u8) -> Self {
        let key = rows.keys.get(row).unwrap_or_default();
        Self { key, hash: hash_key(key), end: if is_global { END_OF_TIME } else { rows.window(row).end }, number }
    }

    #[inline]
    pub(super) fn position(&self) -> u128 {
        Position::of(self.end, self.hash, u32::from(self.number) << 24)
    }
}

impl State {
    pub(super) fn open(
        partition: &Partition<'_>,
        needs: &[Need],
        windowing: Windowing,
        moves: bool,
        clock: Clock,
    ) -> Result<Self> {
        let numbered = |need: &Need| {
            let number = partition.slots.iter().position(|slot| *slot == slot_of(need));
            Ok((number.context("a timer has no number")? as u8, need.clone()))
        };
        let declared = needs.iter().filter(|need| need.kind.is_timer()).map(numbered).collect::<Result<_>>()?;
        let timers = Timers::new(declared, moves, clock);
        Ok(Self { journal: Journal::open(partition)?, windowing, timers, scratch: Vec::new(), warmed: 0..0 })
    }

    #[inline]
    pub(super) fn cell<'a>(&self, rows: &'a Bundle, row: usize, number: u8) -> Cell<'a> {
        Cell::of(rows, row, self.windowing.is_global(), number)
    }

    #[inline]
    pub(super) fn accessed<'a>(&self, rows: &'a Bundle, access: Access) -> Cell<'a> {
        self.cell(rows, access.row, access.slot as u8)
    }

    /// Starts fetching from memory the state of the rows that come next.
    #[inline]
    fn warm(&mut self, rows: &Bundle, Access { row, slot, .. }: Access) {
        if !self.warmed.contains(&row) {
            self.warmed = row..rows.len().min(row + WARM);
            let (is_global, number) = (self.windowing.is_global(), slot as u8);
            let positions = self.warmed.clone().map(|row| Cell::of(rows, row, is_global, number).position());
            self.journal.table(Store::Cells).warm(positions);
        }
    }

    /// The position and the key of a value, or of a map's entry.
    #[inline]
    fn entry<'a>(cell: Cell<'a>, key: Option<&[u8]>, scratch: &'a mut Vec<u8>) -> (u128, &'a [u8]) {
        match key {
            Some(key) => (bag::map_entry(cell.position(), cell.key, key, scratch), scratch),
            None => (cell.position(), cell.key),
        }
    }

    #[inline]
    pub(super) fn get(&mut self, rows: &Bundle, access: Access, key: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        self.warm(rows, access);
        let (position, key) = Self::entry(self.accessed(rows, access), key, &mut self.scratch);
        Ok(self.journal.table(Store::Cells).get(position, key)?.map(<[u8]>::to_vec))
    }

    /// The values of the `wanted` rows, each once, and for each row the position of its own.
    pub(super) fn load(&mut self, rows: &Bundle, number: u8, wanted: &[usize]) -> Result<(Vec<u32>, BytesColumn)> {
        let count = wanted.len();
        let (mut seen, mut cells) = (HashTable::<u32>::with_capacity(count), Vec::<Cell>::with_capacity(count));
        let mut position_of = |&row: &usize| {
            let cell = self.cell(rows, row, number);
            let is_own = |&at: &u32| cells[at as usize] == cell;
            let rehash = |&at: &u32| spread(cells[at as usize].hash, cells[at as usize].end);
            match seen.entry(spread(cell.hash, cell.end), is_own, rehash) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(vacant) => {
                    cells.push(cell);
                    *vacant.insert(cells.len() as u32 - 1).get()
                }
            }
        };
        let mut positions: Vec<u32> = wanted.iter().map(&mut position_of).collect();

        let (table, mut values) = (self.journal.table(Store::Cells), BytesColumn::with_capacity(cells.len(), 0));
        let mut is_loaded = Vec::with_capacity(cells.len());
        for cells in cells.chunks(WARM) {
            table.warm(cells.iter().map(Cell::position));
            for cell in cells {
                let has_room = values.bytes() < MAX_LOADED_BYTES;
                let value = if has_room { table.get(cell.position(), cell.key)? } else { None };
                let fits = has_room && value.is_none_or(|value| value.len() <= MAX_LOADED_VALUE);
                values.push(value.filter(|_| fits));
                is_loaded.push(fits);
            }
        }
        positions.iter_mut().filter(|at| !is_loaded[**at as usize]).for_each(|at| *at = NOT_LOADED);
        Ok((positions, values))
    }

    pub(super) fn store(&mut self, rows: &Bundle, number: u8, changed: &[usize], values: &BytesColumn) -> Result<()> {
        let cells: Vec<_> = changed.iter().map(|&row| (row, self.cell(rows, row, number))).collect();
        let mut values = values.iter();
        for cells in cells.chunks(WARM) {
            self.journal.table(Store::Cells).warm(cells.iter().map(|(_, cell)| cell.position()));
            for ((row, cell), value) in cells.iter().zip(&mut values) {
                self.journal.put(*row, Store::Cells, cell.position(), cell.key, value)?;
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn put(
        &mut self,
        rows: &Bundle,
        access: Access,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<()> {
        let (position, key) = Self::entry(self.accessed(rows, access), key, &mut self.scratch);
        self.journal.put(access.row, Store::Cells, position, key, value)
    }

    pub(super) fn append(&mut self, rows: &Bundle, access: Access, value: &[u8]) -> Result<()> {
        let cell = self.accessed(rows, access);
        self.scratch.clear();
        bag::frame(&mut self.scratch, Some(value));
        let chunk = bag::open_chunk(self.journal.table(Store::Cells), cell.position(), cell.key)?;
        let length = self.journal.append(access.row, chunk, cell.key, &self.scratch)?;
        let Some(head) = bag::next_head(cell.position(), chunk, length)? else { return Ok(()) };
        self.journal.put(access.row, Store::Cells, cell.position(), cell.key, Some(&head))
    }

    pub(super) fn read(&mut self, rows: &Bundle, access: Access, cursor: u64) -> Result<Page> {
        let cell = self.accessed(rows, access);
        let read = if access.kind == Kind::Map { bag::read_map } else { bag::read_bag };
        read(self.journal.table(Store::Cells), cell.position(), cell.key, cursor)
    }

    pub(super) fn clear(&mut self, rows: &Bundle, access: Access) -> Result<()> {
        let (cell, row) = (self.accessed(rows, access), access.row);
        match access.kind {
            Kind::Value => self.put(rows, access, None, None),
            Kind::Bag => self.journal.clear(row, bag::range(cell.position()), |key| key == cell.key),
            Kind::Map => {
                self.journal.clear(row, bag::range(cell.position()), |key| bag::map_key(key, cell.key).is_some())
            }
            kind => self.cancel_timer(row, cell, kind).map(drop),
        }
    }

    /// Drops the state of the windows that have expired. The global one never does.
    pub(super) fn expire(&mut self, watermark: i64) -> Result<()> {
        let end = if watermark == END_OF_TIME {
            watermark - 1
        } else {
            watermark.saturating_sub(self.windowing.allowed_lateness)
        };
        self.journal.table(Store::Cells).remove_range(Position::through(end))
    }
}
