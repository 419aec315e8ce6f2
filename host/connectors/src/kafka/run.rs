//! Records of one partition that came one after another, on their way to becoming a batch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use dofn_engine::{Batch, Foresight};
use dofn_model::time::{self, NO_TIMESTAMP};
use dofn_model::{Bundle, TraceContext};
use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Header, Headers};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::broker::decoder::Decoder;

/// A partition, as its batches name it.
pub(super) struct Origin {
    pub split: usize,
    pub topic: String,
    pub partition: i32,
    pub group: Option<String>,
    /// `TOPIC/PARTITION@`.
    pub name: Arc<str>,
}

pub(super) struct Run {
    pub origin: Arc<Origin>,
    pub bundle: Bundle,
    /// The bytes of the values and the keys.
    pub bytes: usize,
    failures: Vec<(usize, String)>,
}

impl Run {
    pub(super) fn new(origin: Arc<Origin>) -> Self {
        Self {
            bundle: Bundle { source: Some(origin.name.clone()), ..Bundle::default() },
            origin,
            bytes: 0,
            failures: Vec::new(),
        }
    }

    /// The offset after its last.
    pub(super) fn next_offset(&self) -> Option<i64> {
        self.bundle.lines.last().map(|&line| line as i64)
    }

    #[inline]
    pub(super) fn push(&mut self, record: &BorrowedMessage<'_>, tracing: bool) {
        let (row, bundle) = (self.bundle.len(), &mut self.bundle);
        bundle.values.push(record.payload());
        bundle.keys.put(row, record.key());
        bundle.lines.push(record.offset() as u64 + 1);
        self.bytes += record.payload_len() + record.key_len();

        let time = record.timestamp().to_millis().map(|millis| millis.saturating_mul(1_000));
        bundle.timestamps.push(time.filter(|time| time::RANGE.contains(time)).unwrap_or(NO_TIMESTAMP));
        if time.is_some_and(|time| !time::RANGE.contains(&time)) {
            self.failures.push((row, "the record's timestamp is outside the years 0 to 9998".into()));
        }
        let Some(headers) = record.headers() else { return };
        // The library panics on a name that is not UTF-8.
        match catch_unwind(AssertUnwindSafe(|| headers.iter().collect::<Vec<_>>())) {
            Ok(headers) => {
                let pairs = headers.iter().map(|Header { key, value }| (key.as_bytes(), *value));
                let before = bundle.headers.bytes();
                bundle.headers.put(row, pairs.filter(|(name, _)| tracing || !TraceContext::is_header(name)));
                self.bytes += bundle.headers.bytes() - before;
            }
            Err(_) if self.failures.last().is_some_and(|(last, _)| *last == row) => {}
            Err(_) => self.failures.push((row, "the name of one of the record's headers is not text".into())),
        }
    }

    pub(super) fn into_batch(self, decoder: Arc<Decoder>, later: Arc<Foresight>) -> Batch {
        let Self { origin, bundle, failures, .. } = self;
        let (split, name) = (origin.split, origin.name.clone());
        let decode = Box::new(move |mut bundle: Bundle| {
            if later.needs_ids {
                bundle.ids = bundle.lines.iter().map(|&line| xxh3_128_with_seed(name.as_bytes(), line)).collect();
            }
            decoder.decode(bundle, failures, &later)
        });
        let describe = Box::new(move |bundle: &Bundle, row: usize, span: &mut dofn_telemetry::Span| {
            span.kind = SpanKind::Consumer;
            span.attributes =
                super::span_attributes("receive", &origin.topic, bundle.keys.get(row), bundle.values.get(row));
            span.attributes.push(KeyValue::new("messaging.destination.partition.id", origin.partition.to_string()));
            span.attributes.push(KeyValue::new("messaging.kafka.offset", bundle.lines[row] as i64 - 1));
            span.attributes
                .extend(origin.group.clone().map(|group| KeyValue::new("messaging.consumer.group.name", group)));
        });
        Batch { split, bundle, drops_repeats: false, decode, describe }
    }
}
