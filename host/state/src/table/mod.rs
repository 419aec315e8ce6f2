//! A table, and its operations on single entries.
//!
//! Between calls no page is empty, and a page is over full only if all its entries have one position.

mod balance;
mod blobs;
mod cache;
mod directory;
mod ranges;
#[cfg(test)]
mod tests;

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};

use crate::Store;
use crate::page::{FULL, Page};
use blobs::Blobs;
use directory::{Directory, Node, Place};

/// How many positions [`Table::warm`] takes.
pub const WARM: usize = 32;

/// Roughly the size past which a table's pages are no longer in the processor's cache.
const CPU_CACHE: usize = if cfg!(test) { 0 } else { 1 << 20 };

/// An ordered map from `(position, key)` to a value, whose pages move between memory and a [`Store`].
///
/// Entries are ordered by position and then by key. Few keys should share a position, since they share a page.
pub struct Table {
    directory: Directory,
    blobs: Blobs,
    /// The bytes allocated for loaded pages.
    cached: usize,
    /// What `cached` was when the budget last heard of it, and how far it may drift from that.
    reported: usize,
    step: usize,
    /// The position that the eviction clock has reached.
    hand: u128,
    /// Whether anything changed since the last flush.
    changed: bool,
    buffer: Vec<u8>,
    time_in_store: std::time::Duration,
}

/// Where an entry is (`Ok`) or belongs (`Err`). `None` in an empty table.
type Spot = Option<(Place, Result<usize, usize>)>;

impl Table {
    /// Opens the table as of its last flush, or an empty one. Loads no pages. A table can be open only once at a time.
    pub fn open(store: &Arc<Store>, name: &str) -> Result<Table> {
        let (blobs, pages) = Blobs::open(store, name)?;
        let mut directory = Directory::default();
        for (bound, id, stored_fill) in pages {
            directory.insert(bound, Node { id: Some(id), stored_fill, ..Node::default() });
        }
        let step = store.budget.step();
        let (cached, reported, hand, changed, buffer, time_in_store) = Default::default();
        let mut table = Table { directory, blobs, cached, reported, step, hand, changed, buffer, time_in_store };
        table.report();
        Ok(table)
    }

    /// Whether the table has no entries.
    pub fn is_empty(&self) -> bool {
        self.directory.is_empty()
    }

    /// An entry's value.
    #[inline]
    pub fn get(&mut self, position: u128, key: &[u8]) -> Result<Option<&[u8]>> {
        let Some((place, Ok(index))) = self.find(position, key)? else { return Ok(None) };
        Ok(Some(self.directory[place].page.value(index)))
    }

    /// Like [`get`](Self::get), for shared readers. The outer option is `None` if the page is not in memory.
    pub fn peek(&self, position: u128, key: &[u8]) -> Option<Option<&[u8]>> {
        let Some(place) = self.directory.find(position) else { return Some(None) };
        let node = Some(&self.directory[place]).filter(|node| node.is_loaded())?;
        // Reading first keeps the cache line shared among the readers.
        if !node.used.load(Relaxed) {
            node.used.store(true, Relaxed);
        }
        Some(node.page.find(position, key).ok().map(|index| node.page.value(index)))
    }

    /// Reads and writes an entry with one search.
    ///
    /// `change` gets the old value (empty if there is none) and whether there was one. It returns true to keep what it
    /// leaves in the buffer as the value, or false to remove or not create the entry.
    #[inline]
    pub fn update(
        &mut self,
        position: u128,
        key: &[u8],
        change: impl FnOnce(&mut Vec<u8>, bool) -> bool,
    ) -> Result<()> {
        let spot = self.find(position, key)?;
        self.buffer.clear();
        let keep = if let Some((place, Ok(index))) = spot {
            let node = &mut self.directory[place];
            let value = node.page.value_mut(index);
            self.buffer.extend_from_slice(value);
            let keep = change(&mut self.buffer, true);
            if keep && self.buffer.len() == value.len() && self.buffer.capacity() <= 2 * FULL {
                value.copy_from_slice(&self.buffer);
                (node.dirty, self.changed) = (true, true);
                return Ok(());
            }
            keep
        } else {
            change(&mut self.buffer, false)
        };
        self.finish_update(spot, position, key, keep)
    }

    fn finish_update(&mut self, spot: Spot, position: u128, key: &[u8], keep: bool) -> Result<()> {
        let buffer = mem::take(&mut self.buffer);
        let result = if keep { self.write(spot, position, key, 0, &buffer) } else { self.delete(spot) };
        // The budget does not count the buffer, so it must stay small.
        if buffer.capacity() <= 2 * FULL {
            self.buffer = buffer;
        }
        result
    }

    /// Sets an entry's value.
    pub fn put(&mut self, position: u128, key: &[u8], value: &[u8]) -> Result<()> {
        let spot = self.find(position, key)?;
        self.write(spot, position, key, 0, value)
    }

    /// Appends to an entry's value, creating it if need be, and returns the new length. Amortised, this takes time in
    /// proportion to `bytes` alone.
    pub fn append(&mut self, position: u128, key: &[u8], bytes: &[u8]) -> Result<usize> {
        let spot = self.find(position, key)?;
        let kept = if let Some((place, Ok(index))) = spot { self.directory[place].page.value(index).len() } else { 0 };
        self.write(spot, position, key, kept, bytes)?;
        Ok(kept + bytes.len())
    }

    /// Removes an entry if it exists.
    pub fn remove(&mut self, position: u128, key: &[u8]) -> Result<()> {
        let spot = self.find(position, key)?;
        self.delete(spot)
    }

    /// Brings the entries at some positions into the processor's cache. A search waits for memory several times in turn;
    /// taking each step for all of them together lets those waits overlap.
    #[inline]
    pub fn warm(&mut self, positions: impl Iterator<Item = u128>) {
        if self.cached > CPU_CACHE {
            self.directory.foresee(positions.take(WARM));
            self.directory.foreseen().for_each(|(position, page)| page.prefetch(position));
            self.directory.foreseen().for_each(|(position, page)| page.prefetch_record(position));
        }
    }

    #[inline]
    fn find(&mut self, position: u128, key: &[u8]) -> Result<Spot> {
        let Some((place, is_warm)) = self.directory.find_again(position) else { return Ok(None) };
        let is_cold = !is_warm && self.cached > 4 * CPU_CACHE;
        let page = self.visit(place)?;
        if is_cold {
            page.prefetch(position);
        }
        Ok(Some((place, page.find(position, key))))
    }

    /// Makes the value its first `kept` bytes followed by `tail`.
    fn write(&mut self, spot: Spot, position: u128, key: &[u8], kept: usize, tail: &[u8]) -> Result<()> {
        let (place, found) = spot.unwrap_or_else(|| {
            self.directory.insert(0, Node::new(Page::default()));
            (Place::default(), Err(0))
        });
        let before = self.directory[place].page.fill();
        let written = self.edit(place, |page| match found {
            Ok(index) => page.splice(index, kept, tail),
            Err(index) => page.insert(index, position, key, tail),
        });
        let page = &self.directory[place].page;
        if page.must_split() {
            self.split(place, found == Err(page.len() - 1));
        } else if page.fill() < before || page.is_empty() {
            self.shrunk(place)?;
        }
        written.with_context(|| format!("cannot write to the state table `{}`", self.blobs.name))
    }

    fn delete(&mut self, spot: Spot) -> Result<()> {
        let Some((place, Ok(index))) = spot else { return Ok(()) };
        self.edit(place, |page| page.remove(index..index + 1));
        self.shrunk(place)
    }
}
