//! How far each of a change stream's partitions has come. This is the source's mark.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::records::{Children, Time};

/// The token of the query that gives the first partitions.
pub(super) const ROOT: &str = "";
/// A child may name a parent that has ended, but none that ended this long before the watermark.
const MEMORY: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The database and the stream.
    pub stream: String,
    /// Those that have not ended, by their tokens.
    pub partitions: BTreeMap<String, Partition>,
    /// Each with the last time that it gave.
    ended: BTreeMap<String, Time>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Partition {
    parents: Vec<String>,
    /// It has given all that is before this, and a query for it starts here.
    pub at: Time,
    /// The records of that very time that it has given.
    given: BTreeSet<String>,
}

impl Progress {
    pub(super) fn new(stream: String, start: Time) -> Self {
        let root = Partition { parents: Vec::new(), at: start, given: BTreeSet::new() };
        Self { stream, partitions: [(ROOT.into(), root)].into(), ended: BTreeMap::new() }
    }

    /// Moves a partition to a heartbeat or, with an id, to a change. Says whether that change is new.
    pub(super) fn advance(&mut self, token: &str, time: Time, change: Option<String>) -> bool {
        let Some(partition) = self.partitions.get_mut(token).filter(|partition| time >= partition.at) else {
            return false;
        };
        if time > std::mem::replace(&mut partition.at, time) {
            partition.given.clear();
        }
        change.is_some_and(|id| partition.given.insert(id))
    }

    /// Each of a child's parents may tell of it.
    pub(super) fn add(&mut self, children: Children) {
        for child in children.child_partitions.into_iter().filter(|child| !self.ended.contains_key(&child.token)) {
            let parents = child.parent_partition_tokens.into_iter().flatten().flatten().collect();
            self.partitions.entry(child.token).or_insert(Partition {
                parents,
                at: children.start_timestamp,
                given: BTreeSet::new(),
            });
        }
    }

    pub(super) fn end(&mut self, token: &str) {
        self.ended.extend(self.partitions.remove_entry(token).map(|(token, partition)| (token, partition.at)));
        let Some(Time(watermark)) = self.watermark() else { return };
        let is_awaited = |token: &String| self.partitions.values().any(|partition| partition.parents.contains(token));
        self.ended.retain(|token, Time(last)| watermark.duration_since(*last) < MEMORY || is_awaited(token));
    }

    /// Those whose parents have all ended.
    pub(super) fn ready(&self) -> impl Iterator<Item = (&String, &Partition)> {
        self.partitions
            .iter()
            .filter(|(_, partition)| partition.parents.iter().all(|parent| self.ended.contains_key(parent)))
    }

    /// None once every partition has ended.
    pub(super) fn watermark(&self) -> Option<Time> {
        self.partitions.values().map(|partition| partition.at).min()
    }
}
