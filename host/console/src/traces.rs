//! Traces as JSON.

use std::collections::{BTreeSet, HashSet};
use std::time::SystemTime;

use dofn_engine::figures::EventTime;
use dofn_telemetry::{Span, Trace};
use opentelemetry::KeyValue;
use opentelemetry::trace::{Event, Link, SpanKind};
use serde_json::{Value, json};

use crate::critical_path::critical_path;

/// The attributes that name a service that a span called.
const PEERS: [&str; 3] = ["server.address", "messaging.system", "db.system.name"];
/// Of those that a summary lists to filter by.
const MAX_ATTRIBUTES: usize = 200;
const MAX_TEXT: usize = 200;

pub(crate) fn show_id(id: u128) -> String {
    format!("{id:032x}")
}

fn seconds(from: SystemTime, to: SystemTime) -> f64 {
    to.duration_since(from).unwrap_or_default().as_secs_f64()
}

fn attributes(span: &Span) -> impl Iterator<Item = &KeyValue> {
    span.attribution.iter().chain(&span.attributes)
}

fn attribute(span: &Span, key: &str) -> Option<String> {
    attributes(span).find(|own| own.key.as_str() == key).map(|own| own.value.to_string())
}

fn object<'a>(attributes: impl IntoIterator<Item = &'a KeyValue>) -> Value {
    attributes.into_iter().map(|own| (own.key.to_string(), own.value.to_string())).collect()
}

fn first(trace: &Trace) -> &Span {
    trace.spans.iter().min_by_key(|span| span.start).expect("the store gives no empty trace")
}

/// A row of the explorer, with all that it can be filtered by.
pub(crate) fn summary(trace: &Trace, service: &str) -> Value {
    let (first, spans) = (first(trace), || trace.spans.iter());
    let peers = spans().filter_map(|span| PEERS.iter().find_map(|key| attribute(span, key)));
    let version = |span: &Span| {
        let [name, version, digest] =
            ["name", "version", "digest"].map(|it| attribute(span, &format!("dofn.plugin.{it}")));
        Some(format!("{} {} ({:.19})", name?, version?, digest?))
    };
    let pair = |own: &KeyValue| format!("{}={:.MAX_TEXT$}", own.key, own.value.as_str());
    let pairs = BTreeSet::from_iter(spans().flat_map(attributes).map(pair));
    json!({
        "id": show_id(first.context.trace_id),
        "name": first.name,
        "start": EventTime::from(first.start),
        "seconds": spans().map(|span| seconds(first.start, span.end)).fold(0.0, f64::max),
        "span_count": trace.spans.len() + trace.dropped,
        "status": if spans().any(|span| span.error().is_some()) { "error" } else { "ok" },
        "services": BTreeSet::from_iter(peers.chain([service.to_owned()])),
        "steps": BTreeSet::from_iter(spans().map(Span::step)),
        "versions": BTreeSet::from_iter(spans().filter_map(version)),
        "attributes": Vec::from_iter(pairs.into_iter().take(MAX_ATTRIBUTES)),
    })
}

/// The summary, and `spans` in the order of their starts.
pub(crate) fn whole(trace: &Trace, service: &str) -> Value {
    let (mut spans, critical) = (Vec::from_iter(trace.spans.iter()), critical_path(&trace.spans));
    spans.sort_by_key(|span| span.start);
    let mut whole = summary(trace, service);
    whole["spans"] = spans.into_iter().map(|own| span(own, first(trace).start, &critical)).collect();
    whole
}

fn span(span: &Span, origin: SystemTime, critical: &HashSet<u64>) -> Value {
    let details = span.details.iter();
    let event = |event: &Event| json!({"name": event.name, "at": seconds(origin, event.timestamp), "attributes": object(&event.attributes)});
    let link = |Link { span_context: to, attributes, .. }: &Link| json!({"trace_id": to.trace_id().to_string(), "span_id": to.span_id().to_string(), "attributes": object(attributes)});
    json!({
        "id": format!("{:016x}", span.context.span_id),
        "parent": (span.parent_id != 0).then(|| format!("{:016x}", span.parent_id)),
        "parent_is_remote": span.parent_is_remote,
        "name": span.name,
        "step": span.step(),
        "role": if span.kind == SpanKind::Client { "client" } else if span.scope.is_some() { "plugin" } else { "runner" },
        "at": seconds(origin, span.start),
        "seconds": span.duration().as_secs_f64(),
        "error": span.error(),
        "is_critical": critical.contains(&span.context.span_id),
        "attributes": object(attributes(span)),
        "events": Vec::from_iter(details.clone().flat_map(|it| &it.events).map(event)),
        "links": Vec::from_iter(details.flat_map(|it| &it.links).map(link)),
    })
}
