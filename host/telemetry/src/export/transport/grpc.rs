//! OTLP/gRPC.

use std::error::Error;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use bytes::Bytes;
use http::HeaderMap;
use http::uri::PathAndQuery;
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Extensions, Request, Status};
use tonic_types::StatusExt;
use tower::ServiceExt;

use super::tls::Tls;
use super::{Failure, Retry, USER_AGENT, explained};
use crate::grpc::{Encoded, without_bad_details};
use crate::settings::Destination;

pub struct Grpc {
    endpoint: Endpoint,
    channel: Mutex<Channel>,
    gzip: bool,
    method: &'static str,
}

impl Grpc {
    pub fn new(destination: &Destination, tls: Option<Tls>) -> Result<Self> {
        let mut endpoint = Endpoint::from_shared(destination.url.origin().ascii_serialization())?
            .user_agent(USER_AGENT)?
            .connect_timeout(destination.timeout);
        if let Some(tls) = tls {
            let host = destination.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
            let mut config = ClientTlsConfig::new().domain_name(host).timeout(destination.timeout);
            config = match tls.roots {
                Some(roots) => config.ca_certificate(Certificate::from_pem(roots)),
                None => config.with_native_roots(),
            };
            if let Some((chain, key)) = tls.client {
                config = config.identity(Identity::from_pem(chain, key));
            }
            endpoint = endpoint.tls_config(config)?;
        }
        Ok(Self {
            channel: Mutex::new(endpoint.connect_lazy()),
            endpoint,
            gzip: destination.gzip,
            method: destination.signal.grpc_method,
        })
    }

    /// Makes later requests use a new connection. A channel would keep one whose peer has silently vanished.
    pub fn reconnect(&self) {
        *self.channel() = self.endpoint.connect_lazy();
    }

    pub async fn send(&self, body: Bytes, headers: HeaderMap) -> Result<Bytes, Failure> {
        let mut client = tonic::client::Grpc::new(self.channel().clone().map_response(without_bad_details));
        if self.gzip {
            client = client.send_compressed(CompressionEncoding::Gzip).accept_compressed(CompressionEncoding::Gzip);
        }
        client.ready().await.map_err(|error| Failure::unanswered(&error))?;
        let request = Request::from_parts(MetadataMap::from_headers(headers), Extensions::new(), body);
        let response = client.unary(request, PathAndQuery::from_static(self.method), Encoded).await;
        response.map(tonic::Response::into_inner).map_err(|status| failure(&status))
    }

    fn channel(&self) -> MutexGuard<'_, Channel> {
        self.channel.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn failure(status: &Status) -> Failure {
    // Only a status that tonic made up for a broken connection has a source.
    if let Some(error) = status.source() {
        return Failure::unanswered(error);
    }
    let retryable = matches!(
        status.code(),
        Code::Cancelled
            | Code::DeadlineExceeded
            | Code::Aborted
            | Code::OutOfRange
            | Code::Unavailable
            | Code::DataLoss
    );
    let retry = match status.get_details_retry_info().and_then(|info| info.retry_delay) {
        Some(delay) if retryable || status.code() == Code::ResourceExhausted => Retry::After(delay),
        None if retryable => Retry::Soon,
        _ => Retry::Never,
    };
    Failure { cause: explained(&format!("gRPC {:?}", status.code()), status.message()), retry }
}
