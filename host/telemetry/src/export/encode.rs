//! Spans as OTLP, by way of opentelemetry-proto's messages.
//!
//! Two encodings of a message, end to end, read as one with the fields of both. So a step's attributes are encoded once for
//! many spans, and each worker encodes its own spans while they are in its cache. A request only joins the pieces.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::trace::{Event, Status};
use opentelemetry::{InstrumentationScope, KeyValue, Value};
use opentelemetry_proto::tonic::common::v1::{self as common, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{self as trace, ResourceSpans, ScopeSpans, SpanFlags};
use prost::Message;
use prost::encoding::bytes::encode as nest;

use crate::{Span, SpanDetails};

/// The fields that hold a request's `ResourceSpans`, that one's `ScopeSpans`, and their spans.
const RESOURCE_SPANS: u32 = 1;
const SCOPE_SPANS: u32 = 2;
const SPANS: u32 = 2;

pub(super) fn nanos(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

fn attribute(key: &str, value: common::AnyValue) -> common::KeyValue {
    common::KeyValue { key: key.into(), value: Some(value), ..Default::default() }
}

fn text(text: String) -> common::AnyValue {
    common::AnyValue { value: Some(any_value::Value::StringValue(text)) }
}

fn attributes(all: &[KeyValue]) -> impl Iterator<Item = common::KeyValue> {
    all.iter().map(|KeyValue { key, value, .. }| match value {
        // The library would copy it twice.
        Value::String(value) => attribute(key.as_str(), text(value.as_str().into())),
        other => attribute(key.as_str(), other.clone().into()),
    })
}

pub(super) fn texts(pairs: impl IntoIterator<Item = (impl AsRef<str>, String)>) -> Vec<common::KeyValue> {
    pairs.into_iter().map(|(key, value)| attribute(key.as_ref(), text(value))).collect()
}

pub(super) fn resource(attributes: BTreeMap<String, String>) -> Resource {
    Resource { attributes: texts(attributes), ..Resource::default() }
}

pub(super) fn host_scope() -> common::InstrumentationScope {
    let (name, version) = ("dofn".into(), env!("CARGO_PKG_VERSION").into());
    common::InstrumentationScope { name, version, ..Default::default() }
}

fn without_spans(scope: Option<&InstrumentationScope>) -> ScopeSpans {
    let schema_url = scope.and_then(InstrumentationScope::schema_url).unwrap_or_default().into();
    ScopeSpans { scope: Some(scope.map_or_else(host_scope, |own| (own, None).into())), schema_url, spans: Vec::new() }
}

/// Sets all that a span has but its attribution and its details, in the allocations of the last one.
fn fill(message: &mut trace::Span, span: &Span) {
    let Span { context, parent_id, .. } = span;
    context.trace_id.to_be_bytes()[..].clone_into(&mut message.trace_id);
    context.span_id.to_be_bytes()[..].clone_into(&mut message.span_id);
    parent_id.to_be_bytes()[..if *parent_id == 0 { 0 } else { 8 }].clone_into(&mut message.parent_span_id);
    context.state.as_deref().unwrap_or_default().clone_into(&mut message.trace_state);
    span.name.as_ref().clone_into(&mut message.name);
    let remote = if span.parent_is_remote { SpanFlags::ContextIsRemoteMask as u32 } else { 0 };
    message.flags = u32::from(context.flags) | SpanFlags::ContextHasIsRemoteMask as u32 | remote;
    message.kind = trace::span::SpanKind::from(span.kind.clone()).into();
    (message.start_time_unix_nano, message.end_time_unix_nano) = (nanos(span.start), nanos(span.end));
    message.attributes.clear();
    message.attributes.extend(attributes(&span.attributes));
}

fn details(details: &SpanDetails) -> trace::Span {
    let event = |event: &Event| trace::span::Event {
        time_unix_nano: nanos(event.timestamp),
        name: event.name.to_string(),
        attributes: attributes(&event.attributes).collect(),
        dropped_attributes_count: event.dropped_attributes_count,
    };
    let message = if let Status::Error { description } = &details.status { description } else { "" };
    let code = trace::status::StatusCode::from(&details.status).into();
    trace::Span {
        status: Some(trace::Status { message: message.into(), code }),
        events: details.events.iter().map(event).collect(),
        links: details.links.iter().cloned().map(Into::into).collect(),
        dropped_attributes_count: details.dropped_attributes,
        dropped_events_count: details.dropped_events,
        dropped_links_count: details.dropped_links,
        ..Default::default()
    }
}

/// A `ScopeSpans` for each of the spans' tracers.
pub(super) fn scopes(spans: &[Span]) -> Vec<Vec<u8>> {
    let (mut scopes, mut attributions, mut encoded) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    let mut message = trace::Span { status: Some(Default::default()), ..Default::default() };
    for span in spans {
        let of_step = || trace::Span { attributes: attributes(span.attribution).collect(), ..Default::default() };
        let step = (span.attribution.as_ptr(), span.attribution.len());
        encoded.clone_from(attributions.entry(step).or_insert_with(|| of_step().encode_to_vec()));
        fill(&mut message, span);
        message.encode_raw(&mut encoded);
        span.details.iter().for_each(|own| details(own).encode_raw(&mut encoded));
        let scope = scopes.entry(span.scope.as_ref().map(Arc::as_ptr));
        nest(SPANS, &encoded, scope.or_insert_with(|| without_spans(span.scope.as_deref()).encode_to_vec()));
    }
    scopes.into_values().collect()
}

/// An `ExportTraceServiceRequest`.
pub(super) fn request(resource: &Resource, scopes: &[Vec<u8>]) -> Vec<u8> {
    let mut all = ResourceSpans { resource: Some(resource.clone()), ..Default::default() }.encode_to_vec();
    scopes.iter().for_each(|scope| nest(SCOPE_SPANS, scope, &mut all));
    let mut request = Vec::new();
    nest(RESOURCE_SPANS, &all, &mut request);
    request
}
