//! `ReadFromKafka`: its settings, and its life apart from reading.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use dofn_engine::{Feed, Opening, Replay, Setup, Source};
use dofn_model::pipeline::schema::OneOrMany;
use dofn_model::pipeline::{Error, Node};
use dofn_model::time;
use dofn_telemetry::Level;
use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::client::{News, REQUEST_TIMEOUT, count_partitions, created};
use super::consumption::{Consumption, Positions};
use super::reader::Reader;
use super::starts::{Reset, Starts};
use super::{Common, Properties};
use crate::broker::decoder::Decoder;
use crate::broker::{POLL, Patience, lock, new_owner};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// A process that was killed keeps its partitions for this long. Under the newer protocol, the brokers decide that.
const CLASSIC_DEFAULTS: &[(&str, &str)] = &[("session.timeout.ms", "10000"), ("heartbeat.interval.ms", "1000")];

const DEFAULTS: &[(&str, &str)] = &[
    // A small queue, which is topped up at once.
    ("queued.max.messages.kbytes", "4096"),
    ("queued.min.messages", "10000"),
    ("fetch.max.bytes", "2097152"),
    ("fetch.queue.backoff.ms", "2"),
    ("fetch.wait.max.ms", "100"),
];

/// What the delivery of elements rests on, so a pipeline cannot change it.
const FIXED: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "false"),
    ("statistics.interval.ms", "1000"),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Config {
    #[serde(rename = "bootstrap_servers")]
    #[schemars(with = "OneOrMany<String>")]
    _servers: IgnoredAny,
    #[serde(rename = "topic")]
    #[schemars(with = "OneOrMany<String>")]
    _topics: IgnoredAny,
    #[serde(rename = "consumer_config")]
    #[schemars(with = "Option<std::collections::BTreeMap<String, String>>")]
    _properties: Option<IgnoredAny>,
    group_id: Option<String>,
    auto_offset_reset_config: Option<Reset>,
    start_at: Option<String>,
    #[serde(default)]
    start_offsets: BTreeMap<String, u64>,
    #[serde(default)]
    until_end: bool,
}

pub(super) struct KafkaSource {
    properties: Properties,
    pub(super) topics: Vec<String>,
    group: Option<String>,
    pub(super) starts: Starts,
    pub(super) decoder: Arc<Decoder>,
    common: Arc<Common>,
    /// With the partitions that each topic had then.
    open: OnceLock<(Arc<Consumption>, Vec<i32>)>,
}

impl KafkaSource {
    pub(super) fn new(setup: &Setup<'_>) -> Result<Self, Error> {
        let mut node = setup.config.clone();
        let decoder = Decoder::take(&mut node)?;
        let config: Config = node.read()?;
        let topics = node.require("topic")?.items().iter().map(Node::read).collect::<Result<Vec<String>, _>>()?;
        let mut topics: Vec<String> =
            topics.iter().flat_map(|list| list.split(',')).map(|it| it.trim().into()).collect();
        topics.sort();
        topics.dedup();
        super::check_topics(&node, &topics)?;

        let mut properties = Properties::read(setup, "consumer_config")?;
        let wrong = |problem: String| node.error_in("consumer_config", problem);
        if let Some((name, _)) =
            FIXED.iter().find(|(name, own)| properties.get(name).is_some_and(|given| given != *own))
        {
            return Err(wrong(format!(
                "`{name}` is dofn's to set, since it commits offsets only when their results are safe"
            )));
        }
        let group = config.group_id.or(properties.0.remove("group.id")).filter(|group| !group.is_empty());
        let latest =
            properties.0.remove("auto.offset.reset").map(|reset| ["latest", "largest", "end"].contains(&&*reset));
        let reset = config.auto_offset_reset_config.unwrap_or(if latest == Some(true) {
            Reset::Latest
        } else {
            Reset::Earliest
        });

        let time =
            config.start_at.map(|text| time::parse(&text)).transpose().map_err(|why| node.error_in("start_at", why))?;
        let place = |(name, offset): (String, u64)| {
            let only = topics.first().filter(|_| topics.len() == 1).map(|topic| (topic.as_str(), name.as_str()));
            let (topic, partition) =
                name.rsplit_once('/').or(only).filter(|(topic, _)| topics.iter().any(|own| own == topic))?;
            Some(((topic.into(), partition.parse().ok()?), offset.try_into().ok()?))
        };
        let offsets = config.start_offsets.into_iter().map(place).collect::<Option<_>>().ok_or_else(|| {
            node.error_in("start_offsets", "`start_offsets` maps a partition's number, or TOPIC/NUMBER, to an offset")
        })?;
        let starts =
            Starts { reset, time: time.map(|micros| (micros / 1_000).max(0)), offsets, until_end: config.until_end };
        Ok(Self { properties, topics, group, starts, decoder, common: setup.common(), open: OnceLock::new() })
    }
}

impl Source for KafkaSource {
    fn is_bounded(&self, _: usize) -> bool {
        self.starts.until_end
    }

    fn has_event_time(&self) -> bool {
        true
    }

    fn reads_json(&self) -> bool {
        self.decoder.reads_json()
    }

    fn replay(&self) -> Replay {
        if self.group.is_some() { Replay::Acknowledged } else { Replay::FromMark }
    }

