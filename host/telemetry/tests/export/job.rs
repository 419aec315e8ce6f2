//! The exporter as a job uses it.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::Result;
use dofn_model::TraceContext;
use dofn_telemetry::{ExportReport, Exporter, Settings, Span, SpanQueue};
use futures::executor::block_on;
use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;

/// Set in the process that [`with_environment`] starts.
const OWN_ENVIRONMENT: &str = "DOFN_TEST_OWN_ENVIRONMENT";

pub struct Job {
    exporter: Exporter,
    pub queue: SpanQueue,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Job {
    pub fn start(protocol: &str, collector: SocketAddr, properties: &str) -> Self {
        Self::try_start(protocol, &format!("http://{collector}"), properties).unwrap()
    }

    pub fn try_start(protocol: &str, endpoint: &str, properties: &str) -> Result<Self> {
        let properties =
            [format!("otel.exporter.otlp.protocol={protocol};otel.exporter.otlp.endpoint={endpoint};{properties}")];
        let settings = match std::env::var_os(OWN_ENVIRONMENT) {
            Some(_) => Settings::resolve("app", &properties, &[])?,
            None => Settings::resolve_with("app", &properties, &[], |_| None)?,
        };
        let warnings: Arc<Mutex<Vec<String>>> = Arc::default();
        let heard = warnings.clone();
        let exporter =
            Exporter::start(&settings, Box::new(move |warning| heard.lock().unwrap().push(warning)))?.unwrap();
        Ok(Self { queue: exporter.queue(), exporter, warnings })
    }

    pub fn push(&self, spans: impl IntoIterator<Item = Span>) {
        block_on(self.queue.push(&Vec::from_iter(spans)));
    }

    /// Also checks that there was one warning if spans were dropped, and otherwise none.
    pub fn finish(self) -> (ExportReport, Option<String>) {
        let report = self.exporter.finish();
        let mut warnings = self.warnings.lock().unwrap();
        assert_eq!(warnings.len(), usize::from(report.dropped > 0), "{warnings:?} {report:?}");
        assert!(warnings.iter().all(|warning| warning.contains(&report.endpoint) && !warning.contains('\n')));
        (report, warnings.pop())
    }

    /// Exports one span, and gives the warning if that failed.
    pub fn export_one(self) -> Result<(), String> {
        self.push([span(1)]);
        let (report, warning) = self.finish();
        assert_eq!(report.exported + report.dropped, 1);
        warning.map_or(Ok(()), Err)
    }
}

pub fn span(id: u64) -> Span {
    Span {
        context: TraceContext { trace_id: 7, span_id: id, flags: 1, remote: false, state: None },
        parent_id: 0,
        parent_is_remote: false,
        name: "Read Lines".into(),
        kind: SpanKind::Internal,
        start: UNIX_EPOCH + Duration::from_nanos(1000),
        end: UNIX_EPOCH + Duration::from_nanos(3000),
        attribution: vec![KeyValue::new("dofn.step", "Lines")].leak(),
        scope: None,
        attributes: Vec::new(),
        details: None,
    }
}

/// Spans of 100 KB each, so that a few hundred overflow the queue.
pub fn large_spans(ids: RangeInclusive<u64>) -> impl Iterator<Item = Span> {
    let text: Arc<str> = "x".repeat(100_000).into();
    ids.map(move |id| Span { attributes: vec![KeyValue::new("text", text.clone())], ..span(id) })
}

/// Runs a test for both protocols at once, since most of its time is spent waiting.
pub fn for_each_protocol(test: impl Fn(&str) + Sync) {
    thread::scope(|scope| {
        for protocol in ["grpc", "http/protobuf"] {
            let test = &test;
            thread::Builder::new().name(protocol.into()).spawn_scoped(scope, move || test(protocol)).unwrap();
        }
    });
}

pub fn wait_until(limit: Duration, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < limit, "still waiting after {limit:?}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Runs the current test again, in a process that has only these variables, and there calls `test`.
pub fn with_environment(variables: &[(&str, &str)], test: impl FnOnce()) {
    if std::env::var_os(OWN_ENVIRONMENT).is_some() {
        return test();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--include-ignored", "--exact", thread::current().name().unwrap()])
        .env_clear()
        .env(OWN_ENVIRONMENT, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
}
