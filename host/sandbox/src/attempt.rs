//! What a guest has done for one bundle. None of it leaves the sandbox until the bundle is known to have succeeded.

use dofn_model::{Bundle, Sparse, TraceContext};
use dofn_telemetry::{Channel, Ids, Level, LogLine, PluginMetrics, Span, StepSpan};

use crate::PluginStep;
use crate::interfaces::logging::LogBuffer;
use crate::interfaces::spans::SpanTree;
use crate::interfaces::wasi::Printed;
use crate::outputs::Emitted;

#[derive(Default)]
pub(crate) struct Attempt {
    /// The rows to process. A timer that is due within the bundle lowers it.
    pub rows: usize,
    /// Where the bundle starts in the runner's input.
    pub offset: usize,
    pub active: Option<usize>,
    /// The contexts that the elements came with.
    pub contexts: Sparse<TraceContext>,
    pub spans: Option<SpanTree>,
    /// Whether it has begun a call, which must not be repeated, and the spans of its calls.
    pub has_called: bool,
    pub call_spans: Vec<Span>,
    pub unsampled_calls: usize,
    pub logs: LogBuffer,
    pub printed: [Printed; 2],
    pub metrics: PluginMetrics,
    /// What an `element` plugin has emitted.
    pub emitted: Emitted,
}

impl Attempt {
    pub(crate) fn new(input: &Bundle, offset: usize, span: &StepSpan, ids: &mut Ids) -> Self {
        let spans = SpanTree::new(input, span, ids);
        Self { rows: input.len(), offset, contexts: input.contexts.clone(), spans, ..Self::default() }
    }

    pub(crate) fn enter(&mut self, row: usize) {
        self.exit();
        self.active = Some(row);
        if let Some(spans) = &mut self.spans {
            spans.enter(row);
        }
    }

    pub(crate) fn exit(&mut self) {
        self.active = None;
        if let Some(spans) = &mut self.spans {
            spans.exit();
        }
    }

    /// The current span or, if the active element is not sampled, the context that it came with.
    pub(crate) fn current_context(&self) -> Option<&TraceContext> {
        let row = self.active?;
        self.spans.as_ref().and_then(|spans| spans.context(row, spans.current()?)).or(self.contexts.get(row))
    }

    pub(crate) fn printed_bytes(&self) -> usize {
        self.printed.iter().map(|printed| printed.bytes.len()).sum()
    }

    /// The memory that it holds in spans and text.
    pub(crate) fn telemetry_bytes(&self) -> usize {
        self.spans.as_ref().map_or(0, SpanTree::bytes) + self.logs.bytes() + self.printed_bytes()
    }

    /// Forgets what was said for other rows, which will run again and say it then.
    pub(crate) fn keep_only(&mut self, row: usize) {
        self.logs.keep_only(row);
        self.metrics = PluginMetrics::default();
    }

    /// Writes out the logs and metrics. `trace_of` gives the trace of a row that has failed.
    pub(crate) fn publish(self, step: &PluginStep, trace_of: impl Fn(usize) -> Option<u128>) {
        let trace_of = |row: usize| trace_of(row).or_else(|| Some(self.contexts.get(row)?.trace_id));
        let (logged, mut dropped) = self.logs.finish();
        let mut lines: Vec<LogLine> = (logged.into_iter())
            .map(|(row, level, message)| step.log_line(Channel::Log(level), row.and_then(trace_of), message))
            .collect();
        for (channel, printed) in [Channel::Stdout, Channel::Stderr].into_iter().zip(self.printed) {
            if !printed.bytes.is_empty() {
                lines.push(step.log_line(channel, None, String::from_utf8_lossy(&printed.bytes).into_owned()));
            }
            dropped += printed.dropped_lines;
        }
        if dropped > 0 {
            if step.metrics.dropped_logs.get() == 0 {
                let notice = "the plugin has passed the limit on logs, so some of its lines are dropped";
                lines.push(step.log_line(Channel::Log(Level::Warn), None, notice.into()));
            }
            step.metrics.dropped_logs.add(dropped);
        }
        if !lines.is_empty() {
            (step.logs.write)(&lines);
        }
        if self.unsampled_calls > 0 {
            step.metrics.unsampled_calls.add(self.unsampled_calls);
        }
        step.metrics.merge(self.metrics);
    }
}