    fn open(&self, Opening { link, feeds_state, resumption, .. }: Opening<'_>) -> Result<()> {
        let is_exactly_once = self.common.exactly_once.get().is_some();
        let is_exclusive = resumption.is_some() && (feeds_state || is_exactly_once);
        let is_classic = is_exclusive || self.properties.get("group.protocol") != Some("consumer");
        let mut config = self.properties.over(&[DEFAULTS, if is_classic { CLASSIC_DEFAULTS } else { &[] }].concat());
        FIXED.iter().for_each(|(name, value)| _ = config.set(*name, *value));
        // The library assigns no partition without a group. An offset is out of range when records were deleted unread.
        config.set("group.id", self.group.as_deref().unwrap_or("dofn")).set("auto.offset.reset", "earliest");
        if is_exclusive {
            // Only then does a member learn all its partitions at once.
            config.set("group.protocol", "classic").set("partition.assignment.strategy", "range");
        }
        let consumer: BaseConsumer<News> = created(config.create_with_context(News::default()))?;
        let (servers, poll) = (self.properties.servers(), || drop(consumer.poll(Duration::ZERO)));
        let counts = self.topics.iter().map(|topic| count_partitions(consumer.client(), servers, topic, poll));
        let counts = counts.collect::<Result<Vec<i32>>>()?;
        // The library tells of this once, which may have been while it was polled just now.
        let first = [(self.topics[0].clone(), 0, Offset::Invalid)].into_iter().collect();
        if let Some(Err(error)) = self.group.as_ref().map(|_| consumer.committed_offsets(first, REQUEST_TIMEOUT)) {
            ensure!(
                error.rdkafka_error_code() != Some(Code::GroupAuthorizationFailed),
                "cannot use its group: {error}"
            );
        }
        let has = |(topic, partition): &(String, i32)| {
            self.topics.iter().zip(&counts).any(|(own, &count)| own == topic && (0..count).contains(partition))
        };
        if let Some((topic, partition)) = self.starts.offsets.keys().find(|partition| !has(partition)) {
            bail!("`start_offsets` names the partition {partition} of `{topic}`, which has none of that number");
        }

        let saved = resumption.and_then(|resumption| resumption.place).map(Positions::deserialize).transpose()?;
        let mut positions = saved.unwrap_or_default();
        positions.owner =
            resumption.filter(|_| is_exclusive).map(|it| positions.owner.take().unwrap_or_else(|| new_owner(&it)));
        let own = Arc::new(Consumption {
            link,
            servers: servers.into(),
            group: self.group.clone(),
            is_member: self.group.is_some() && !self.starts.until_end,
            is_exclusive,
            is_transactional: is_exactly_once && resumption.is_none(),
            consumer: Some(Arc::new(consumer)).into(),
            positions: positions.into(),
        });
        lock(&self.common.consumptions).push(own.clone());
        self.open.get_or_init(|| (own, counts));
        Ok(())
    }

    fn read(&self, _: usize, feed: &Feed<'_>) -> Result<()> {
        let (own, counts) = self.open.get().context("the source is not open")?;
        Reader::new(self, own, counts, feed)?.run()
    }

    fn mark(&self) -> Value {
        let Some((own, _)) = self.open.get() else { return Value::Null };
        let mut positions = lock(&own.positions);
        positions.partitions.iter_mut().for_each(|partition| partition.marked = partition.next);
        json!(*positions)
    }

    fn resume(&self, mark: &Value) -> Result<()> {
        let saved = Positions::deserialize(mark)?;
        let gone = saved.partitions.iter().find(|partition| !self.topics.contains(&partition.topic));
        ensure!(gone.is_none(), "it no longer reads the topic `{}`", gone.map_or("", |partition| &partition.topic));
        Ok(())
    }

    fn acknowledge(&self) -> Result<()> {
        let Some((own, _)) = self.open.get().filter(|(own, _)| own.group.is_some() && !own.is_transactional) else {
            return Ok(());
        };
        let Some(offsets) = own.uncommitted()? else { return Ok(()) };
        // The library waits for ever for brokers that are down.
        let (consumer, (answer, answered), mut patience) = (own.consumer()?, mpsc::channel(), Patience::new(&own.link));
        let news = consumer.context().clone();
        std::thread::Builder::new()
            .name("dofn-commit".into())
            .spawn(move || answer.send(consumer.commit(&offsets, CommitMode::Sync)))?;
        let committed = loop {
            match answered.recv_timeout(POLL) {
                Ok(committed) => break committed,
                Err(_) => patience.check(|| news.trouble())?,
            }
        };
        match committed.map_err(|error| (error.rdkafka_error_code(), error)) {
            Ok(()) => own.note_committed(),
            Err((Some(Code::GroupAuthorizationFailed), error)) => return Err(error.into()),
            Err((Some(Code::UnknownMemberId), _)) if !own.is_member => {
                bail!("its offsets cannot be committed while other consumers are in its group")
            }
            // The next commit covers these too. Until then, a crash only has them read again.
            Err((_, error)) => own.link.log(Level::Warn, format!("its offsets are not committed yet: {error}")),
        }
        Ok(())
    }

    /// Leaves the group, so that the others take its partitions at once, but does not wait for brokers that are down.
    fn close(&self) {
        let Some(consumer) = self.open.get().and_then(|(own, _)| lock(&own.consumer).take()) else { return };
        consumer.context().is_closing.store(true, Ordering::Relaxed);
        let (closing, closed) = mpsc::channel::<()>();
        let _ = std::thread::Builder::new().name("dofn-leave".into()).spawn(move || drop((consumer, closing)));
        let _ = closed.recv_timeout(CLOSE_TIMEOUT);
    }
}
