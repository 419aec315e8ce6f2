//! OTLP/HTTP with protobuf bodies.

use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};
use prost::Message;
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, Identity, Response, Url};

use super::tls::Tls;
use super::{Failure, Retry, USER_AGENT, explained};
use crate::settings::Destination;

/// A reply holds no more than a count and a message.
const MAX_REPLY_BYTES: usize = 1 << 20;
const PROTOBUF: HeaderValue = HeaderValue::from_static("application/x-protobuf");

pub struct Http {
    client: Client,
    url: Url,
    gzip: bool,
}

/// A redirect would take our headers, credentials among them, to an endpoint that the user never named.
fn client() -> ClientBuilder {
    Client::builder().user_agent(USER_AGENT).redirect(Policy::none())
}

/// A client for `http:` URLs, which is spared the time that loading the system's roots takes.
pub fn plain_client() -> ClientBuilder {
    client().tls_certs_only([])
}

fn tls_client(tls: Tls) -> Result<ClientBuilder> {
    let mut client = client();
    if let Some(roots) = tls.roots {
        client = client.tls_certs_only(Certificate::from_pem_bundle(&roots)?);
    }
    if let Some((chain, key)) = tls.client {
        client = client.identity(Identity::from_pem(&[chain, key].join(&b'\n'))?);
    }
    Ok(client)
}

impl Http {
    pub fn new(destination: &Destination, tls: Option<Tls>) -> Result<Self> {
        let client = tls.map_or_else(|| Ok(plain_client()), tls_client)?.build()?;
        Ok(Self { client, url: destination.url.clone(), gzip: destination.gzip })
    }

    pub async fn send(&self, mut body: Bytes, mut headers: HeaderMap) -> Result<Bytes, Failure> {
        headers.insert(CONTENT_TYPE, PROTOBUF);
        if self.gzip {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            body = gzip(&body).map_err(|error| Failure { cause: error.to_string(), retry: Retry::Never })?;
        }
        let request = self.client.post(self.url.clone()).headers(headers).body(body);
        let mut response = request.send().await.map_err(|error| Failure::unanswered(&error.without_url()))?;
        let reply = reply(&mut response).await;
        if response.status().is_success() {
            return Ok(reply);
        }

        let retry = match response.status().as_u16() {
            429 | 502..=504 => retry_after(response.headers()).map_or(Retry::Soon, Retry::After),
            _ => Retry::Never,
        };
        let message = tonic_types::Status::decode(reply).unwrap_or_default().message;
        Err(Failure { cause: explained(&format!("HTTP {}", response.status()), &message), retry })
    }
}

/// How long a reply asks its client to wait.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok())
}

fn gzip(body: &[u8]) -> std::io::Result<Bytes> {
    let mut encoder = GzEncoder::new(Vec::with_capacity(body.len() / 4), Compression::fast());
    encoder.write_all(body)?;
    Ok(encoder.finish()?.into())
}

/// As much of the body as arrives: the status has already settled whether the spans were taken.
async fn reply(response: &mut Response) -> Bytes {
    let mut body = Vec::new();
    while body.len() < MAX_REPLY_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let wait = |text: &str| retry_after(&HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]));
        assert_eq!(wait("2"), Some(Duration::from_secs(2)));
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(30));
        assert!((25..=30).contains(&wait(&date).unwrap().as_secs()));
        assert!(["-1", "NaN", "soon", "Sun, 06 Nov 1994 08:49:37 GMT"].iter().all(|text| wait(text).is_none()));
    }
}
