//! `ReadFromPubSub`. The client extends the lease of each message until it is acknowledged, after a barrier.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use dofn_engine::{Batch, Feed, Opening, Replay, Setup, Source};
use dofn_model::pipeline::Error;
use dofn_model::time::{self, NO_TIMESTAMP};
use dofn_model::{Bundle, TraceContext, units};
use google_cloud_pubsub::client::Subscriber;
use google_cloud_pubsub::model::Message;
use google_cloud_pubsub::subscriber::handler::Handler;
use google_cloud_pubsub::subscriber::{ShutdownBehavior, ShutdownToken};
use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tonic::transport::Endpoint;
use xxhash_rust::xxh3::xxh3_128;

use super::claim::Claim;
use super::hold::Hold;
use super::{CONTEXT_PREFIX, SYSTEM, short_name};
use crate::broker::decoder::Decoder;
use crate::broker::google::{self, Google};
use crate::broker::{POLL, lock, new_owner, span_attributes};

/// The messages of a process that was killed come again after this long. It is the least that Pub/Sub allows.
const LEASE: Duration = Duration::from_secs(10);
/// After this long in an outage of a sink, a message is let go, and comes again.
const MAX_LEASE: Duration = Duration::from_secs(6 * 3_600);
const QUEUE: usize = 256;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Config {
    subscription: String,
    endpoint: Option<String>,
    id_attribute: Option<String>,
    timestamp_attribute: Option<String>,
    #[serde(default)]
    sole_reader: bool,
    #[serde(default = "default_messages")]
    max_outstanding_messages: NonZeroU32,
    #[serde(default = "default_bytes", deserialize_with = "units::size")]
    #[schemars(with = "Option<String>")]
    max_outstanding_bytes: usize,
}

fn default_messages() -> NonZeroU32 {
    const { NonZeroU32::new(100_000).unwrap() }
}

fn default_bytes() -> usize {
    256 << 20
}

#[derive(Deserialize)]
struct Marked {
    subscription: String,
    owner: Option<String>,
}

pub(super) struct PubSubSource {
    config: Arc<Config>,
    endpoint: Endpoint,
    decoder: Arc<Decoder>,
    open: Mutex<Option<Open>>,
    held: Mutex<Held>,
}

struct Open {
    runtime: Arc<Runtime>,
    claim: Claim,
    subscriber: Subscriber,
    drops_repeats: bool,
    is_resumed: bool,
    /// That of the current stream, until the source is closed.
    stream: Arc<Mutex<Option<ShutdownToken>>>,
    /// Of acknowledgements, on a subscription with exactly-once delivery. The client drops those that it has not confirmed.
    confirmations: JoinSet<()>,
}

/// The messages that are not acknowledged yet.
#[derive(Default)]
struct Held {
    /// Those from before the last mark.
    marked: Vec<Handler>,
    later: Vec<Handler>,
    later_bytes: usize,
}

type Received = Result<(Message, Handler)>;

impl PubSubSource {
    pub(super) fn new(setup: &Setup<'_>) -> Result<Self, Error> {
        let mut node = setup.config.clone();
        if node.get("topic").is_some() {
            return Err(node.error_in(
                "topic",
                "name a `subscription` to the topic; only that keeps messages while the job is down",
            ));
        }
        let (decoder, config) = (Decoder::take(&mut node)?, node.read::<Config>()?);
        let endpoint = super::locate(&node, "subscription", &config.subscription, config.endpoint.clone())?;
        Ok(Self { config: config.into(), endpoint, decoder, open: Mutex::default(), held: Mutex::default() })
    }

