//! `WriteToPubSub`. The client makes the batches, and keeps the order of each ordering key.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use anyhow::{Result, anyhow};
use dofn_engine::{Link, Mark, Opening, Setup, Sink, Writer};
use dofn_model::pipeline::Error;
use dofn_model::{Bundle, Element, time};
use dofn_telemetry::Span;
use google_cloud_pubsub::client::Publisher;
use google_cloud_pubsub::publisher::PublishFuture;
use google_cloud_pubsub::retry_policy::RetryableErrors;
use opentelemetry::trace::SpanKind;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::runtime::Runtime;
use tonic::transport::Endpoint;

use super::api::publisher_client::PublisherClient;
use super::{CONTEXT_PREFIX, SYSTEM, api, short_name, unless_forbidden};
use crate::broker::decoder::Format;
use crate::broker::google::{self, Google};
use crate::broker::message::{Headers, Message};
use crate::broker::{POLL, Patience, span_attributes};

/// The service's limits. A request has 10 MB, of which some go to its framing.
const MAX_BYTES: usize = 10_000_000 - 2_000;
const MAX_ATTRIBUTES: usize = 100;
const MAX_NAME: usize = 256;
const MAX_VALUE: usize = 1_024;
const BATCH_MESSAGES: u32 = 1_000;
const BATCH_BYTES: u32 = 1_000_000;
const LINGER: Duration = Duration::from_millis(5);
/// What may be sent and not yet confirmed, counting some bytes more for each message.
const MAX_UNCONFIRMED: usize = 32 << 20;
const MESSAGE_OVERHEAD: usize = 1_024;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Config {
    topic: String,
    endpoint: Option<String>,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    publish_with_ordering_key: bool,
    timestamp_attribute: Option<String>,
    headers: Option<bool>,
    tracing: Option<bool>,
}

pub(super) struct PubSubSink {
    config: Config,
    endpoint: Endpoint,
}

impl PubSubSink {
    pub(super) fn new(setup: &Setup<'_>) -> Result<Self, Error> {
        let config: Config = setup.config.read()?;
        Ok(Self { endpoint: super::locate(setup.config, "topic", &config.topic, config.endpoint.clone())?, config })
    }

    fn message<'a>(&'a self, element: Element<'a>) -> Result<Message<'a>, String> {
        let Config { format, publish_with_ordering_key, timestamp_attribute, headers, .. } = &self.config;
        let value = element.value.ok_or("the element is a tombstone, which a message cannot be")?;
        element.failure.map_or_else(|| format.check(value), |_| Ok(()))?;
        let rule =
            Headers { own: headers.unwrap_or(true), context_prefix: self.writes_context().then_some(CONTEXT_PREFIX) };
        let mut message = Message::of(element, rule)?;
        message.key.take_if(|_| !publish_with_ordering_key);
        if let Some((name, at)) = timestamp_attribute.as_deref().zip(message.timestamp) {
            message.headers.retain(|(own, _)| own != name);
            message.headers.push((name.into(), Some(time::display(at).to_string().into_bytes().into())));
        }
        check(&message).map(|()| message)
    }
}

/// Says why the service would never take a message.
fn check(message: &Message<'_>) -> Result<(), String> {
    let is_text = |bytes: &[u8]| bytes.len() <= MAX_VALUE && str::from_utf8(bytes).is_ok();
    let mut names = HashSet::new();
    for (name, value) in &message.headers {
        let problem = if !(1..=MAX_NAME).contains(&name.len())
            || (name.starts_with("goog") && !name.starts_with(CONTEXT_PREFIX))
        {
            "a name must have 1 to 256 bytes, and not start with `goog`"
        } else if !value.as_deref().is_some_and(is_text) {
            "a value must be text of up to 1,024 bytes"
        } else if !names.insert(name) {
            "a name cannot be repeated"
        } else {
            continue;
        };
        return Err(format!(
            "the header `{name:.64}` cannot be an attribute: {problem}; `headers: false` leaves them all out"
        ));
    }
    Err(if names.len() > MAX_ATTRIBUTES {
        format!("the message has {} attributes, over the limit of {MAX_ATTRIBUTES}", names.len())
    } else if message.size() > MAX_BYTES {
        format!("the message has {} bytes, over the limit of 10 MB", message.size())
    } else if !message.key.is_none_or(is_text) {
        "the key cannot be an ordering key, which is text of up to 1,024 bytes".into()
    } else if names.is_empty() && message.value.is_none_or(<[u8]>::is_empty) {
        "a message needs data or an attribute".into()
    } else {
        return Ok(());
    })
}

