//! What librdkafka tells a client between its calls, and the first contact with a cluster.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Message, Statistics, TopicPartitionList};

use crate::broker::{CONNECT_TIMEOUT, lock};

/// For one request that is tried again if it fails.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// A change to a consumer's partitions, which the group waits for it to make.
pub(super) enum Rebalance {
    Assign(TopicPartitionList),
    Revoke(TopicPartitionList),
}

#[derive(Default)]
pub(super) struct News {
    /// The latest trouble with a connection, and its code.
    trouble: Mutex<Option<(String, Option<Code>)>>,
    pub statistics: Mutex<Option<Statistics>>,
    pub rebalance: Mutex<Option<Rebalance>>,
    /// Whether nothing reads `rebalance` any more.
    pub is_closing: AtomicBool,
    /// The topic of the first message that was not delivered, and why.
    pub undelivered: Mutex<Option<(String, KafkaError)>>,
}

impl News {
    pub(super) fn trouble(&self) -> String {
        lock(&self.trouble).as_ref().map_or("the brokers do not answer".into(), |(reason, _)| reason.clone())
    }
}

impl ClientContext for News {
    fn stats(&self, statistics: Statistics) {
        *lock(&self.statistics) = Some(statistics);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // That follows the errors that say why.
        if error.rdkafka_error_code() != Some(Code::AllBrokersDown) {
            *lock(&self.trouble) = Some((reason.into(), error.rdkafka_error_code()));
        }
    }
}

impl ConsumerContext for News {
    /// The reader makes the change, once the job has finished what it read.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, kind: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        let change = match kind {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => Rebalance::Assign(partitions.clone()),
            _ => Rebalance::Revoke(partitions.clone()),
        };
        if self.is_closing.load(Ordering::Relaxed) {
            let _ = change.make(consumer);
        } else {
            *lock(&self.rebalance) = Some(change);
        }
    }
}

impl Rebalance {
    pub(super) fn make(&self, consumer: &BaseConsumer<News>) -> KafkaResult<()> {
        match (self, consumer.rebalance_protocol()) {
            (Self::Assign(partitions), RebalanceProtocol::Cooperative) => consumer.incremental_assign(partitions),
            (Self::Revoke(partitions), RebalanceProtocol::Cooperative) => consumer.incremental_unassign(partitions),
            (Self::Assign(partitions), _) => consumer.assign(partitions),
            (Self::Revoke(_), _) => consumer.unassign(),
        }
    }
}

impl ProducerContext for News {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, message)) = result {
            lock(&self.undelivered).get_or_insert_with(|| (message.topic().into(), error.clone()));
        }
    }
}

/// The number of a topic's partitions, or why the job cannot use it. `poll` serves the client's events.
pub(super) fn count_partitions(client: &Client<News>, servers: &str, topic: &str, poll: impl Fn()) -> Result<i32> {
    let (started, news) = (Instant::now(), client.context());
    loop {
        let metadata = client.fetch_metadata(Some(topic), REQUEST_TIMEOUT);
        (0..100).for_each(|_| poll());
        let found = metadata.as_ref().ok().and_then(|metadata| metadata.topics().first());
        let is_late = started.elapsed() > CONNECT_TIMEOUT - REQUEST_TIMEOUT;
        match found.map(|found| (found.error().map(Code::from), found.partitions().len())) {
            Some((None, count @ 1..)) => return Ok(count as i32),
            // One that has just been made takes a moment to reach every broker.
            Some((Some(Code::UnknownTopicOrPartition), _)) if started.elapsed() > REQUEST_TIMEOUT => {
                bail!("there is no topic `{topic}` at {servers}")
            }
            Some((Some(code), _)) if is_late || matches!(code, Code::TopicAuthorizationFailed | Code::InvalidTopic) => {
                bail!("cannot use the topic `{topic}`: {code}")
            }
            _ => {}
        }
        let is_refused = matches!(*lock(&news.trouble), Some((_, Some(Code::Authentication | Code::SSL))));
        if is_late || is_refused {
            return Err(anyhow!("cannot connect to Kafka at {servers}: {}", news.trouble()));
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Says why a client could not be made, which only happens for its properties.
pub(super) fn created<T>(client: KafkaResult<T>) -> Result<T> {
    client.map_err(|error| anyhow!("its Kafka properties do not work: {error}"))
}
