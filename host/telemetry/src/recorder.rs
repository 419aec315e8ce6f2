//! Makes the host's spans. Each thread of a job has its own [`Recorder`], so recording takes no lock.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

use dofn_model::{Bundle, Origin, TraceContext};
use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanKind, Status};

use crate::example::ExampleTrace;
use crate::sampler::{Sampler, TokenBucket};
use crate::{Attribution, Identity, Ids, SamplerSetting, Span, SpanQueue, TraceStore};

/// Spans go to the exporter in batches of at least this many, except when a recorder is flushed.
const BATCH: usize = 1_024;
/// How many unsampled elements a second get a trace because they failed.
const FAILURES_PER_SECOND: f64 = 1_000.0;

/// What the recorders of one job share.
pub struct Tracing {
    sampler: SamplerSetting,
    queue: Option<SpanQueue>,
    failures: TokenBucket,
    example: ExampleTrace,
    store: OnceLock<TraceStore>,
}

impl Tracing {
    /// Without a queue, spans are recorded but go nowhere.
    pub fn new(sampler: SamplerSetting, queue: Option<SpanQueue>) -> Arc<Self> {
        Arc::new(Self {
            sampler,
            queue,
            failures: TokenBucket::new(FAILURES_PER_SECOND),
            example: ExampleTrace::default(),
            store: OnceLock::new(),
        })
    }

    /// Makes [`Tracing::example`] give every span.
    pub fn keep_all(&self) {
        self.example.keep_all();
    }

    /// Some of the traces that are recorded after the first call of this.
    pub fn store(&self) -> &TraceStore {
        self.store.get_or_init(TraceStore::default)
    }

    /// The spans of the first trace that was sampled.
    pub fn example(&self) -> Vec<Span> {
        self.example.spans()
    }
}

/// The span that a step makes for each sampled element, such as `ProcessElement Score`.
#[derive(Clone, Copy, Debug)]
pub struct StepSpan {
    name: &'static str,
    attribution: Attribution,
}

impl StepSpan {
    /// The span of `operation` in a step. `more` follows `dofn.step` on it and on all of a guest's spans under it.
    pub fn new(operation: &str, step: &str, more: &[(&'static str, &str)]) -> Self {
        static KNOWN: Mutex<BTreeMap<String, StepSpan>> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        // One of each lives for ever, so that a span copies pointers and touches no count that threads share.
        *known.entry(format!("{:?}", (operation, step, more))).or_insert_with(|| {
            let attributes = [("dofn.step", step)].into_iter().chain(more.iter().copied());
            let attribution: Vec<_> =
                attributes.map(|(key, value)| KeyValue::new(key, &*value.to_string().leak())).collect();
            Self { name: format!("{operation} {step}").leak(), attribution: attribution.leak() }
        })
    }

    /// Starts one. Without a parent it is the root of a new trace.
    pub fn start(&self, parent: Option<&TraceContext>, start: SystemTime, ids: &mut Ids) -> Span {
        let context = match parent {
            Some(parent) => parent.child(ids.span(), true),
            None => TraceContext { trace_id: ids.trace(), span_id: ids.span(), flags: 1, remote: false, state: None },
        };
        Span {
            context,
            parent_id: parent.map_or(0, |parent| parent.span_id),
            parent_is_remote: parent.is_some_and(|parent| parent.remote),
            name: self.name.into(),
            kind: SpanKind::Internal,
            start,
            end: start,
            attribution: self.attribution,
            scope: None,
            attributes: Vec::new(),
            details: None,
        }
    }
}

/// An element that a step gave up on.
#[derive(Clone, Debug)]
pub struct Rejection {
    /// Its row in the step's input.
    pub row: usize,
    /// Why.
    pub reason: Reason,
    /// The context that its dead letter carries.
    pub context: Option<TraceContext>,
    /// The trace that shows the failure or, if it was not traced, an id that its log lines share.
    pub trace_id: u128,
    /// The plugin that failed it, if one did.
    pub plugin: Option<Arc<Identity>>,
}

/// Why an element failed.
#[derive(Clone, Debug, Default)]
pub struct Reason {
    /// What went wrong.
    pub message: String,
    /// The guest's stack, if it trapped or gave one.
    pub backtrace: Option<String>,
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.message.trim_end())?;
        self.backtrace.iter().try_for_each(|backtrace| write!(out, "\nguest backtrace:\n{}", backtrace.trim_end()))
    }
}

impl From<String> for Reason {
    fn from(message: String) -> Self {
        Self { message, backtrace: None }
    }
}

/// One thread's sampler and its finished spans.
pub struct Recorder {
    tracing: Arc<Tracing>,
    sampler: Sampler,
    spans: Vec<Span>,
    /// For the ids of new spans.
    pub ids: Ids,
}

impl Recorder {
    /// A recorder for one thread.
    pub fn new(tracing: &Arc<Tracing>) -> Self {
        let mut ids = Ids::new();
        Self { tracing: tracing.clone(), sampler: Sampler::new(tracing.sampler, &mut ids), spans: Vec::new(), ids }
    }

