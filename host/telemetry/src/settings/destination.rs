//! Where a signal goes, and how.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;

use super::google::GoogleAuth;
use super::keys::{self, Signal};
use super::layers::{Entry, LONGEST_DURATION, Layers, boolean, duration, one_of, pairs};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_SCHEDULE_DELAY: Duration = Duration::from_millis(5);
const DEFAULT_BATCH_SIZE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Grpc,
    HttpProtobuf,
}

/// The settings that name PEM files.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    /// Trusted in place of the system's roots.
    pub roots: Option<Entry>,
    /// The client's certificate and its key.
    pub client: Option<(Entry, Entry)>,
}

#[derive(Clone, Debug)]
pub struct Destination {
    pub signal: &'static Signal,
    /// Whether a setting names this signal, and not just an endpoint for all.
    pub is_asked_for: bool,
    /// For HTTP, with the whole path.
    pub url: Url,
    pub protocol: Protocol,
    pub headers: HeaderMap,
    pub gzip: bool,
    pub timeout: Duration,
    pub tls: TlsFiles,
    pub schedule_delay: Duration,
    pub batch_size: usize,
    pub google_auth: Option<GoogleAuth>,
}

impl Destination {
    /// None unless the user named an endpoint or asked for the OTLP exporter.
    pub(super) fn resolve(layers: &Layers, signal: &'static Signal, usual_delay: Duration) -> Result<Option<Self>> {
        let wanted = layers.parse(&[signal.exporter], |names| match signal.name {
            "traces" => one_of(names, &[("otlp", true), ("none", false)]),
            // Lists that are pasted from Java name its other exporters.
            _ => Ok(names.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp"))),
        })?;
        let endpoint = layers.get(&signal.endpoint);
        if !wanted.unwrap_or(endpoint.is_some()) {
            return Ok(None);
        }

        let protocols = [("grpc", Protocol::Grpc), ("http/protobuf", Protocol::HttpProtobuf)];
        let protocol = layers.parse(&signal.protocol, |name| one_of(name, &protocols))?.unwrap_or(Protocol::Grpc);
        let insecure = layers.parse(&signal.insecure, boolean)?.unwrap_or(false);
        let mut url = match (endpoint, protocol) {
            (Some(endpoint), _) => endpoint.parse(|text| url(text, insecure))?,
            (None, Protocol::Grpc) => Url::parse("http://localhost:4317")?,
            (None, Protocol::HttpProtobuf) => Url::parse("http://localhost:4318")?,
        };
        let is_own = endpoint.is_some_and(|endpoint| endpoint.key == signal.endpoint[0]);
        if protocol == Protocol::HttpProtobuf && !is_own {
            url.set_path(&format!("{}/v1/{}", url.path().trim_end_matches('/'), signal.name));
        }

        let gzip = layers.parse(&signal.compression, |name| one_of(name, &[("gzip", true), ("none", false)]))?;
        let delay = layers.parse(&[signal.interval], duration)?.unwrap_or(usual_delay);
        Ok(Some(Self {
            signal,
            is_asked_for: is_own || wanted.is_some(),
            url,
            protocol,
            headers: layers.parse(&signal.headers, headers)?.unwrap_or_default(),
            gzip: gzip.unwrap_or(false),
            timeout: layers.parse(&signal.timeout, timeout)?.unwrap_or(DEFAULT_TIMEOUT),
            tls: TlsFiles::resolve(layers, signal)?,
            schedule_delay: delay.max(SHORTEST_SCHEDULE_DELAY),
            batch_size: layers.parse(&[keys::BATCH_SIZE], count)?.unwrap_or(DEFAULT_BATCH_SIZE),
            google_auth: None,
        }))
    }

    pub fn uses_tls(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// The endpoint as messages show it: without the query, which may hold a token.
    pub fn name(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path().trim_end_matches('/'))
    }
}

impl TlsFiles {
    fn resolve(layers: &Layers, signal: &Signal) -> Result<Self> {
        let client = match (layers.get(&signal.client_certificate), layers.get(&signal.client_key)) {
            (Some(certificate), Some(key)) => Some((certificate.clone(), key.clone())),
            (Some(certificate), None) => bail!("{} is set without {}", certificate.name, signal.client_key[1]),
            (None, Some(key)) => bail!("{} is set without {}", key.name, signal.client_certificate[1]),
            (None, None) => None,
        };
        Ok(Self { roots: layers.get(&signal.certificate).cloned(), client })
    }
}

fn url(text: &str, insecure: bool) -> Result<Url> {
    let scheme = match (text.contains("://"), insecure) {
        (true, _) => "",
        (false, true) => "http://",
        (false, false) => "https://",
    };
    let url = Url::parse(&format!("{scheme}{text}")).context("it is not a URL such as http://localhost:4317")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "the scheme must be http or https, not {}", url.scheme());
    ensure!(url.username().is_empty() && url.password().is_none(), "credentials belong in {}", keys::TRACES.headers[1]);
    Ok(url)
}

fn headers(list: &str) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (index, (name, value)) in pairs(list)?.into_iter().enumerate() {
        let name = HeaderName::try_from(name).with_context(|| format!("item {} has a bad name", index + 1))?;
        let mut value = HeaderValue::try_from(value).with_context(|| format!("`{name}` has a bad value"))?;
        value.set_sensitive(true);
        headers.try_insert(name, value)?;
    }
    Ok(headers)
}

/// Zero means no limit.
fn timeout(text: &str) -> Result<Duration> {
    duration(text).map(|timeout| if timeout.is_zero() { LONGEST_DURATION } else { timeout })
}

fn count(text: &str) -> Result<usize> {
    text.parse().ok().map(NonZeroUsize::get).with_context(|| format!("`{text}` is not a whole number above 0"))
}
