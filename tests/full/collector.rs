//! A real OpenTelemetry Collector, and the spans that it writes.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use dofn_tests::*;

pub const PROTOCOLS: [&str; 2] = ["grpc", "http/protobuf"];
const OUTPUT: &str = "spans.jsonl";

pub struct Collector {
    process: Process,
    folder: Project,
    /// One for each of [`PROTOCOLS`].
    ports: [ClosedPort; 2],
}

impl Collector {
    pub fn start() -> Self {
        Self::with_receiver_settings(&json!({}))
    }

    /// `settings` are added to those of both protocols.
    pub fn with_receiver_settings(settings: &Value) -> Self {
        let program = std::env::var("DOFN_COLLECTOR_BIN").expect("DOFN_COLLECTOR_BIN; run `cargo xtask test full`");
        let folder = Project::new();
        let overrides = json!({"receivers": {"otlp": {"protocols": {"grpc": settings, "http": settings}}}});
        let config = root().join("tests/services/collector/config.yaml");
        let ports = [ClosedPort::default(), ClosedPort::default()];
        let addresses = ports.each_ref().map(ClosedPort::address);
        let process = (folder.write("overrides.yaml", overrides.to_string()).command(program))
            .args(&["--config", config.to_str().unwrap(), "--config", "overrides.yaml"])
            .env("COLLECTOR_GRPC_PORT", addresses[0].port().to_string())
            .env("COLLECTOR_HTTP_PORT", addresses[1].port().to_string())
            .env("COLLECTOR_OUTPUT", OUTPUT)
            .patience(5 * PATIENCE)
            .spawn();
        process.await_that("the Collector's ports", || addresses.iter().all(|port| TcpStream::connect(port).is_ok()));
        Self { process, folder, ports }
    }

    pub fn address(&self, protocol: &str) -> SocketAddr {
        self.ports[PROTOCOLS.iter().position(|known| *known == protocol).unwrap()].address()
    }

    /// Stops it, which flushes its file, and gives the requests that it received.
    pub fn requests(self) -> Vec<Value> {
        self.process.signal(Signal::TERM);
        self.process.wait().exited(0);
        json_lines(&self.folder.read(OUTPUT))
    }

    /// Stops it, and gives the spans that it received.
    pub fn stop(self) -> Vec<Span> {
        let mut spans = Vec::new();
        for request in self.requests() {
            for group in items(&request["resourceSpans"]) {
                let resource = Arc::new(text_attributes(&group["resource"]));
                let all = items(&group["scopeSpans"]).flat_map(|scoped| items(&scoped["spans"]));
                spans.extend(all.map(|span| convert(span, &resource)));
            }
        }
        spans
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text_attributes(owner: &Value) -> Value {
    items(&owner["attributes"])
        .map(|pair| (pair["key"].as_str().unwrap(), pair["value"]["stringValue"].clone()))
        .collect()
}

/// Only what these tests look at. The `product` suite checks the rest of a span.
fn convert(span: &Value, resource: &Arc<Value>) -> Span {
    let text = |key: &str| span[key].as_str().unwrap_or_default().to_owned();
    Span {
        trace_id: text("traceId"),
        span_id: text("spanId"),
        parent_id: text("parentSpanId"),
        name: text("name"),
        start: text("startTimeUnixNano").parse().unwrap(),
        end: text("endTimeUnixNano").parse().unwrap(),
        attributes: text_attributes(span),
        resource: resource.clone(),
        ..Span::default()
    }
}
