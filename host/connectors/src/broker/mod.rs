//! What the connectors for Kafka, Pub/Sub and Spanner share.

pub(crate) mod decoder;
pub(crate) mod google;
pub(crate) mod message;
mod patience;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dofn_engine::Resumption;
use opentelemetry::KeyValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) use self::patience::Patience;

/// How long a system may take to answer when the job starts. Later, it is waited for.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a source that has nothing to read looks whether the job is stopping.
pub(crate) const POLL: Duration = Duration::from_millis(50);

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a step with checkpoints calls itself outside. It keeps that in its mark, since the folder may move.
pub(crate) fn new_owner(resumption: &Resumption<'_>) -> String {
    format!("{:016x}", xxh3_64_with_seed(rustix::system::uname().nodename().to_bytes(), resumption.job))
}

/// What the semantic conventions give every span of a message. `operation` is `receive` or `send`.
pub(crate) fn span_attributes(
    system: &'static str,
    operation: &'static str,
    destination: &str,
    value: Option<&[u8]>,
) -> Vec<KeyValue> {
    vec![
        KeyValue::new("messaging.system", system),
        KeyValue::new("messaging.operation.type", operation),
        KeyValue::new("messaging.operation.name", operation),
        KeyValue::new("messaging.destination.name", destination.to_owned()),
        KeyValue::new("messaging.message.body.size", value.map_or(0, <[u8]>::len) as i64),
    ]
}
