//! One call, and its client span.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};

use dofn_model::TraceContext;
use dofn_model::trace::{TRACEPARENT, TRACESTATE};
use dofn_telemetry::{Ids, Span, StepSpan, VersionMetrics};
use http::{HeaderMap, HeaderValue};
use opentelemetry::trace::{Event, SpanKind, Status};
use opentelemetry::{KeyValue, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Account, Error, Grants};

/// An instance's further calls wait, so that it cannot use up the process's sockets.
const MAX_OPEN_CALLS: usize = 32;
const MAX_SPANS: usize = 1_000;
const MAX_TEXT: usize = 4 << 10;
const MAX_NAME: usize = 1_024;
const ABANDONED: &str = "the element ended or gave up before the call did";

/// Begins the calls of one instance.
pub struct Caller {
    grants: Arc<Grants>,
    metrics: Arc<VersionMetrics>,
    account: Arc<Account>,
    open: Arc<Semaphore>,
    step: StepSpan,
    ids: Ids,
    /// Those since the last [`Caller::end_element`].
    calls: usize,
    log: Option<SpanLog>,
}

/// An element's client spans, each with whether it has ended. They are here from their start, so that a call that
/// hangs is in the trace of the element that it fails.
type SpanLog = Arc<Mutex<Vec<(Span, bool)>>>;

fn lock(log: &SpanLog) -> MutexGuard<'_, Vec<(Span, bool)>> {
    log.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Caller {
    /// For an instance whose memory is in `account`. Its spans are attributed as `step` is.
    pub fn new(grants: Arc<Grants>, step: StepSpan, metrics: Arc<VersionMetrics>, account: Arc<Account>) -> Self {
        let open = Arc::new(Semaphore::new(MAX_OPEN_CALLS));
        Self { grants, metrics, account, open, step, ids: Ids::new(), calls: 0, log: None }
    }

    /// Its step's grants.
    pub fn grants(&self) -> &Grants {
        &self.grants
    }

    /// Begins a call under `parent`. If that is sampled, the call has a span.
    pub fn begin(&mut self, parent: Option<&TraceContext>) -> Call {
        let (mut context, mut span) = (parent.cloned(), None);
        self.calls += 1;
        if parent.is_some_and(TraceContext::is_sampled) {
            let log = self.log.get_or_insert_default();
            let mut spans = lock(log);
            if spans.len() < MAX_SPANS {
                let own = self.step.start(parent, SystemTime::now(), &mut self.ids);
                (context, span) = (Some(own.context.clone()), Some((log.clone(), spans.len())));
                spans.push((Span { kind: SpanKind::Client, name: "Call".into(), ..own }, false));
            } else {
                self.metrics.dropped_spans.add(1);
            }
        }
        let (grants, metrics, account, open) =
            (self.grants.clone(), self.metrics.clone(), self.account.clone(), self.open.clone());
        Call { grants, metrics, account, open, turn: None, context, span, started: Instant::now(), is_waiting: true }
    }

    /// Whether there were calls since the last time, and their spans. One that is still running ends here.
    pub fn end_element(&mut self) -> (bool, Vec<Span>) {
        let spans = self.log.take().map(|log| std::mem::take(&mut *lock(&log))).unwrap_or_default();
        let end = |(mut span, has_ended): (Span, bool)| {
            if !has_ended {
                span.end = SystemTime::now();
                span.details_mut().status = Status::error(ABANDONED);
            }
            span
        };
        (std::mem::take(&mut self.calls) > 0, spans.into_iter().map(end).collect())
    }
}

/// A call that a plugin is making. Its span ends when it is dropped.
pub struct Call {
    pub(crate) grants: Arc<Grants>,
    pub(crate) metrics: Arc<VersionMetrics>,
    pub(crate) account: Arc<Account>,
    open: Arc<Semaphore>,
    turn: Option<OwnedSemaphorePermit>,
    /// What the server is told.
    context: Option<TraceContext>,
    span: Option<(SpanLog, usize)>,
    started: Instant,
    /// Whether dropping it would cut off a wait for the server.
    pub(crate) is_waiting: bool,
}

/// A plugin's text, cut to what a span keeps of it.
pub(crate) fn clip(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT)].into()
}

impl Call {
    /// Waits until the instance may have another call open.
    pub(crate) async fn take_turn(&mut self) {
        self.turn = self.open.clone().acquire_owned().await.ok();
    }

    /// Changes its span, if it has one.
    pub(crate) fn record(&self, change: impl FnOnce(&mut Span)) {
        if let Some((log, position)) = &self.span
            && let Some((span, _)) = lock(log).get_mut(*position)
        {
            change(span);
        }
    }

    pub(crate) fn name(&self, name: impl FnOnce() -> Cow<'static, str>) {
        self.record(|span| {
            span.name = name();
            if span.name.len() > MAX_NAME {
                span.name = span.name[..span.name.floor_char_boundary(MAX_NAME)].to_owned().into();
            }
        });
    }

    pub(crate) fn set<V: Into<Value>>(&self, key: &'static str, value: impl FnOnce() -> V) {
        self.record(|span| {
            span.attributes.retain(|attribute| attribute.key.as_str() != key);
            span.attributes.push(KeyValue::new(key, value()));
        });
    }

    pub(crate) fn set_server(&self, host: &str, port: u16) {
        self.set("server.address", || clip(host.trim_matches(['[', ']'])));
        self.set("server.port", || i64::from(port));
    }

    pub(crate) fn event(&self, name: &'static str, attributes: impl FnOnce() -> Vec<KeyValue>) {
        self.record(|span| span.details_mut().events.push(Event::new(name, SystemTime::now(), attributes(), 0)));
    }

    pub(crate) fn fail(&self, class: &str, description: &str) {
        self.metrics.failed_calls.add(1);
        self.set("error.type", || class.to_owned());
        self.record(|span| span.details_mut().status = Status::error(clip(description)));
    }

    /// Notes that it has its answer, which may be an error.
    pub(crate) fn conclude<T>(&mut self, result: Result<T, Error>) -> Result<T, Error> {
        self.is_waiting = false;
        result.inspect_err(|error| self.fail(error.cause.name(), &error.message))
    }

    /// Puts its context in place of any that the plugin has set.
    pub(crate) fn propagate(&self, headers: &mut HeaderMap) {
        let context = self.context.as_ref();
        let state = context.and_then(|context| context.state.as_deref().map(String::from));
        for (name, value) in [(TRACEPARENT, context.map(TraceContext::traceparent)), (TRACESTATE, state)] {
            match value.and_then(|value| HeaderValue::try_from(value).ok()) {
                Some(value) => headers.insert(name, value),
                None => headers.remove(name),
            };
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.is_waiting {
            self.fail("abandoned", ABANDONED);
        }
        self.metrics.calls.add(1);
        self.metrics.time_in_calls.add(self.started.elapsed());
        if let Some((log, position)) = &self.span
            && let Some((span, has_ended)) = lock(log).get_mut(*position)
        {
            (span.end, *has_ended) = (SystemTime::now(), true);
        }
    }
}
