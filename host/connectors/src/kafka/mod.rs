//! Kafka, through librdkafka.

mod client;
mod consumption;
mod limits;
mod log;
mod producer;
mod properties;
mod reader;
mod run;
mod sink;
mod source;
mod starts;
mod transaction;

use std::sync::{Arc, Mutex, OnceLock, Weak};

use dofn_engine::Registry;
use dofn_model::pipeline::{Error, Node};
use opentelemetry::KeyValue;

use self::consumption::Consumption;
use self::properties::Properties;
use self::transaction::Transaction;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .source("ReadFromKafka", source::KafkaSource::new)
        .takes::<source::Config>()
        .takes::<crate::broker::decoder::Config>();
    registry.sink("WriteToKafka", sink::KafkaSink::new).takes::<sink::Config>();
}

/// What the Kafka steps of one pipeline share, so that one transaction can cover them all.
#[derive(Default)]
struct Common {
    /// Those of the sinks with `exactly_once`, if there are any.
    exactly_once: OnceLock<Properties>,
    /// Of the sources that are open.
    consumptions: Mutex<Vec<Arc<Consumption>>>,
    transaction: Mutex<Weak<Mutex<Transaction>>>,
}

fn check_topics(config: &Node, topics: &[String]) -> Result<(), Error> {
    let is_name = |topic: &String| {
        (1..=249).contains(&topic.len())
            && topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    let problem = "a topic's name is up to 249 letters, digits, `.`, `_` and `-`";
    if !topics.is_empty() && topics.iter().all(is_name) { Ok(()) } else { Err(config.error_in("topic", problem)) }
}

/// What the semantic conventions give every span of a message.
fn span_attributes(operation: &'static str, topic: &str, key: Option<&[u8]>, value: Option<&[u8]>) -> Vec<KeyValue> {
    let mut attributes = crate::broker::span_attributes("kafka", operation, topic, value);
    let key = key.filter(|key| key.len() <= 256).and_then(|key| str::from_utf8(key).ok());
    attributes.extend(key.map(|key| KeyValue::new("messaging.kafka.message.key", key.to_owned())));
    attributes.extend(value.is_none().then(|| KeyValue::new("messaging.kafka.message.tombstone", true)));
    attributes
}
