//! Which partition owns a key, and where a partition's entries are in the store.
//!
//! A key's hash is the high 32 bits of its XXH3-64. The top 7 of those are its key group, and each partition owns a run
//! of key groups. Every entry's position holds the hash of its key, so that it can be moved when the partitions change.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result};
use dofn_state::{Entries, Store, Table};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Slot, Times};

pub(crate) const KEY_GROUPS: usize = 128;

#[inline]
pub(crate) fn hash_key(key: &[u8]) -> u32 {
    (xxh3_64(key) >> 32) as u32
}

/// Spreads a key's hash and a window's end over the 64 bits that a hash table looks at.
#[inline]
pub(crate) fn spread(hash: u32, end: i64) -> u64 {
    (u64::from(hash) ^ end as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32)
}

#[inline]
pub(crate) fn owner_of(hash: u32, partitions: usize) -> usize {
    (hash >> 25) as usize * partitions / KEY_GROUPS
}

/// A position in a table, in the order of its fields.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    /// A window's end, a timer's time, or a list's number.
    pub time: i64,
    pub hash: u32,
    pub minor: u32,
}

impl Position {
    /// Where the hash is in such a position.
    pub(crate) const HASH_SHIFT: u32 = 32;

    #[inline]
    pub(crate) fn of(time: i64, hash: u32, minor: u32) -> u128 {
        u128::from(time.abs_diff(i64::MIN)) << 64 | u128::from(hash) << 32 | u128::from(minor)
    }

    #[inline]
    pub(crate) fn split(position: u128) -> Self {
        let time = i64::MIN.wrapping_add((position >> 64) as i64);
        Self { time, hash: (position >> 32) as u32, minor: position as u32 }
    }

    /// All the positions up to a time.
    pub(crate) fn through(time: i64) -> RangeInclusive<u128> {
        0..=Self::of(time, u32::MAX, u32::MAX)
    }

    /// The time of a table's first entry.
    pub(crate) fn first_time(table: &mut Table) -> Result<Option<i64>> {
        Ok(table.first(0)?.map(|first| Self::split(first).time))
    }
}

/// One partition of a step, and what the checkpoint has for it.
pub(crate) struct Partition<'a> {
    pub store: &'a Arc<Store>,
    pub step: &'a str,
    pub index: usize,
    pub count: usize,
    /// See [`Shape::slots`](super::Shape::slots).
    pub slots: &'a [Slot],
    pub times: Times,
}

impl Partition<'_> {
    /// The least hash that it owns.
    pub(crate) fn first_hash(&self) -> u32 {
        ((self.index * KEY_GROUPS).div_ceil(self.count) as u32) << 25
    }

    /// A table of [`Position`]s.
    pub(crate) fn table(&self, name: &str) -> Result<Table> {
        self.table_with_hash_at(name, Position::HASH_SHIFT)
    }

    pub(crate) fn table_with_hash_at(&self, name: &str, hash_shift: u32) -> Result<Table> {
        TableName { step: self.step.into(), table: name.into(), hash_shift, index: self.index, count: self.count }
            .open(self.store)
    }
}

/// What the store calls a table, as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TableName {
    pub step: String,
    table: String,
    hash_shift: u32,
    index: usize,
    count: usize,
}

impl fmt::Display for TableName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for TableName {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        serde_json::from_str(name).with_context(|| format!("the checkpoint has a table that dofn did not make: {name}"))
    }
}

impl TableName {
    fn open(&self, store: &Arc<Store>) -> Result<Table> {
        Table::open(store, &self.to_string())
    }

    /// Moves the table's entries to their owners among `count` partitions. That lasts from the next checkpoint.
    pub(crate) fn repartition(&self, store: &Arc<Store>, count: usize) -> Result<()> {
        if count == self.count {
            return Ok(());
        }
        let (mut old, mut entries) = (self.open(store)?, Entries::default());
        let new = (0..count).map(|index| Self { index, count, ..self.clone() }.open(store));
        let mut new = new.collect::<Result<Vec<Table>>>()?;
        while !old.is_empty() {
            old.take(0..=u128::MAX, &mut entries)?;
            for entry in entries.iter() {
                let owner = owner_of((entry.position >> self.hash_shift) as u32, count);
                new[owner].put(entry.position, entry.key, entry.value)?;
            }
        }
        new.iter_mut().chain([&mut old]).try_for_each(Table::flush)
    }
}
