//! Sends encoded messages, and waits for the brokers to have them.

use std::time::Duration;

use anyhow::{Result, anyhow};
use dofn_engine::Link;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use super::Properties;
use super::client::{News, created};
use crate::broker::message::Message;
use crate::broker::{Patience, lock};

const WAIT: Duration = Duration::from_micros(500);

const DEFAULTS: &[(&str, &str)] = &[
    ("enable.idempotence", "true"),
    // The partitions that Java's producer picks.
    ("partitioner", "murmur2_random"),
    ("linger.ms", "2"),
    ("queue.buffering.max.messages", "30000"),
    ("delivery.report.only.error", "true"),
];

pub(super) struct Producer {
    pub client: BaseProducer<News>,
    link: Link,
}

impl Producer {
    /// `sizes` are the limits of the topics that it writes. Without a transaction, an outage is waited out for ever.
    pub(super) fn new(properties: &Properties, sizes: &[usize], transaction: Option<&str>, link: Link) -> Result<Self> {
        let (least, most) =
            (sizes.iter().min().map_or(1 << 20, |&it| it), sizes.iter().max().map_or(1 << 20, |&it| it));
        let [batch, message, queue] =
            [(least / 2).min(512 << 10), (most + 1_000).min(1_000_000_000), (2 * most).max(16 << 20) >> 10]
                .map(|it| it.to_string());
        let sizes = [("batch.size", &*batch), ("message.max.bytes", &message), ("queue.buffering.max.kbytes", &queue)];
        let kind = transaction.map_or(("message.timeout.ms", "0"), |id| ("transactional.id", id));
        let client = properties.over(&[DEFAULTS, &sizes, &[kind]].concat()).create_with_context(News::default());
        Ok(Self { client: created(client)?, link })
    }

    /// Serves its events, and fails if a message was not delivered.
    fn check(&self) -> Result<()> {
        self.client.poll(Duration::ZERO);
        let undelivered = lock(&self.client.context().undelivered).clone();
        undelivered.map_or(Ok(()), |(topic, error)| Err(anyhow!("the topic `{topic}` did not take a message: {error}")))
    }

    pub(super) fn has_timed_out(&self) -> bool {
        let undelivered = lock(&self.client.context().undelivered);
        undelivered.as_ref().is_some_and(|(_, error)| error.rdkafka_error_code() == Some(Code::MessageTimedOut))
    }

    fn wait(&self, patience: &mut Patience<'_>) -> Result<()> {
        std::thread::sleep(WAIT);
        self.check().and_then(|()| patience.check(|| self.client.context().trouble()))
    }

    /// Waits while its queue is full.
    pub(super) fn send(&self, topic: &str, mut encoded: &[u8]) -> Result<()> {
        while !encoded.is_empty() {
            let Message { timestamp, key, value, headers } = Message::read(&mut encoded)?;
            let mut record = BaseRecord::<[u8], [u8]>::to(topic);
            // The library takes zero for now.
            (record.key, record.payload, record.timestamp) =
                (key, value, timestamp.map(|micros| (micros / 1_000).max(1)));
            record.headers = (!headers.is_empty()).then(|| {
                let all = OwnedHeaders::new_with_capacity(headers.len());
                headers.iter().fold(all, |all, (key, value)| all.insert(Header { key, value: value.as_deref() }))
            });
            let mut patience = None;
            while let Err((error, unsent)) = self.client.send(record) {
                if error != KafkaError::MessageProduction(Code::QueueFull) {
                    return self.check().and(Err(anyhow!("cannot write to the topic `{topic}`: {error}")));
                }
                self.wait(patience.get_or_insert_with(|| Patience::new(&self.link)))?;
                record = unsent;
            }
        }
        self.check()
    }

    /// Waits until the brokers have all that it has sent.
    pub(super) fn flush(&self) -> Result<()> {
        let mut patience = Patience::new(&self.link);
        while self.client.in_flight_count() > 0 {
            self.wait(&mut patience)?;
        }
        self.check()
    }
}
