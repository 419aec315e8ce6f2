//! What a topic would refuse. A message that it can never take fails as an element, before it is sent.

use std::ops::RangeInclusive;

use dofn_engine::Link;
use dofn_model::time::Clock;
use dofn_model::units::show_size;
use dofn_telemetry::Level;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;

use super::Properties;
use crate::broker::CONNECT_TIMEOUT;
use crate::broker::message::Message;

/// The broker's default.
const MAX_BYTES: usize = 1_048_588;
/// At most, for a batch and its one record, and for each header.
const OVERHEAD: usize = 61 + 36;
const HEADER_OVERHEAD: usize = 10;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Of a batch.
    pub bytes: usize,
    needs_keys: bool,
    /// How many milliseconds a timestamp may be before and after the broker's time.
    before: i64,
    after: i64,
}

impl Limits {
    /// A client that may not read the topic's settings gets the usual ones.
    pub(super) fn of(properties: &Properties, topic: &str, link: &Link) -> Self {
        let mut config = properties.over(&[]);
        let describe = |admin: AdminClient<DefaultClientContext>| {
            let options = AdminOptions::new().request_timeout(Some(CONNECT_TIMEOUT));
            futures::executor::block_on(admin.describe_configs(&[ResourceSpecifier::Topic(topic)], &options))
                .ok()?
                .pop()?
                .ok()
        };
        let settings = config.remove("transactional.id").create().ok().and_then(describe);
        let setting = |name: &str| settings.as_ref()?.get(name)?.value.as_deref();
        if setting("max.message.bytes").is_none() {
            link.log(
                Level::Warn,
                format!("it may not describe `{topic}`, so a record that the topic refuses will fail the job"),
            );
        }
        let is_ours = setting("message.timestamp.type") == Some("CreateTime");
        let span = |name| setting(name).filter(|_| is_ours).and_then(|it| it.parse().ok()).unwrap_or(i64::MAX);
        let sizes = [setting("max.message.bytes"), properties.get("message.max.bytes")];
        Self {
            bytes: sizes.into_iter().filter_map(|size| size?.parse().ok()).min().unwrap_or(MAX_BYTES),
            needs_keys: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            before: span("message.timestamp.before.max.ms"),
            after: span("message.timestamp.after.max.ms"),
        }
    }

    /// The event times that it takes now.
    pub(super) fn times(&self) -> RangeInclusive<i64> {
        let (now, [before, after]) =
            (Clock::default().now(), [self.before, self.after].map(|it| it.saturating_mul(1_000)));
        now.saturating_sub(before).max(0)..=now.saturating_add(after)
    }

    #[inline]
    pub(super) fn check(&self, message: &Message<'_>, times: &RangeInclusive<i64>) -> Result<(), String> {
        let size = message.size() + OVERHEAD + HEADER_OVERHEAD * message.headers.len();
        if size > self.bytes {
            let [size, limit] = [size, self.bytes].map(show_size);
            Err(format!("the record has {size}, over the topic's limit of {limit} (`max.message.bytes`)"))
        } else if self.needs_keys && message.key.is_none() {
            Err("the record has no key, which a compacted topic needs".into())
        } else if message.timestamp.is_some_and(|micros| !times.contains(&micros)) {
            Err("the event time is before 1970, or further from now than the topic allows (`message.timestamp.*.max.ms`)".into())
        } else {
            Ok(())
        }
    }
}
