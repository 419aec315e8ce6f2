//! `WriteToKafka`.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Result, ensure};
use dofn_engine::{Mark, Opening, Setup, Sink, Writer};
use dofn_model::pipeline::Error;
use dofn_model::pipeline::schema::OneOrMany;
use dofn_model::{Bundle, Element};
use dofn_telemetry::Span;
use opentelemetry::trace::SpanKind;
use rdkafka::producer::Producer as _;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::client::count_partitions;
use super::limits::Limits;
use super::log::Place;
use super::producer::Producer;
use super::{Common, Properties, Transaction};
use crate::broker::decoder::Format;
use crate::broker::lock;
use crate::broker::message::{Headers, Message};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Config {
    #[serde(rename = "bootstrap_servers")]
    #[schemars(with = "OneOrMany<String>")]
    _servers: IgnoredAny,
    #[serde(rename = "producer_config_updates", alias = "producer_config")]
    #[schemars(with = "Option<std::collections::BTreeMap<String, String>>")]
    _properties: Option<IgnoredAny>,
    topic: String,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    exactly_once: bool,
    tracing: Option<bool>,
}

pub(super) struct KafkaSink {
    properties: Properties,
    topic: String,
    format: Format,
    headers: Headers,
    exactly_once: bool,
    common: Arc<Common>,
    limits: OnceLock<Limits>,
}

impl KafkaSink {
    pub(super) fn new(setup: &Setup<'_>) -> Result<Self, Error> {
        let (Config { topic, format, exactly_once, tracing, .. }, config) = (setup.config.read()?, setup.config);
        super::check_topics(config, std::slice::from_ref(&topic))?;
        let key = if config.get("producer_config").is_some() { "producer_config" } else { "producer_config_updates" };
        let (properties, common) = (Properties::read(setup, key)?, setup.common::<Common>());
        if !exactly_once && properties.get("transactional.id").is_some() {
            return Err(config.error_in(key, "a `transactional.id` needs `exactly_once: true`"));
        } else if exactly_once && *common.exactly_once.get_or_init(|| properties.clone()) != properties {
            let problem =
                "the sinks with `exactly_once` share one transaction, so they need the same servers and properties";
            return Err(config.error_in("exactly_once", problem));
        }
        let headers = Headers { own: true, context_prefix: tracing.unwrap_or(true).then_some("") };
        Ok(Self { properties, topic, format, headers, exactly_once, common, limits: OnceLock::new() })
    }
}

impl Sink for KafkaSink {
    fn writes_context(&self) -> bool {
        self.headers.context_prefix.is_some()
    }

    fn encode(&self, bundle: &Bundle, first: usize, out: &mut Vec<u8>) -> Result<(), (usize, String)> {
        let limits = self.limits.get().ok_or_else(|| (first, "the sink is not open".to_owned()))?;
        let (times, format) = (limits.times(), if bundle.is_json { Format::Raw } else { self.format });
        out.reserve(if first == 0 { bundle.bytes() + 20 * bundle.len() } else { 0 });
        (first..bundle.len()).try_for_each(|row| {
            let mut encode = || {
                let mut message = Message::of(bundle.get(row), self.headers)?;
                // A dead letter keeps its original bytes, whatever they are, and gives up a time that would be refused again.
                match bundle.failures.get(row) {
                    Some(_) => drop(message.timestamp.take_if(|micros| !times.contains(micros))),
                    None => message.value.iter().try_for_each(|value| format.check(value))?,
                }
                limits.check(&message, &times).map(|()| message.write(out))
            };
            encode().map_err(|reason| (row, reason))
        })
    }

    fn describe(&self, element: &Element<'_>, span: &mut Span) {
        span.kind = SpanKind::Producer;
        span.attributes = super::span_attributes("send", &self.topic, element.key, element.value);
    }

    fn open(&self, opening: Opening<'_>) -> Result<Box<dyn Writer>> {
        let mut plain = self.properties.clone();
        plain.0.remove("transactional.id");
        let new = |size| Producer::new(&plain, &[size], None, opening.link.clone());
        let probe = new(1 << 20)?;
        count_partitions(probe.client.client(), plain.servers(), &self.topic, || probe.client.poll(Duration::ZERO))?;
        let (topic, size) =
            (self.topic.clone(), self.limits.get_or_init(|| Limits::of(&plain, &self.topic, &opening.link)).bytes);
        if self.exactly_once {
            return Ok(Box::new(Transactional {
                transaction: Transaction::join(&self.common, &topic, size, &opening)?,
                topic,
            }));
        }
        if let Some((resumption, place)) = opening.resumption.and_then(|it| Some((it, it.place?))) {
            let is_pending = Place::deserialize(place)?.file(resumption.folder).is_some_and(|file| file.exists());
            ensure!(
                !is_pending,
                "its last transaction may not be committed; run the job once more with `exactly_once`"
            );
        }
        Ok(Box::new(Plain { producer: new(size)?, topic }))
    }
}

struct Plain {
    producer: Producer,
    topic: String,
}

impl Writer for Plain {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.producer.send(&self.topic, bytes)
    }

    fn mark(&mut self) -> Result<Option<Mark>> {
        self.producer.flush().map(|()| None)
    }

    fn prepare(&mut self) -> Result<()> {
        self.producer.flush()
    }
}

/// Its transaction ends at barriers, of which the job's last comes after all that it writes.
struct Transactional {
    transaction: Arc<Mutex<Transaction>>,
    topic: String,
}

impl Writer for Transactional {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        lock(&self.transaction).write(&self.topic, bytes)
    }

    fn mark(&mut self) -> Result<Option<Mark>> {
        let (place, [to_sync, to_commit]) =
            (lock(&self.transaction).place()?, [(); 2].map(|()| self.transaction.clone()));
        let (sync, publish) = (Box::new(move || lock(&to_sync).sync()), Box::new(move || lock(&to_commit).commit()));
        Ok(Some(Mark { place, sync, publish: Some(publish) }))
    }

    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }
}
