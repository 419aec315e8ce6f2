//! An open source: its consumer, and how far it has come in each partition.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use dofn_engine::Link;
use rdkafka::consumer::BaseConsumer;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::client::News;
use crate::broker::lock;

/// What goes before a job's name for itself in the metadata of its offsets.
pub(super) const OWNER_PREFIX: &str = "dofn:";

pub(super) struct Consumption {
    pub link: Link,
    pub servers: String,
    pub group: Option<String>,
    /// Whether it shares the partitions with its group, as a member.
    pub is_member: bool,
    /// Whether it must have all the partitions, since the job's state is for them all.
    pub is_exclusive: bool,
    /// Whether a transaction commits its offsets.
    pub is_transactional: bool,
    /// None once it is closed.
    pub consumer: Mutex<Option<Arc<BaseConsumer<News>>>>,
    pub positions: Mutex<Positions>,
}

/// This is the source's mark.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Positions {
    /// Set if it is exclusive.
    pub owner: Option<String>,
    /// In the order in which it first had them, which numbers them as splits.
    pub partitions: Vec<Partition>,
    /// How often it has been told to go back to the committed offsets.
    #[serde(skip)]
    pub rewinds: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Partition {
    pub topic: String,
    pub partition: i32,
    /// The offset after the last that it has sent.
    pub next: Option<i64>,
    /// Where a bounded source stops.
    pub end: Option<i64>,
    #[serde(skip)]
    pub is_assigned: bool,
    /// What `next` was at the last mark, and at the last that was committed.
    #[serde(skip)]
    pub marked: Option<i64>,
    #[serde(skip)]
    pub committed: Option<i64>,
}

impl Positions {
    pub(super) fn find(&self, topic: &str, partition: i32) -> Option<usize> {
        self.partitions.iter().position(|known| known.partition == partition && known.topic == topic)
    }

    pub(super) fn find_or_add(&mut self, topic: &str, partition: i32) -> usize {
        self.find(topic, partition).unwrap_or_else(|| {
            self.partitions.push(Partition { topic: topic.into(), partition, ..Partition::default() });
            self.partitions.len() - 1
        })
    }
}

impl Consumption {
    pub(super) fn consumer(&self) -> Result<Arc<BaseConsumer<News>>> {
        lock(&self.consumer).clone().context("the source is closed")
    }

    /// The offsets of the last mark that are not committed yet, if there are any.
    pub(super) fn uncommitted(&self) -> Result<Option<TopicPartitionList>> {
        let (positions, mut list) = (lock(&self.positions), TopicPartitionList::new());
        for own in positions.partitions.iter().filter(|own| own.is_assigned && own.marked != own.committed) {
            let Some(offset) = own.marked else { continue };
            let mut entry = list.add_partition(&own.topic, own.partition);
            entry.set_offset(Offset::Offset(offset))?;
            positions.owner.iter().for_each(|owner| entry.set_metadata(format!("{OWNER_PREFIX}{owner}")));
        }
        Ok((list.count() > 0).then_some(list))
    }

    pub(super) fn note_committed(&self) {
        lock(&self.positions).partitions.iter_mut().for_each(|own| own.committed = own.marked);
    }

    /// Forgets what it has sent since the last commit, so that the reader sends it again. Call it at a barrier.
    pub(super) fn rewind(&self) {
        let mut positions = lock(&self.positions);
        positions.rewinds += 1;
        positions.partitions.iter_mut().for_each(|own| (own.next, own.marked) = (None, None));
    }
}
