//! One attempt to deliver an encoded request, over gRPC or HTTP.
//!
//! opentelemetry-otlp's clients would let `OTEL_*` variables override properties, hide rejected spans and the causes of
//! failures, and have no way to await a token.

mod grpc;
mod http;
mod tls;

use std::time::Duration;

use ::http::HeaderMap;
use anyhow::{Context, Result};
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;

use self::grpc::Grpc;
use self::http::Http;
pub use self::http::{plain_client, retry_after};
use self::tls::Tls;
pub use self::tls::install_crypto;
use super::google::GoogleCredentials;
use crate::settings::{Destination, Protocol};

const USER_AGENT: &str = concat!("dofn/", env!("CARGO_PKG_VERSION"));
const MAX_CAUSE_CHARS: usize = 400;
/// Shorter header values are no secrets, and hiding them would garble messages.
const SHORTEST_SECRET: usize = 4;

/// The spans that a collector left out of a request that it took; usually none.
#[derive(Default)]
pub struct Rejection {
    pub spans: usize,
    pub cause: String,
}

/// A request that a collector did not take.
pub struct Failure {
    pub cause: String,
    pub retry: Retry,
}

pub enum Retry {
    Never,
    Soon,
    After(Duration),
}

impl Failure {
    /// The request got no answer. The outer layers of such errors only repeat that.
    fn unanswered(error: &(dyn std::error::Error + 'static)) -> Self {
        let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self { cause: root.to_string(), retry: Retry::Soon }
    }
}

pub struct Transport {
    wire: Wire,
    headers: HeaderMap,
    credentials: Option<GoogleCredentials>,
    timeout: Duration,
}

enum Wire {
    Grpc(Box<Grpc>),
    Http(Http),
}

impl Transport {
    /// Checks the TLS files, but connects only when there is something to send.
    pub fn new(destination: &Destination, credentials: Option<GoogleCredentials>) -> Result<Self> {
        let tls = destination.uses_tls().then(|| Tls::read(&destination.tls)).transpose()?;
        let wire = match destination.protocol {
            Protocol::Grpc => Grpc::new(destination, tls).map(Box::new).map(Wire::Grpc),
            Protocol::HttpProtobuf => Http::new(destination, tls).map(Wire::Http),
        };
        let wire = wire.with_context(|| format!("cannot set up the export to {}", destination.name()))?;
        Ok(Self { wire, headers: destination.headers.clone(), credentials, timeout: destination.timeout })
    }

    pub async fn send(&self, request: Bytes) -> Result<Rejection, Failure> {
        let mut headers = self.headers.clone();
        let attempt = tokio::time::timeout(self.timeout, self.attempt(request, &mut headers)).await;
        let reply = attempt.unwrap_or_else(|_| {
            if let Wire::Grpc(grpc) = &self.wire {
                grpc.reconnect();
            }
            let cause = format!("no reply within {}", humantime::format_duration(self.timeout));
            Err(Failure { cause, retry: Retry::Soon })
        });
        let reply = reply.map_err(|failure| Failure { cause: presentable(&failure.cause, &headers), ..failure })?;

        // Some receivers answer a success with a body that is not OTLP. All signals' replies have one layout.
        let partial = ExportTraceServiceResponse::decode(reply).ok().and_then(|reply| reply.partial_success);
        Ok(partial.map_or_else(Rejection::default, |partial| Rejection {
            spans: partial.rejected_spans.try_into().unwrap_or(0),
            cause: presentable(&explained("rejected by the collector", &partial.error_message), &headers),
        }))
    }

    async fn attempt(&self, request: Bytes, headers: &mut HeaderMap) -> Result<Bytes, Failure> {
        if let Some(credentials) = &self.credentials {
            credentials.authorize(headers).await?;
        }
        match &self.wire {
            Wire::Grpc(grpc) => grpc.send(request, headers.clone()).await,
            Wire::Http(http) => http.send(request, headers.clone()).await,
        }
    }
}

fn explained(what: &str, message: &str) -> String {
    if message.trim().is_empty() { what.to_owned() } else { format!("{what}: {message}") }
}

/// A cause may quote a server, which may write at any length and quote our credentials.
fn presentable(cause: &str, headers: &HeaderMap) -> String {
    let mut cause = cause.to_owned();
    for value in headers.values().filter(|value| value.is_sensitive()) {
        for word in String::from_utf8_lossy(value.as_bytes()).split(' ').filter(|word| word.len() >= SHORTEST_SECRET) {
            cause = cause.replace(word, "***");
        }
    }
    cause.trim().chars().take(MAX_CAUSE_CHARS).map(|char| if char.is_control() { ' ' } else { char }).collect()
}
