//! Where to start in each partition: after what the checkpoint or the group has, or else where the pipeline says.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use dofn_telemetry::Level;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use schemars::JsonSchema;
use serde::Deserialize;

use super::client::{News, REQUEST_TIMEOUT};
use super::consumption::{Consumption, OWNER_PREFIX};
use crate::broker::{POLL, Patience, lock};

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Reset {
    #[default]
    Earliest,
    Latest,
}

/// For partitions that have no offset yet.
pub(super) struct Starts {
    pub reset: Reset,
    /// In milliseconds.
    pub time: Option<i64>,
    pub offsets: BTreeMap<(String, i32), i64>,
    pub until_end: bool,
}

/// Waits out an outage.
pub(super) fn ask<T>(own: &Consumption, request: impl Fn(&BaseConsumer<News>) -> KafkaResult<T>) -> Result<T> {
    let (consumer, mut patience) = (own.consumer()?, Patience::new(&own.link));
    loop {
        let error = match request(&consumer) {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        if let Some(Code::GroupAuthorizationFailed | Code::TopicAuthorizationFailed) = error.rdkafka_error_code() {
            return Err(error.into());
        }
        patience.check(|| error.to_string())?;
        std::thread::sleep(POLL);
    }
}

/// Each offset in a reply, with its metadata.
fn entries(reply: TopicPartitionList) -> Result<Vec<(Option<i64>, String)>, KafkaError> {
    let entry = |entry: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| {
        entry.error().map(|()| (entry.offset().to_raw().filter(|&offset| offset >= 0), entry.metadata().into()))
    };
    reply.elements().iter().map(entry).collect()
}

impl Starts {
    /// Gives each of these partitions its offset, there and in the positions. `is_new` says whether one was made while the
    /// job ran, so that all that it has is new.
    pub(super) fn resolve(
        &self,
        own: &Consumption,
        partitions: &mut TopicPartitionList,
        is_new: impl Fn(&str, i32) -> bool,
    ) -> Result<()> {
        if partitions.count() == 0 {
            return Ok(());
        }
        let offsets_at = |time: Offset| {
            let mut asked = partitions.clone();
            asked.set_all_offsets(time)?;
            ask(own, |consumer| entries(consumer.offsets_for_times(asked.clone(), REQUEST_TIMEOUT)?))
        };
        let (firsts, ends) = (offsets_at(Offset::Beginning)?, offsets_at(Offset::End)?);
        let timed = self.time.map(|time| offsets_at(Offset::Offset(time))).transpose()?;
        let committed =
            |consumer: &BaseConsumer<News>| entries(consumer.committed_offsets(partitions.clone(), REQUEST_TIMEOUT)?);
        let committed = own.group.as_ref().map(|_| ask(own, committed)).transpose()?;

        let mut positions = lock(&own.positions);
        for (at, mut entry) in partitions.elements().into_iter().enumerate() {
            let (topic, number, owner) = (entry.topic().to_owned(), entry.partition(), positions.owner.clone());
            let split = positions.find_or_add(&topic, number);
            let (partition, first, end) =
                (&mut positions.partitions[split], firsts[at].0.unwrap_or(0), ends[at].0.unwrap_or(0));
            let (committed, by) = committed.as_ref().map_or((None, ""), |all| (all[at].0, &all[at].1));
            let is_anothers = by.strip_prefix(OWNER_PREFIX).is_some_and(|by| owner.is_some_and(|owner| owner != by));
            if is_anothers && committed > partition.next {
                bail!(
                    "another job with state has read {topic}/{number} in this group, so this one's results would lack what \
                     that one holds; run it with that job's --state folder, or give it another `group_id`"
                );
            }
            let kept = match partition.next {
                _ if own.is_transactional => committed,
                Some(next) if own.is_exclusive => Some(next),
                next => next.max(committed),
            };
            let configured = match (self.offsets.get(&(topic.clone(), number)), &timed) {
                _ if is_new(&topic, number) => first,
                (Some(&offset), _) => offset.min(end),
                (None, Some(timed)) => timed[at].0.unwrap_or(end),
                (None, None) if self.reset == Reset::Latest => end,
                (None, None) => first,
            };
            let wanted = kept.unwrap_or(configured);
            if wanted < first {
                let lost =
                    format!("the broker has deleted the offsets {wanted} to {} of {topic}/{number} unread", first - 1);
                own.link.log(Level::Warn, lost);
            }
            (partition.next, partition.committed, partition.is_assigned) = (Some(wanted.max(first)), committed, true);
            partition.end = self.until_end.then(|| partition.end.unwrap_or(end));
            entry.set_offset(Offset::Offset(wanted.max(first)))?;
        }
        Ok(())
    }
}
