//! Loopback servers: a small OTLP receiver, and ports that don't answer.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::thread;

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{self as otlp, TracesData};
use prost::Message;
use rustix::net::{self, AddressFamily, SocketType};
use serde_json::Value;

use crate::{Outcome, Run, Span};

/// A listener on a free loopback port, and its address.
pub fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// A loopback port that refuses connections, and that the kernel gives to nothing else meanwhile.
///
/// A server that is told its number can still listen on it, so there is no moment at which the port is free.
pub struct ClosedPort(OwnedFd);

impl Default for ClosedPort {
    fn default() -> Self {
        let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        net::sockopt::set_socket_reuseaddr(&socket, true).unwrap();
        net::bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
        Self(socket)
    }
}

impl ClosedPort {
    /// Its address.
    pub fn address(&self) -> SocketAddr {
        net::getsockname(&self.0).unwrap().try_into().unwrap()
    }
}

/// Takes spans over `http/protobuf`, uncompressed, until the tests end.
pub struct Receiver {
    address: SocketAddr,
    spans: Arc<Mutex<Vec<Span>>>,
}

impl Receiver {
    /// Starts one on a free port.
    pub fn start() -> Self {
        let ((listener, address), spans) = (listen(), Arc::new(Mutex::new(Vec::new())));
        let received = spans.clone();
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let received = received.clone();
                thread::spawn(move || serve(connection, &received));
            }
        });
        Self { address, spans }
    }

    /// Its URL.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Takes the spans that have arrived.
    pub fn take(&self) -> Vec<Span> {
        std::mem::take(&mut self.spans.lock().unwrap())
    }
}

impl Run {
    /// Sets the variables that send spans to `receiver`.
    pub fn exporting_to(self, receiver: &Receiver) -> Self {
        self.env("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.endpoint()).env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
    }

    /// Runs it to success with this sampler, or the default if that is empty, and gives the spans that it exported.
    #[track_caller]
    pub fn traced(self, sampler: &str) -> (Outcome, Vec<Span>) {
        let receiver = Receiver::start();
        let outcome = self.exporting_to(&receiver).env("OTEL_TRACES_SAMPLER", sampler).succeeds();
        (outcome, receiver.take())
    }
}

fn serve(connection: TcpStream, spans: &Mutex<Vec<Span>>) -> io::Result<()> {
    let mut reader = BufReader::new(&connection);
    loop {
        let mut head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let has_spans = head.next().is_some_and(|line| !line.contains("/v1/metrics") && !line.contains("/v1/logs"));
        let length = head.filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()).last();
        let Some(length) = length else { return Ok(()) };
        let mut body = vec![0; length];
        reader.read_exact(&mut body)?;
        // An export request has the same encoding.
        for group in TracesData::decode(if has_spans { &body[..] } else { &[] })?.resource_spans {
            let resource = Arc::new(object(group.resource.unwrap_or_default().attributes));
            for scoped in group.scope_spans {
                let scope = scoped.scope.map(|scope| format!("{} {}", scope.name, scope.version)).unwrap_or_default();
                spans.lock().unwrap().extend(scoped.spans.into_iter().map(|span| convert(span, &scope, &resource)));
            }
        }
        (&connection).write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")?;
    }
}

fn convert(span: otlp::Span, scope: &str, resource: &Arc<Value>) -> Span {
    let link =
        |link: otlp::span::Link| (format!("{}-{}", hex(&link.trace_id), hex(&link.span_id)), object(link.attributes));
    Span {
        trace_id: hex(&span.trace_id),
        span_id: hex(&span.span_id),
        parent_id: hex(&span.parent_span_id),
        trace_state: span.trace_state,
        name: span.name,
        kind: span.kind,
        start: span.start_time_unix_nano,
        end: span.end_time_unix_nano,
        attributes: object(span.attributes),
        events: span.events.into_iter().map(|event| (event.name, object(event.attributes))).collect(),
        links: span.links.into_iter().map(link).collect(),
        status: span.status.map(|status| (status.code, status.message)).unwrap_or_default(),
        scope: scope.into(),
        resource: resource.clone(),
    }
}

/// Bytes as lower-case hexadecimal digits.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn object(attributes: Vec<KeyValue>) -> Value {
    let count = attributes.len();
    let object: Value = attributes.into_iter().map(|pair| (pair.key, plain(pair.value.unwrap_or_default()))).collect();
    assert_eq!(object.as_object().unwrap().len(), count, "a key is repeated in {object}");
    object
}

fn plain(value: AnyValue) -> Value {
    match value.value {
        Some(any_value::Value::StringValue(text)) => text.into(),
        Some(any_value::Value::BoolValue(flag)) => flag.into(),
        Some(any_value::Value::IntValue(number)) => number.into(),
        Some(any_value::Value::DoubleValue(number)) => number.into(),
        Some(any_value::Value::ArrayValue(list)) => list.values.into_iter().map(plain).collect(),
        other => panic!("dofn has no attributes like {other:?}"),
    }
}
