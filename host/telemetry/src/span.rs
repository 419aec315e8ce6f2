//! A span as plain data, cheap to make on a worker.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use dofn_model::TraceContext;
use opentelemetry::trace::{Event, Link, SpanContext, SpanKind, Status, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue, TraceFlags};

/// The attributes that the host puts on every span of one step: `dofn.step` and, for a plugin, `dofn.plugin.*`.
pub type Attribution = &'static [KeyValue];

/// One finished or running span.
#[derive(Clone, Debug)]
pub struct Span {
    /// The span's own ids.
    pub context: TraceContext,
    /// Zero for the root of a trace.
    pub parent_id: u64,
    /// Whether the parent belongs to another process.
    pub parent_is_remote: bool,
    /// What the span is called.
    pub name: Cow<'static, str>,
    /// The span's role, such as client or producer.
    pub kind: SpanKind,
    /// When it started.
    pub start: SystemTime,
    /// When it ended; the same as `start` until then.
    pub end: SystemTime,
    /// The step, and the plugin, that caused it.
    pub attribution: Attribution,
    /// The tracer that a guest named. None is the host's own.
    pub scope: Option<Arc<InstrumentationScope>>,
    /// Attributes beyond the attribution.
    pub attributes: Vec<KeyValue>,
    /// What few spans have, boxed to keep the others small.
    pub details: Option<Box<SpanDetails>>,
}

impl Span {
    /// Its details, to change.
    pub fn details_mut(&mut self) -> &mut SpanDetails {
        self.details.get_or_insert_default()
    }

    /// From its start to its end.
    pub fn duration(&self) -> Duration {
        self.end.duration_since(self.start).unwrap_or_default()
    }

    /// The name of the step that caused it.
    pub fn step(&self) -> Cow<'static, str> {
        self.attribution.first().map_or("".into(), |step| step.value.as_str())
    }

    /// The description of its status, if that is an error.
    pub fn error(&self) -> Option<&str> {
        match &self.details.as_ref()?.status {
            Status::Error { description } => Some(description),
            Status::Ok | Status::Unset => None,
        }
    }

    /// Relates it to another span.
    pub fn add_link(&mut self, target: &TraceContext) {
        let (state, flags) =
            (target.state.as_deref().map_or(TraceState::NONE, trace_state), TraceFlags::new(target.flags));
        let context = SpanContext::new(target.trace_id.into(), target.span_id.into(), flags, false, state);
        self.details_mut().links.push(Link::with_context(context));
    }

    /// Adds an `exception` event.
    pub fn add_exception(&mut self, time: SystemTime, class: &str, message: &str, stacktrace: &str) {
        let attributes =
            exception_attributes(class, message, stacktrace).map(|(key, text)| KeyValue::new(key, text.to_string()));
        self.details_mut().events.push(Event::new(EXCEPTION, time, attributes.collect(), 0));
    }
}

/// The library refuses some keys with `@` that W3C Trace Context Level 2 allows. Those cost only their own entries.
fn trace_state(header: &str) -> TraceState {
    let members = header.split(',').filter(|member| member.parse::<TraceState>().is_ok());
    TraceState::from_key_value(members.filter_map(|member| member.split_once('='))).unwrap_or_default()
}

/// The name of the event that records an exception.
pub const EXCEPTION: &str = "exception";

/// The attributes that the semantic conventions give that event, without the empty ones.
pub fn exception_attributes<'a>(
    class: &'a str,
    message: &'a str,
    stacktrace: &'a str,
) -> impl Iterator<Item = (&'static str, &'a str)> {
    let parts = [("exception.type", class), ("exception.message", message), ("exception.stacktrace", stacktrace)];
    parts.into_iter().filter(|(_, text)| !text.is_empty())
}

/// The parts of a span that are usually empty.
#[derive(Clone, Debug, Default)]
pub struct SpanDetails {
    /// Whether the work succeeded.
    pub status: Status,
    /// What happened during the span.
    pub events: Vec<Event>,
    /// Related spans other than the parent.
    pub links: Vec<Link>,
    /// Attributes left out because of a limit.
    pub dropped_attributes: u32,
    /// Events left out because of a limit.
    pub dropped_events: u32,
    /// Links left out because of a limit.
    pub dropped_links: u32,
}