    /// Starts a task that polls the stream, and opens another when the client gives up on one that may work again.
    fn start(&self, open: &Open) -> mpsc::Receiver<Received> {
        let (sender, received) = mpsc::channel(QUEUE);
        let (config, subscriber, current, claim) =
            (self.config.clone(), open.subscriber.clone(), open.stream.clone(), open.claim.clone());
        let lost_claim = sender.clone();
        let forward = async move {
            while !sender.is_closed() {
                let mut stream = (subscriber.subscribe(&config.subscription))
                    .set_max_outstanding_messages(config.max_outstanding_messages.get())
                    .set_max_outstanding_bytes(config.max_outstanding_bytes as i64)
                    .set_max_lease_extension(LEASE)
                    .set_max_lease(MAX_LEASE)
                    .set_shutdown_behavior(ShutdownBehavior::NackImmediately)
                    .build();
                *lock(&current) = Some(stream.shutdown_token());
                let may_pass = |code: &str| ["CANCELLED", "UNKNOWN"].contains(&code);
                while let Some(next) = stream.next().await
                    && !next
                        .as_ref()
                        .is_err_and(|error| error.status().is_some_and(|status| may_pass(status.code.name())))
                {
                    if sender.send(next.map_err(Into::into)).await.is_err() {
                        // The leases of what the job has taken end with the stream.
                        std::future::pending::<()>().await;
                    }
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        open.runtime.spawn(forward);
        open.runtime.spawn(async move { lost_claim.send(Err(claim.watch().await)).await.is_ok() });
        received
    }

    /// Adds a message, and gives its id.
    fn push(&self, bundle: &mut Bundle, message: Message) -> String {
        let (row, Message { data, attributes, message_id, publish_time, ordering_key, .. }) = (bundle.len(), message);
        let own_id = self.config.id_attribute.as_ref().and_then(|name| attributes.get(name));
        bundle
            .ids
            .push(xxh3_128(format!("{}{}", u8::from(own_id.is_some()), own_id.unwrap_or(&message_id)).as_bytes()));
        bundle.values.push(Some(&data));
        bundle.keys.put(row, Some(ordering_key.as_bytes()).filter(|key| !key.is_empty()));
        bundle
            .timestamps
            .push(publish_time.map_or(NO_TIMESTAMP, |it| it.seconds() * 1_000_000 + i64::from(it.nanos()) / 1_000));
        bundle.lines.push(row as u64 + 1);

        // A context in Google's attributes becomes the usual headers, and comes before one that is in those already.
        let has_googles = attributes.contains_key(&format!("{CONTEXT_PREFIX}traceparent"));
        let header = |(name, value): (&'_ String, &'_ String)| -> Option<(String, String)> {
            let plain = name.strip_prefix(CONTEXT_PREFIX).filter(|plain| TraceContext::is_header(plain.as_bytes()));
            let is_dropped = match plain {
                Some(_) => !self.decoder.tracing,
                None => TraceContext::is_header(name.as_bytes()) && (has_googles || !self.decoder.tracing),
            };
            (!is_dropped).then(|| (plain.unwrap_or(name).into(), value.clone()))
        };
        let mut headers: Vec<_> = attributes.iter().filter_map(header).collect();
        headers.sort();
        bundle.headers.put(row, headers.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes()))));
        message_id
    }

    fn batch(&self, bundle: Bundle, ids: Vec<String>, drops_repeats: bool, feed: &Feed<'_>) -> Batch {
        let (config, decoder, later) = (self.config.clone(), self.decoder.clone(), feed.foresight());
        let decode = Box::new(move |mut bundle: Bundle| {
            let failures = config.timestamp_attribute.iter().flat_map(|name| set_times(&mut bundle, name)).collect();
            decoder.decode(bundle, failures, &later)
        });
        let subscription = short_name(&self.config.subscription).to_owned();
        let describe = Box::new(move |bundle: &Bundle, row: usize, span: &mut dofn_telemetry::Span| {
            span.kind = SpanKind::Consumer;
            span.attributes = span_attributes(SYSTEM, "receive", &subscription, bundle.values.get(row));
            span.attributes.push(KeyValue::new("messaging.destination.subscription.name", subscription.clone()));
            span.attributes.push(KeyValue::new("messaging.message.id", ids[bundle.lines[row] as usize - 1].clone()));
        });
        Batch { split: 0, bundle, drops_repeats, decode, describe }
    }
}

/// Takes event times from an attribute, and gives the rows that have none there.
fn set_times(bundle: &mut Bundle, name: &str) -> Vec<(usize, String)> {
    let set = |row: usize| {
        let text = bundle.headers.get(row).find(|(own, _)| *own == name.as_bytes()).and_then(|(_, value)| value);
        let time = text.map(|text| {
            time::parse(&String::from_utf8_lossy(text)).map_err(|why| format!("in the attribute `{name}`: {why}"))
        });
        let time = time.unwrap_or_else(|| Err(format!("the message has no attribute `{name}`")));
        bundle.timestamps[row] = *time.as_ref().unwrap_or(&NO_TIMESTAMP);
        Some((row, time.err()?))
    };
    (0..bundle.lines.len()).filter_map(set).collect()
}

impl Source for PubSubSource {
    fn is_bounded(&self, _: usize) -> bool {
        false
    }

    fn has_event_time(&self) -> bool {
        true
    }

    fn reads_json(&self) -> bool {
        self.decoder.reads_json()
    }

    fn replay(&self) -> Replay {
        Replay::Acknowledged
    }

