//! The measure of how many spans fit in a request, in the queue and in the store.

use std::iter::Sum;
use std::ops::Add;

use opentelemetry::trace::{Event, Link, Status};
use opentelemetry::{Array, KeyValue, Value};

use crate::Span;

/// Half of the 4 MiB that a stock Collector takes, which leaves ample room for the resource.
const MAX_BYTES: usize = 2 << 20;
/// What Google's Telemetry API takes in one `ResourceSpans`. Batches of ordinary spans never come near it, so it
/// applies everywhere, also to a Collector that forwards to Google.
const MAX_ATTRIBUTES: usize = 8192;
/// Covers an array's item both in memory and on the wire, apart from its text.
const ITEM_BYTES: usize = 32;

/// How much some spans count against the limits of a request and of the queue.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub spans: usize,
    /// At least their encoded size, and about their size in memory.
    pub bytes: usize,
    /// Those of events, links and scopes too.
    pub attributes: usize,
}

impl Load {
    /// The most that one request may hold.
    pub fn limit(spans: usize, resource_attributes: usize) -> Self {
        Self { spans, bytes: MAX_BYTES, attributes: MAX_ATTRIBUTES.saturating_sub(resource_attributes) }
    }

    pub fn is_within(self, limit: Self) -> bool {
        self.spans <= limit.spans && self.bytes <= limit.bytes && self.attributes <= limit.attributes
    }

    fn of_bytes(bytes: usize) -> Self {
        Self { bytes, ..Self::default() }
    }

    fn of_attributes<'a>(attributes: impl IntoIterator<Item = &'a KeyValue>) -> Self {
        let load = |attribute: &KeyValue| {
            let bytes = size_of::<KeyValue>() + attribute.key.as_str().len() + value_bytes(&attribute.value);
            Self { spans: 0, bytes, attributes: 1 }
        };
        attributes.into_iter().map(load).sum()
    }

    pub fn of_span(span: &Span) -> Self {
        let bytes = size_of::<Span>() + span.name.len() + span.context.state.as_deref().map_or(0, str::len);
        let mut load = Self { spans: 1, bytes, attributes: 0 }
            + Self::of_attributes(span.attribution)
            + Self::of_attributes(&span.attributes);
        // Each span might be the only one of its scope in a request.
        if let Some(scope) = &span.scope {
            let texts = [Some(scope.name()), scope.version(), scope.schema_url()];
            let bytes = texts.into_iter().flatten().map(str::len).sum();
            load = load + Self::of_bytes(bytes) + Self::of_attributes(scope.attributes());
        }
        if let Some(details) = &span.details {
            let message = if let Status::Error { description } = &details.status { description.len() } else { 0 };
            load = load
                + Self::of_bytes(size_of_val(&**details) + message)
                + details.events.iter().map(Self::of_event).sum()
                + details.links.iter().map(Self::of_link).sum();
        }
        load
    }

    fn of_event(event: &Event) -> Self {
        Self::of_bytes(size_of::<Event>() + event.name.len()) + Self::of_attributes(&event.attributes)
    }

    fn of_link(link: &Link) -> Self {
        let state = link.span_context.trace_state().header();
        Self::of_bytes(size_of::<Link>() + state.len()) + Self::of_attributes(&link.attributes)
    }
}

fn value_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.as_str().len(),
        Value::Array(Array::String(items)) => items.iter().map(|text| ITEM_BYTES + text.as_str().len()).sum(),
        Value::Array(Array::Bool(items)) => ITEM_BYTES * items.len(),
        Value::Array(Array::I64(items)) => ITEM_BYTES * items.len(),
        Value::Array(Array::F64(items)) => ITEM_BYTES * items.len(),
        _ => 0,
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            spans: self.spans + other.spans,
            bytes: self.bytes + other.bytes,
            attributes: self.attributes + other.attributes,
        }
    }
}

impl Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), Add::add)
    }
}