    /// Decides, once and for all, which of a source's elements are sampled, and gives each of those its `Read` span.
    ///
    /// The spans of rows that have `failed` are not recorded but returned, for [`Recorder::reject`].
    pub fn read(
        &mut self,
        bundle: &mut Bundle,
        read: &StepSpan,
        start: SystemTime,
        cap: Option<&TokenBucket>,
        describe: impl Fn(&Bundle, usize, &mut Span),
        failed: impl Fn(&usize) -> bool,
    ) -> BTreeMap<usize, Span> {
        let end = SystemTime::now();
        let (mut sampled, mut is_spent) = (Vec::new(), false);
        let mut has_room = || {
            is_spent = is_spent || cap.is_some_and(|cap| !cap.take());
            !is_spent
        };
        for row in 0..bundle.headers.len() {
            let Some(parent) = TraceContext::extract(bundle.headers.get(row)) else { continue };
            let context = if self.sampler.continues(&parent) && has_room() {
                sampled.push((row, read.start(Some(&parent), start, &mut self.ids)));
                parent
            } else if parent.is_sampled() {
                // W3C: a change of the sampled flag comes with a new parent id.
                parent.child(self.ids.span(), false)
            } else {
                parent
            };
            bundle.contexts.set(row, context);
        }
        let mut rows = 0..bundle.len();
        while let Some(row) = self.sampler.next_root(&mut rows, &mut self.ids) {
            if bundle.contexts.get(row).is_none() && has_room() {
                let mut span = read.start(None, start, &mut self.ids);
                span.context.trace_id = self.sampler.root_trace_id(&mut self.ids);
                sampled.push((row, span));
            }
        }
        let mut held = BTreeMap::new();
        for (row, mut span) in sampled {
            span.end = end;
            describe(bundle, row, &mut span);
            self.tracing.example.offer(span.context.trace_id);
            bundle.contexts.set(row, span.context.clone());
            if failed(&row) {
                held.insert(row, span);
            } else {
                self.record(span);
            }
        }
        held
    }

    /// Records that a row of `input` failed in a step.
    ///
    /// `span` is the step's span for the element if it has one already. If not, one is made, even for an element
    /// that was not sampled, as long as the job's budget for that lasts.
    pub fn reject(
        &mut self,
        step: &StepSpan,
        input: &Bundle,
        row: usize,
        span: Option<Span>,
        why: Reason,
    ) -> Rejection {
        let parent = input.contexts.get(row);
        let span = span.or_else(|| {
            let traced = parent.is_some_and(TraceContext::is_sampled)
                || (self.sampler.allows_failures() && self.tracing.failures.take());
            traced.then(|| step.start(parent, SystemTime::now(), &mut self.ids))
        });
        let context = span.as_ref().map(|span| &span.context).or(parent).cloned();
        let trace_id = context.as_ref().map_or_else(|| self.ids.trace(), |context| context.trace_id);
        if let Some(mut span) = span {
            match input.origin(row) {
                Some(origin) if origin.is_offset() => {
                    span.attributes.push(KeyValue::new("dofn.source.offset", origin.to_string()))
                }
                Some(Origin { source, line }) => {
                    span.attributes.push(KeyValue::new("dofn.source.file", source.to_string()));
                    span.attributes.push(KeyValue::new("dofn.source.line", line as i64));
                }
                None => {}
            }
            span.add_exception(span.end, "", &why.message, why.backtrace.as_deref().unwrap_or_default());
            span.details_mut().status = Status::error(why.message.clone());
            self.record(span);
        }
        Rejection { row, reason: why, context, trace_id, plugin: None }
    }

    /// Takes a finished span.
    pub fn record(&mut self, span: Span) {
        self.tracing.example.observe(&span);
        if self.tracing.queue.is_some() || self.tracing.store.get().is_some() {
            self.spans.push(span);
        }
    }

    /// Its spans, for another recorder to [`keep`](Recorder::keep).
    pub fn take(&mut self) -> Vec<Span> {
        std::mem::take(&mut self.spans)
    }

    /// Adds spans that another recorder has recorded.
    pub fn keep(&mut self, spans: Vec<Span>) {
        self.spans.extend(spans);
    }

    /// Hands the spans to the store and the exporter, and waits if that is behind.
    pub async fn flush(&mut self) {
        if self.spans.is_empty() {
            return;
        }
        let next = Vec::with_capacity(self.spans.len().min(BATCH));
        let spans = std::mem::replace(&mut self.spans, next);
        if let Some(queue) = &self.tracing.queue {
            queue.push(&spans).await;
        }
        if let Some(store) = self.tracing.store.get() {
            store.add(spans);
        }
    }

    /// Flushes if many spans have gathered.
    pub async fn flush_if_full(&mut self) {
        if self.spans.len() >= BATCH {
            self.flush().await;
        }
    }
}
