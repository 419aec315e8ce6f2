//! The state that a bundle has used, with its changes and how to take them back.
//!
//! A cell is one state or timer of one key and window, and at the runner a bag of items. A value or a timer is its last item.
//! A map is a log of its writes, which is written afresh when most of it is out of date.

use std::collections::HashMap;

use anyhow::Result;

use crate::coders::{Reader, Writer};

/// What an item, a cell or a change costs beyond its bytes.
const OVERHEAD: usize = 128;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub slot: usize,
    /// Its start and its end.
    pub window: (i64, i64),
    pub key: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Cell {
    pub items: Vec<Vec<u8>>,
    /// Whether the runner has no items but these. A bag can be added to without being read.
    pub is_whole: bool,
    /// How many of the items are from the runner.
    fetched: usize,
    /// Whether the runner's are to be dropped.
    is_cleared: bool,
    /// In a map, the last item for each key among the first `indexed`.
    latest: HashMap<Vec<u8>, usize>,
    indexed: usize,
}

/// A write to a map, as an item.
pub(super) fn entry(key: &[u8], value: Option<&[u8]>) -> Vec<u8> {
    let mut item = vec![value.is_some().into()];
    item.bytes(key);
    item.extend_from_slice(value.unwrap_or_default());
    item
}

fn split_entry(item: &[u8]) -> Result<(&[u8], Option<&[u8]>)> {
    let mut reader = Reader(item);
    let (has_value, key) = (reader.flag()?, reader.bytes(true)?);
    Ok((key, has_value.then_some(reader.0)))
}

impl Cell {
    fn index(&mut self) -> Result<()> {
        for (at, item) in self.items.iter().enumerate().skip(self.indexed) {
            match split_entry(item)? {
                (key, Some(_)) => self.latest.insert(key.into(), at),
                (key, None) => self.latest.remove(key),
            };
        }
        self.indexed = self.items.len();
        Ok(())
    }

    fn forget_index(&mut self) {
        (self.latest, self.indexed) = Default::default();
    }

    pub(super) fn lookup(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        self.index()?;
        self.latest.get(key).map_or(Ok(None), |&at| Ok(split_entry(&self.items[at])?.1))
    }

    /// The key and the value of a map's item, unless a later one has replaced it.
    pub(super) fn live_entry(&mut self, at: usize) -> Result<Option<[&[u8]; 2]>> {
        self.index()?;
        let (key, value) = split_entry(&self.items[at])?;
        Ok(value.filter(|_| self.latest.get(key) == Some(&at)).map(|value| [key, value]))
    }

    pub(super) fn compact_map(&mut self) -> Result<()> {
        self.index()?;
        if self.is_whole && self.is_changed() && self.items.len() > 2 * self.latest.len() {
            let mut live: Vec<usize> = self.latest.values().copied().collect();
            live.sort_unstable();
            let items = live.into_iter().map(|at| std::mem::take(&mut self.items[at])).collect();
            *self = Self { items, is_whole: true, is_cleared: true, ..Self::default() };
        }
        Ok(())
    }

    pub(super) fn is_changed(&self) -> bool {
        self.is_cleared || self.items.len() > self.fetched
    }

    /// Whether to clear the runner's bag, and what to add to it then.
    pub(super) fn changes(&self) -> (bool, Vec<u8>) {
        let mut added = Vec::new();
        self.items[self.fetched..].iter().for_each(|item| added.bytes(item));
        (self.is_cleared, added)
    }
}

struct Change {
    row: usize,
    cell: usize,
    /// None if an item was added.
    before_clearing: Option<Box<Cell>>,
}

#[derive(Default)]
struct Log {
    changes: Vec<Change>,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Cells {
    pub all: Vec<(Address, Cell)>,
    positions: HashMap<Address, usize>,
    pub transaction: usize,
    logs: HashMap<usize, Log>,
    /// At least what it holds.
    pub bytes: usize,
}

impl Cells {
    pub(super) fn position(&mut self, address: Address) -> usize {
        *self.positions.entry(address).or_insert_with_key(|address| {
            self.bytes += 2 * (OVERHEAD + address.key.len());
            self.all.push((address.clone(), Cell::default()));
            self.all.len() - 1
        })
    }

