//! A source's thread, which polls its consumer and follows its group.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use dofn_engine::{Feed, SplitInfo};
use dofn_model::time::{END_OF_TIME, START_OF_TIME};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, Statistics, TopicPartitionList};

use super::client::{News, REQUEST_TIMEOUT, Rebalance};
use super::consumption::Consumption;
use super::run::{Origin, Run};
use super::source::KafkaSource;
use crate::broker::{POLL, lock};

/// How long a job that needs all the partitions waits for another member to give some back.
const SHARING_PATIENCE: Duration = Duration::from_secs(30);
/// How often a source that is in no group looks for new partitions.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(30);
/// Connections come and go, so a partition's broker must be down for this long.
const LEAST_OUTAGE: Duration = Duration::from_secs(2);

/// A partition that it is reading.
struct Reading {
    origin: Arc<Origin>,
    end: Option<i64>,
    /// None while it holds back no other.
    last_heard: Option<Instant>,
}

pub(super) struct Reader<'a> {
    source: &'a KafkaSource,
    own: &'a Consumption,
    /// The partitions that each topic had when the job started.
    counts: &'a [i32],
    feed: &'a Feed<'a>,
    consumer: Arc<BaseConsumer<News>>,
    readings: Vec<Reading>,
    run: Option<Run>,
    /// As many as it has followed.
    rewinds: u64,
    has_begun: bool,
    shared_since: Option<Instant>,
    down_since: Option<Instant>,
    last_discovery: Instant,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        source: &'a KafkaSource,
        own: &'a Consumption,
        counts: &'a [i32],
        feed: &'a Feed<'a>,
    ) -> Result<Self> {
        let (consumer, last_discovery) = (own.consumer()?, Instant::now());
        let (readings, run, rewinds, has_begun, shared_since, down_since) = Default::default();
        Ok(Self {
            source,
            own,
            counts,
            feed,
            consumer,
            readings,
            run,
            rewinds,
            has_begun,
            shared_since,
            down_since,
            last_discovery,
        })
    }

    pub(super) fn run(mut self) -> Result<()> {
        let consumer = self.consumer.clone();
        if self.own.is_member {
            consumer.subscribe(&Vec::from_iter(self.source.topics.iter().map(String::as_str)))?;
        } else {
            self.take_all(self.counts)?;
        }
        while !(self.source.starts.until_end && self.readings.is_empty()) {
            ensure!(!self.feed.is_stopping(), "the job is stopping");
            let polled =
                if self.run.is_some() { consumer.poll(Duration::ZERO) } else { self.feed.wait(|| consumer.poll(POLL)) };
            match polled {
                Some(Ok(record)) => self.add(&record)?,
                Some(Err(error)) => self.send().and_then(|()| self.endure(error))?,
                None => self.send().and_then(|()| self.tend())?,
            }
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, record: &BorrowedMessage<'_>) -> Result<()> {
        let is_its = |origin: &Origin| origin.partition == record.partition() && origin.topic == record.topic();
        if self.run.as_ref().is_some_and(|run| !is_its(&run.origin)) {
            self.send()?;
        }
        let reading = || self.readings.iter().position(|reading| is_its(&reading.origin));
        if self.source.starts.until_end
            && let Some(at) = reading().filter(|&at| self.readings[at].end <= Some(record.offset()))
        {
            return self.send().and_then(|()| self.finish(at));
        }
        let run = match &mut self.run {
            Some(run) => run,
            none => {
                let Some(reading) = self.readings.iter_mut().find(|reading| is_its(&reading.origin)) else {
                    return Ok(());
                };
                reading.last_heard = Some(Instant::now());
                none.insert(Run::new(reading.origin.clone()))
            }
        };
        run.push(record, self.source.decoder.tracing);
        if self.feed.is_enough(run.bundle.len(), run.bytes) { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        let Some(run) = self.run.take() else { return Ok(()) };
        let (split, next) = (run.origin.split, run.next_offset());
        self.feed.send_batch(run.into_batch(self.source.decoder.clone(), self.feed.foresight()), || {
            let mut positions = lock(&self.own.positions);
            (positions.rewinds == self.rewinds).then(|| positions.partitions[split].next = next).is_some()
        })
    }

    /// The library goes on by itself after most errors.
    fn endure(&self, error: KafkaError) -> Result<()> {
        use Code::{BadCompression, BadMessage, GroupAuthorizationFailed, NotImplemented, TopicAuthorizationFailed};
        if error.rdkafka_error_code() == Some(GroupAuthorizationFailed) && self.own.group.is_none() {
            return Ok(());
        }
        let is_lasting = matches!(
            error.rdkafka_error_code(),
            Some(TopicAuthorizationFailed | GroupAuthorizationFailed | BadCompression | BadMessage | NotImplemented)
                | Some(Code::InconsistentGroupProtocol | Code::InvalidSessionTimeout | Code::InvalidGroupId)
        );
        ensure!(
            !is_lasting && !matches!(error, KafkaError::MessageConsumptionFatal(_)),
            "{error}: {}",
            self.news().trouble()
        );
        Ok(())
    }

    fn news(&self) -> &News {
        self.consumer.context()
    }

    /// All but reading. It runs at least once a second, since statistics interrupt the records.
    fn tend(&mut self) -> Result<()> {
        let rebalance = lock(&self.news().rebalance).take();
        match rebalance {
            Some(Rebalance::Assign(partitions)) => self.assign(partitions)?,
            Some(Rebalance::Revoke(partitions)) => self.revoke(partitions)?,
            None => {}
        }
        if self.shared_since.is_some_and(|since| since.elapsed() > SHARING_PATIENCE) {
            return self.refuse_to_share();
        }
        let rewinds = lock(&self.own.positions).rewinds;
        if std::mem::replace(&mut self.rewinds, rewinds) != rewinds && !self.readings.is_empty() {
            let mut partitions =
                list(self.readings.iter().map(|reading| (&*reading.origin.topic, reading.origin.partition)));
            self.resolve(&mut partitions)?;
            let sought = self.consumer.seek_partitions(partitions, 5 * REQUEST_TIMEOUT)?;
            sought
                .elements()
                .iter()
                .try_for_each(|partition| partition.error())
                .context("cannot go back to the last commit")?;
        }
        let statistics = lock(&self.news().statistics).take();
        statistics.iter().for_each(|statistics| self.observe(statistics));
        if self.source.starts.until_end {
            self.finish_those_at_their_ends()?;
        } else if !self.own.is_member && self.down_since.is_none() && self.last_discovery.elapsed() > DISCOVERY_INTERVAL
        {
            let count = |topic: &String| {
                let metadata = self.consumer.fetch_metadata(Some(topic), REQUEST_TIMEOUT).ok();
                metadata.and_then(|metadata| Some(metadata.topics().first()?.partitions().len() as i32)).unwrap_or(0)
            };
            self.take_all(&Vec::from_iter(self.source.topics.iter().map(count)))?;
        }
        Ok(())
    }

    fn resolve(&self, partitions: &mut TopicPartitionList) -> Result<()> {
        let count = |topic: &str| {
            self.source.topics.iter().zip(self.counts).find(|(own, _)| *own == topic).map(|(_, &count)| count)
        };
        self.source.starts.resolve(self.own, partitions, |topic, partition| Some(partition) >= count(topic))
    }

    /// Starts on those of all the partitions that it is not reading yet.
    fn take_all(&mut self, counts: &[i32]) -> Result<()> {
        let is_read = |topic, partition| {
            self.readings.iter().any(|it| it.origin.topic == topic && it.origin.partition == partition)
        };
        let mut partitions =
            list(all(&self.source.topics, counts).filter(|&(topic, partition)| !is_read(topic, partition)));
        self.last_discovery = Instant::now();
        if partitions.count() > 0 {
            self.resolve(&mut partitions)?;
            self.consumer.incremental_assign(&partitions)?;
            self.begin(&partitions)?;
        }
        Ok(())
    }

    fn assign(&mut self, mut partitions: TopicPartitionList) -> Result<()> {
        let has_all =
            all(&self.source.topics, self.counts).all(|(topic, at)| partitions.find_partition(topic, at).is_some());
        if self.own.is_exclusive && !has_all {
            Rebalance::Assign(TopicPartitionList::new()).make(&self.consumer)?;
            self.shared_since.get_or_insert_with(Instant::now);
            // The newcomer is the one to go.
            return if self.has_begun { Ok(()) } else { self.refuse_to_share() };
        }
        let resolved = self.resolve(&mut partitions);
        // The group waits for an answer, even from a member that is about to leave.
        Rebalance::Assign(if resolved.is_ok() { partitions.clone() } else { TopicPartitionList::new() })
            .make(&self.consumer)?;
        self.shared_since = None;
        resolved.and_then(|()| self.begin(&partitions))
    }

    fn refuse_to_share(&self) -> Result<()> {
        bail!(
            "another process is in the group `{}`, so this one has only some of the partitions. Its state or its exactly-once \
             log is for all of them, and its results would be partial. Run one process, with more --workers; or, if it \
             keeps no windows or state, run each without --state",
            self.own.group.as_deref().unwrap_or_default()
        )
    }

    fn begin(&mut self, partitions: &TopicPartitionList) -> Result<()> {
        for entry in partitions.elements() {
            let (topic, partition, mut positions) = (entry.topic(), entry.partition(), lock(&self.own.positions));
            let split = positions.find_or_add(topic, partition);
            let (name, end) = (format!("{topic}/{partition}@").into(), positions.partitions[split].end);
            drop(positions);
            let origin = Origin { split, topic: topic.into(), partition, group: self.own.group.clone(), name };
            self.readings.push(Reading { origin: origin.into(), end, last_heard: Some(Instant::now()) });
            self.feed.reach(split, START_OF_TIME);
        }
        self.has_begun = true;
        self.feed.hand_over();
        // Where it starts must outlast a crash, or `latest` would skip what came in between.
        self.feed.settle();
        if self.source.starts.until_end { self.finish_those_at_their_ends() } else { Ok(()) }
    }

    /// What it has read of them is finished and committed first, so that their next reader repeats nothing.
    fn revoke(&mut self, partitions: TopicPartitionList) -> Result<()> {
        self.feed.settle();
        let is_revoked = |reading: &mut Reading| {
            partitions.find_partition(&reading.origin.topic, reading.origin.partition).is_some()
        };
        for revoked in self.readings.extract_if(.., is_revoked) {
            lock(&self.own.positions).partitions[revoked.origin.split].is_assigned = false;
        }
        Ok(Rebalance::Revoke(partitions).make(&self.consumer)?)
    }

    /// A partition may end in the marker of a transaction, which is no record.
    fn finish_those_at_their_ends(&mut self) -> Result<()> {
        let positions = self.consumer.position()?;
        for at in (0..self.readings.len()).rev() {
            let Reading { origin, end, .. } = &self.readings[at];
            let polled = positions.find_partition(&origin.topic, origin.partition).map(|entry| entry.offset());
            let polled = if let Some(Offset::Offset(offset)) = polled { Some(offset) } else { None };
            if polled.max(lock(&self.own.positions).partitions[origin.split].next) >= *end {
                self.finish(at)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, at: usize) -> Result<()> {
        let Reading { origin, .. } = self.readings.remove(at);
        self.feed.reach(origin.split, END_OF_TIME);
        Ok(self.consumer.pause(&list([(&*origin.topic, origin.partition)].into_iter()))?)
    }

    /// Shows backlogs and outages. Only a partition that is known to have nothing more falls idle.
    fn observe(&mut self, statistics: &Statistics) {
        let is_up =
            |id: i32| statistics.brokers.values().any(|broker| broker.nodeid == id && id >= 0 && broker.state == "UP");
        let (mut splits, mut is_down) = (BTreeMap::new(), false);
        for Reading { origin, last_heard, .. } in &mut self.readings {
            let known = statistics.topics.get(&origin.topic).and_then(|topic| topic.partitions.get(&origin.partition));
            let known = known.filter(|known| is_up(known.broker));
            let sent = lock(&self.own.positions).partitions[origin.split].next.unwrap_or(0);
            let backlog =
                known.filter(|it| it.ls_offset >= 0).map(|it| (it.ls_offset - sent.max(it.app_offset)).max(0) as u64);
            if backlog != Some(0) {
                last_heard.iter_mut().for_each(|heard| *heard = Instant::now());
            } else if last_heard.take_if(|heard| heard.elapsed() >= self.feed.idle_timeout()).is_some() {
                self.feed.rest(origin.split);
            }
            is_down |= known.is_none();
            splits.insert(
                origin.split,
                SplitInfo { name: origin.name.trim_end_matches('@').into(), backlog, watermark: None },
            );
        }
        is_down |= statistics.brokers.values().all(|broker| broker.state != "UP");
        self.down_since = is_down.then(|| self.down_since.unwrap_or_else(Instant::now));
        let is_outage = self.down_since.is_some_and(|since| since.elapsed() > LEAST_OUTAGE);
        self.own.link.set_outage(is_outage.then(|| self.news().trouble()));
        self.own.link.set_splits(splits);
    }
}

fn all<'t>(topics: &'t [String], counts: &'t [i32]) -> impl Iterator<Item = (&'t str, i32)> {
    topics.iter().zip(counts).flat_map(|(topic, &count)| (0..count).map(move |partition| (topic.as_str(), partition)))
}

fn list<'t>(partitions: impl Iterator<Item = (&'t str, i32)>) -> TopicPartitionList {
    partitions.map(|(topic, partition)| (topic.to_owned(), partition, Offset::Invalid)).collect()
}