impl Sink for PubSubSink {
    fn writes_context(&self) -> bool {
        self.config.tracing.unwrap_or(true)
    }

    fn encode(&self, bundle: &Bundle, first: usize, out: &mut Vec<u8>) -> Result<(), (usize, String)> {
        (first..bundle.len())
            .try_for_each(|row| self.message(bundle.get(row)).map(|it| it.write(out)).map_err(|why| (row, why)))
    }

    fn describe(&self, element: &Element<'_>, span: &mut Span) {
        span.kind = SpanKind::Producer;
        span.attributes = span_attributes(SYSTEM, "send", short_name(&self.config.topic), element.value);
    }

    fn open(&self, Opening { link, .. }: Opening<'_>) -> Result<Box<dyn Writer>> {
        let (runtime, topic) = (google::runtime()?, self.config.topic.clone());
        let (publisher, url) = runtime.block_on(async {
            let google = Google::new(self.endpoint.clone())?;
            let get = async |channel, request| PublisherClient::new(channel).get_topic(request).await;
            let found = unless_forbidden(google.call(api::GetTopicRequest { topic: topic.clone() }, get).await);
            found.map_err(|status| anyhow!("cannot write to {topic}: {}", google.explain(&status)))?;
            let publisher =
                (Publisher::builder(&topic).with_endpoint(&google.url).with_credentials(google.credentials))
                    // With no limit on its attempts.
                    .with_retry_policy(RetryableErrors)
                    .set_message_count_threshold(BATCH_MESSAGES)
                    .set_byte_threshold(BATCH_BYTES)
                    .set_delay_threshold(LINGER);
            anyhow::Ok((publisher.build().await?, google.url))
        })?;
        Ok(Box::new(Publishing { publisher, topic, url, link, unconfirmed: VecDeque::new(), bytes: 0, runtime }))
    }
}

struct Publishing {
    publisher: Publisher,
    topic: String,
    url: String,
    link: Link,
    /// Each with what it counts for in `bytes`.
    unconfirmed: VecDeque<(PublishFuture, usize)>,
    bytes: usize,
    runtime: Runtime,
}

impl Publishing {
    /// Takes the confirmations that have come, and waits for more while more than `room` is unconfirmed.
    fn confirm(&mut self, room: usize) -> Result<()> {
        let Self { unconfirmed, bytes, link, runtime, topic, url, .. } = self;
        runtime.block_on(async {
            let mut patience = Patience::new(link);
            while let Some((confirmation, size)) = unconfirmed.front_mut() {
                let reply = match futures::FutureExt::now_or_never(&mut *confirmation) {
                    None if *bytes <= room => break,
                    None => tokio::time::timeout(POLL, confirmation).await.ok(),
                    reply => reply,
                };
                let Some(reply) = reply else {
                    patience.check(|| format!("{url} has not confirmed the messages"))?;
                    continue;
                };
                *bytes -= *size;
                unconfirmed.pop_front();
                reply.map_err(|error| anyhow!("cannot write to {topic}: {error}"))?;
            }
            Ok(())
        })
    }
}

impl Writer for Publishing {
    fn write(&mut self, mut encoded: &[u8]) -> Result<()> {
        while !encoded.is_empty() {
            let own = Message::read(&mut encoded)?;
            let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
            let message = google_cloud_pubsub::model::Message::new()
                .set_data(own.value.unwrap_or_default().to_vec())
                .set_ordering_key(text(own.key))
                .set_attributes(own.headers.iter().map(|(name, value)| (name.to_string(), text(value.as_deref()))));
            self.bytes += own.size() + MESSAGE_OVERHEAD;
            self.unconfirmed.push_back((self.publisher.publish(message), own.size() + MESSAGE_OVERHEAD));
        }
        self.confirm(MAX_UNCONFIRMED)
    }

    fn mark(&mut self) -> Result<Option<Mark>> {
        self.confirm(0).map(|()| None)
    }

    fn prepare(&mut self) -> Result<()> {
        self.confirm(0)
    }
}