    /// Takes what the runner has for a cell that is not whole.
    pub(super) fn fill(&mut self, cell: usize, stored: &[u8]) -> Result<()> {
        let (mut reader, mut items, (_, cell)) = (Reader(stored), Vec::new(), &mut self.all[cell]);
        while !reader.is_empty() {
            items.push(reader.bytes(true)?.to_vec());
        }
        self.bytes += stored.len() + items.len() * OVERHEAD;
        (cell.is_whole, cell.fetched) = (true, items.len());
        cell.items.splice(..0, items);
        cell.forget_index();
        Ok(())
    }

    fn note(&mut self, change: Change, bytes: usize) {
        let log = self.logs.entry(self.transaction).or_default();
        log.changes.push(change);
        (log.bytes, self.bytes) = (log.bytes + bytes + size_of::<Change>(), self.bytes + bytes + OVERHEAD);
    }

    pub(super) fn append(&mut self, row: usize, cell: usize, item: Vec<u8>) {
        self.note(Change { row, cell, before_clearing: None }, item.len());
        self.all[cell].1.items.push(item);
    }

    /// Leaves a cell with one item or none.
    pub(super) fn replace(&mut self, row: usize, cell: usize, item: Option<Vec<u8>>) {
        let before = &mut self.all[cell].1;
        let is_cleared = before.is_cleared || !before.is_whole || before.fetched > 0;
        let before = std::mem::replace(before, Cell { is_whole: true, is_cleared, ..Cell::default() });
        self.note(Change { row, cell, before_clearing: Some(before.into()) }, size_of::<Cell>());
        item.into_iter().for_each(|item| self.append(row, cell, item));
    }

    pub(super) fn pending_bytes(&self) -> usize {
        self.logs.get(&self.transaction).map_or(0, |log| log.bytes)
    }

    pub(super) fn changed_rows(&self) -> Vec<usize> {
        self.logs.get(&self.transaction).iter().flat_map(|log| &log.changes).map(|change| change.row).collect()
    }

    /// Takes back the latest changes while they are `row`'s, or all of them.
    pub(super) fn undo(&mut self, row: Option<usize>) {
        let Some(log) = self.logs.get_mut(&self.transaction) else { return };
        while let Some(change) = log.changes.pop_if(|change| row.is_none_or(|row| row == change.row)) {
            let cell = &mut self.all[change.cell].1;
            match change.before_clearing {
                Some(before) => *cell = *before,
                None => {
                    cell.items.pop();
                    cell.forget_index();
                }
            }
        }
        if log.changes.is_empty() {
            self.commit();
        }
    }

    pub(super) fn commit(&mut self) {
        self.logs.remove(&self.transaction);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_map_keeps_what_was_committed_through_undoing_and_saving() {
        let (mut random, mut cells, mut stored) = (fastrand::Rng::with_seed(3), Cells::default(), Vec::new());
        let (mut model, mut committed) = (BTreeMap::new(), BTreeMap::new());
        for step in 0..50_000_u32 {
            let at = cells.position(Address { slot: 0, window: (0, 1), key: Vec::new() });
            let key = [random.u8(..6)];
            match random.u8(..20) {
                0 => (cells.replace(0, at, None), model.clear()).0,
                1..=2 => (cells.undo(None), model = committed.clone()).0,
                3..=6 => (cells.commit(), committed = model.clone()).0,
                7..=8 => (cells.append(0, at, entry(&key, None)), model.remove(&key)).0,
                9..=14 => (cells.append(0, at, entry(&key, Some(&step.to_le_bytes()))), model.insert(key, step)).0,
                15 => {
                    cells.all[at].1.compact_map().unwrap();
                    let (clears, added) = std::mem::take(&mut cells).all[at].1.changes();
                    stored.truncate(if clears { 0 } else { stored.len() });
                    stored.extend(added);
                    committed = model.clone();
                    assert!(stored.len() < 2_000, "the log is never compacted");
                }
                _ => {
                    if !cells.all[at].1.is_whole {
                        cells.fill(at, &stored).unwrap();
                    }
                    let (cell, expected) = (&mut cells.all[at].1, model.get(&key).map(|it| it.to_le_bytes()));
                    assert_eq!(cell.lookup(&key).unwrap(), expected.as_ref().map(|it| &it[..]));
                    let live = (0..cell.items.len()).filter(|&item| cell.live_entry(item).unwrap().is_some());
                    assert_eq!(live.count(), model.len());
                }
            }
        }
    }
}
