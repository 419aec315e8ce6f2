//! A connection to one of Google's APIs, or to its emulator.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use google_cloud_auth::credentials::{self, CacheableResource, Credentials};
use tokio::runtime::Runtime;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Extensions, Request, Status};

use super::CONNECT_TIMEOUT;

const KEEP_ALIVE: Duration = Duration::from_secs(60);

/// `given`, else the emulator in a variable, else Google's own.
pub(crate) fn endpoint(given: Option<String>, variable: &str, default: &str) -> Result<Endpoint, String> {
    let emulator = std::env::var(variable).ok().filter(|host| !host.is_empty());
    let url = given.or(emulator.map(|host| format!("http://{}", host.trim_start_matches("http://"))));
    let endpoint = Endpoint::from_shared(url.unwrap_or(default.into())).ok();
    let endpoint = endpoint.filter(|it| matches!(it.uri().scheme_str(), Some("http" | "https")));
    endpoint.ok_or_else(|| format!("`endpoint` is a URL such as {default}, and {variable} a HOST:PORT"))
}

/// Whether a name is `projects/P/` and these kinds, each with a name.
pub(crate) fn is_resource(name: &str, kinds: &[&str]) -> bool {
    let parts: Vec<&str> = name.split('/').collect();
    let is_word = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_graphic());
    parts.len() == 2 * kinds.len() + 2
        && parts.iter().all(is_word)
        && parts.iter().step_by(2).eq(["projects"].iter().chain(kinds))
}

/// The threads that a step's connections run on, while the step's own is waiting for the job.
pub(crate) fn runtime() -> Result<Runtime> {
    let mut threads = tokio::runtime::Builder::new_multi_thread();
    threads.worker_threads(1).thread_name("dofn-google").enable_all().build().context("cannot start a thread")
}

#[derive(Clone)]
pub(crate) struct Google {
    pub url: String,
    pub channel: Channel,
    /// The default ones, which go only over TLS.
    pub credentials: Credentials,
}

impl Google {
    /// It connects on first use. Call it on a runtime.
    pub(crate) fn new(mut endpoint: Endpoint) -> Result<Self> {
        dofn_telemetry::install_crypto();
        let (url, mut credentials) = (endpoint.uri().to_string(), credentials::anonymous::Builder::new().build());
        if endpoint.uri().scheme_str() == Some("https") {
            endpoint = endpoint.tls_config(ClientTlsConfig::new().with_enabled_roots())?;
            credentials =
                credentials::Builder::default().build().map_err(|error| anyhow!("no Google credentials: {error}"))?;
        }
        let channel = endpoint.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(KEEP_ALIVE).connect_lazy();
        Ok(Self { url: url.trim_end_matches('/').into(), channel, credentials })
    }

    /// Makes a call with a current token, and gives it a while to begin its reply.
    pub(crate) async fn call<T, Reply, Call: Future<Output = Result<tonic::Response<Reply>, Status>>>(
        &self,
        message: T,
        send: impl FnOnce(Channel, Request<T>) -> Call,
    ) -> Result<Reply, Status> {
        self.call_within(CONNECT_TIMEOUT, message, send).await
    }

    pub(crate) async fn call_within<T, Reply, Call: Future<Output = Result<tonic::Response<Reply>, Status>>>(
        &self,
        limit: Duration,
        message: T,
        send: impl FnOnce(Channel, Request<T>) -> Call,
    ) -> Result<Reply, Status> {
        let call = async {
            let headers = match self.credentials.headers(Extensions::new()).await {
                Ok(CacheableResource::New { data, .. }) => data,
                Ok(CacheableResource::NotModified) => Default::default(),
                Err(error) => {
                    let code = if error.is_transient() { Code::Unavailable } else { Code::Unauthenticated };
                    return Err(Status::new(code, format!("no Google credentials: {error}")));
                }
            };
            let request = Request::from_parts(MetadataMap::from_headers(headers), Extensions::new(), message);
            send(self.channel.clone(), request).await.map(tonic::Response::into_inner)
        };
        let reply = tokio::time::timeout(limit, call).await;
        reply.unwrap_or_else(|_| Err(Status::deadline_exceeded(format!("no answer in {limit:?}"))))
    }

    /// A status, for people.
    pub(crate) fn explain(&self, status: &Status) -> String {
        let cause = std::iter::successors(std::error::Error::source(status), |error| error.source()).last();
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        format!("{} ({:?}): {}{cause}", self.url, status.code(), status.message())
    }
}

/// Whether the same call may work later.
pub(crate) fn is_passing(status: &Status) -> bool {
    use Code::{Aborted, Cancelled, DeadlineExceeded, Internal, ResourceExhausted, Unavailable, Unknown};
    matches!(
        status.code(),
        Unavailable | DeadlineExceeded | Internal | Unknown | Aborted | Cancelled | ResourceExhausted
    )
}