    fn open(&self, Opening { link, feeds_state, resumption, .. }: Opening<'_>) -> Result<()> {
        let saved = resumption.and_then(|resumption| resumption.place).map(Marked::deserialize).transpose()?;
        let (is_resumed, feeds_state) = (saved.is_some(), feeds_state && !self.config.sole_reader);
        let owner = resumption
            .filter(|_| feeds_state)
            .map(|it| saved.and_then(|saved| saved.owner).unwrap_or_else(|| new_owner(&it)));
        let runtime = Arc::new(google::runtime()?);
        let (claim, subscriber) = runtime.block_on(async {
            let google = Google::new(self.endpoint.clone())?;
            let subscriber =
                Subscriber::builder().with_endpoint(&google.url).with_credentials(google.credentials.clone());
            let claim = Claim { google, subscription: self.config.subscription.clone(), owner, link };
            claim.take().await?;
            anyhow::Ok((claim, subscriber.build().await?))
        })?;
        let drops_repeats = resumption.is_some() || self.config.id_attribute.is_some();
        *lock(&self.open) = Some(Open {
            runtime,
            claim,
            subscriber,
            drops_repeats,
            is_resumed,
            stream: Arc::default(),
            confirmations: JoinSet::new(),
        });
        Ok(())
    }

    fn read(&self, _: usize, feed: &Feed<'_>) -> Result<()> {
        let start = |open: &Open| {
            (self.start(open), open.runtime.clone(), open.claim.link.clone(), open.drops_repeats, open.is_resumed)
        };
        let (mut received, runtime, link, drops_repeats, is_resumed) =
            lock(&self.open).as_ref().map(start).context("the source is not open")?;
        let (mut silence, mut hold) = (Some(Instant::now()), Hold::default());
        feed.reach(0, time::START_OF_TIME);
        is_resumed.then(|| hold.extend(LEASE, feed));
        feed.hand_over();
        loop {
            ensure!(!feed.is_stopping(), "the job is stopping");
            link.has_outage().then(|| hold.extend(LEASE, feed));
            hold.release_if_over(feed);
            let Ok(first) = feed.wait(|| runtime.block_on(async { tokio::time::timeout(POLL, received.recv()).await }))
            else {
                silence.take_if(|since| since.elapsed() >= feed.idle_timeout()).inspect(|_| feed.rest(0));
                continue;
            };
            let (mut bundle, mut ids, mut handlers) = (Bundle::default(), Vec::new(), Vec::new());
            let mut next = Some(first.ok_or_else(|| anyhow!("the stream of messages has ended"))?);
            while let Some(message) = next {
                let (message, handler) =
                    message.with_context(|| format!("cannot read {}", self.config.subscription))?;
                ids.push(self.push(&mut bundle, message));
                handlers.push(handler);
                next = (!feed.is_enough(bundle.len(), bundle.bytes())).then(|| received.try_recv().ok()).flatten();
            }
            hold.observe(&bundle.timestamps, feed);
            let (bytes, mut is_half_full) = (bundle.bytes(), false);
            feed.send_batch(self.batch(bundle, ids, drops_repeats, feed), || {
                let mut held = lock(&self.held);
                held.later.append(&mut handlers);
                held.later_bytes += bytes;
                is_half_full = 2 * held.later.len() >= self.config.max_outstanding_messages.get() as usize
                    || 2 * held.later_bytes >= self.config.max_outstanding_bytes;
                true
            })?;
            // The service would soon send no more until the next barrier.
            is_half_full.then(|| feed.settle());
            silence = Some(Instant::now());
        }
    }

    fn mark(&self) -> Value {
        let Held { marked, later, later_bytes } = &mut *lock(&self.held);
        marked.append(later);
        *later_bytes = 0;
        json!({"subscription": self.config.subscription, "owner": lock(&self.open).as_ref().map(|open| &open.claim.owner)})
    }

    fn resume(&self, mark: &Value) -> Result<()> {
        let (was, now) = (Marked::deserialize(mark)?.subscription, &self.config.subscription);
        ensure!(was == *now, "its subscription has changed from {was} to {now}");
        Ok(())
    }

    fn acknowledge(&self) -> Result<()> {
        let (marked, mut open) = (std::mem::take(&mut lock(&self.held).marked), lock(&self.open));
        let Some(Open { runtime, confirmations, .. }) = open.as_mut() else { return Ok(()) };
        while confirmations.try_join_next().is_some() {}
        for handler in marked {
            match handler {
                // One that fails comes again.
                Handler::ExactlyOnce(own) => {
                    drop(confirmations.spawn_on(async { _ = own.confirmed_ack().await }, runtime.handle()))
                }
                other => other.ack(),
            }
        }
        Ok(())
    }

    /// Sends the last acknowledgements, and gives back the other messages.
    fn close(&self) {
        let Some(Open { runtime, claim, stream, confirmations, .. }) = lock(&self.open).take() else { return };
        drop(std::mem::take(&mut *lock(&self.held)));
        let close = async {
            confirmations.join_all().await;
            let token = lock(&stream).take();
            if let Some(token) = token {
                token.shutdown().await;
            }
            claim.release().await;
        };
        let _ = runtime.block_on(async { tokio::time::timeout(CLOSE_TIMEOUT, close).await });
        Arc::into_inner(runtime).into_iter().for_each(Runtime::shutdown_background);
    }
}
