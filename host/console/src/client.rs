//! Calls a job's API.

use std::convert::identity;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use dofn_engine::Event;
use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;

use crate::address::with_host;
use crate::api::{Job, Options, Problem, Rollback, Versions};
use crate::ticket::Ticket;
use crate::token_from_environment;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// Long enough to upload and compile the largest plugin.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(1_800);

/// One job's API.
pub struct Client {
    url: Url,
    token: Option<String>,
}

/// The job understood a change, and did not make it.
#[derive(Debug)]
pub struct Refusal(String);

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

impl fmt::Display for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.url.as_str().trim_start_matches("http://").trim_end_matches('/'))
    }
}

impl Client {
    fn of(ticket: Ticket) -> Result<Self> {
        Ok(Self { url: format!("http://{}", ticket.local_address()).parse()?, token: Some(ticket.token) })
    }

    /// Those of the jobs that this user is running on this machine.
    pub fn of_running_jobs() -> Result<Vec<Self>> {
        Ticket::of_running_jobs().into_iter().map(Self::of).collect()
    }

    /// For a `PORT`, a `HOST:PORT` or a URL. The token is `DOFN_TOKEN`, or else that of this user's job there.
    pub fn new(address: &str) -> Result<Self> {
        let url = if address.contains("://") { address.into() } else { format!("http://{}", with_host(address)) };
        let url = Url::parse(&url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.with_context(|| format!("`{address}` is not a PORT, a HOST:PORT or a URL"))?;
        let token = token_from_environment();
        let addresses = url.socket_addrs(|| None).ok().filter(|_| token.is_none()).unwrap_or_default();
        let own = Ticket::of_running_jobs().into_iter().find(|ticket| addresses.iter().any(|&it| ticket.is_at(it)));
        own.map_or(Ok(Self { url, token }), Self::of)
    }

    /// The job's name and steps.
    pub fn job(&self) -> Result<Job> {
        self.call(Method::GET, &["job"], identity)
    }

    /// The versions of a step's plugin, and its deploys.
    pub fn versions(&self, step: &str) -> Result<Versions> {
        self.call(Method::GET, &["steps", step, "versions"], identity)
    }

    /// See [`Deployer::deploy`](dofn_engine::Deployer::deploy).
    pub fn deploy(&self, step: &str, wasm: Option<&[u8]>, options: &Options) -> Result<Event> {
        let form = Form::new().text("options", serde_json::to_string(options)?);
        let form = wasm.into_iter().fold(form, |form, wasm| form.part("plugin", Part::bytes(wasm.to_vec())));
        self.call(Method::POST, &["steps", step, "deploy"], |request| request.multipart(form))
    }

    /// See [`Deployer::promote`](dofn_engine::Deployer::promote).
    pub fn promote(&self, step: &str) -> Result<Event> {
        self.call(Method::POST, &["steps", step, "promote"], identity)
    }

    /// See [`Deployer::roll_back`](dofn_engine::Deployer::roll_back).
    pub fn roll_back(&self, step: &str, from: u32) -> Result<Event> {
        self.call(Method::POST, &["steps", step, "rollback"], |request| request.json(&Rollback { from }))
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<T> {
        dofn_telemetry::install_crypto();
        let mut url = self.url.clone();
        url.path_segments_mut().map_err(|()| anyhow!("{self} has no path"))?.pop_if_empty().push("api").extend(path);
        // The token goes to the job and nowhere else.
        let mut http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        if url.scheme() == "http" {
            // A machine need not have the system's certificates for this.
            http = http.tls_certs_only([]);
        }
        let timeout = if method.is_safe() { READ_TIMEOUT } else { CHANGE_TIMEOUT };
        let request = http.connect_timeout(CONNECT_TIMEOUT).timeout(timeout).build()?.request(method, url);
        let request = self.token.iter().fold(request, |request, token| request.bearer_auth(token));

        let exchange = async {
            let reply = body(request).send().await?;
            Ok::<_, reqwest::Error>((reply.status(), reply.bytes().await?))
        };
        let reply = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(exchange);
        let (status, body) = reply.map_err(|error| {
            let cause = anyhow::Error::from(error).root_cause().to_string();
            anyhow!("no reply from {self}: {cause}. Is the job running, with --console?")
        })?;
        let foreign = || format!("the server at {self} is not a dofn job; it replied {status}");
        if status.is_success() {
            return serde_json::from_slice(&body).with_context(foreign);
        }
        let Problem { error } = serde_json::from_slice(&body).ok().with_context(foreign)?;
        Err(if status == StatusCode::CONFLICT { Refusal(error).into() } else { anyhow!("{self}: {error}") })
    }
}
