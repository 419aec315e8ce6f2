//! HTTP. A request and its reply are held whole, so that the one can be sent again and the other checked.

use std::cell::RefCell;

use bytes::Bytes;
use dofn_telemetry::retry_after;
use http::header::{self, HeaderName};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use opentelemetry::KeyValue;
use url::{Position, Url};

use crate::call::clip;
use crate::connect::Protocol;
use crate::grants::{Origin, parse_url, refusal};
use crate::retry::Setback;
use crate::{Call, Cause, Error, Held};

const MAX_REDIRECTS: usize = 5;
const USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("dofn/", env!("CARGO_PKG_VERSION")));

/// The headers that say where a request goes and how it is framed, which are the host's to set.
pub(crate) const OWN_HEADERS: [HeaderName; 8] = [
    header::HOST,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::TE,
    header::UPGRADE,
    header::EXPECT,
    header::PROXY_AUTHORIZATION,
];

struct Outgoing {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Bytes,
}

/// Most steps call one URL, and parsing it is a twentieth of what a call costs.
fn parse_again(text: &str) -> Result<Url, Error> {
    thread_local!(static LAST: RefCell<Option<(String, Url)>> = const { RefCell::new(None) });
    LAST.with_borrow_mut(|last| match last {
        Some((known, url)) if known == text => Ok(url.clone()),
        _ => Ok(last.insert((text.into(), parse_url(text)?)).1.clone()),
    })
}

/// A URL as a span or an error may show it: with the names in its query, but not the values.
fn redacted(url: &Url) -> String {
    let names = url.query().into_iter().flat_map(|query| query.split('&'));
    let pairs: Vec<_> = names
        .map(|pair| pair.split_once('=').map_or("REDACTED".into(), |(name, _)| format!("{name}=REDACTED")))
        .collect();
    clip(&format!("{}{}{}", &url[..Position::AfterPath], if pairs.is_empty() { "" } else { "?" }, pairs.join("&")))
}

impl Outgoing {
    fn setback<B>(&self, result: &Result<Response<B>, Error>) -> Option<Setback> {
        match result {
            Ok(reply) => matches!(reply.status(), StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
                .then(|| Setback { reason: reply.status().as_str().into(), retry_after: retry_after(reply.headers()) }),
            Err(error) if error.cause == Cause::Closed && self.method.is_idempotent() => Some(error.as_setback()),
            Err(error) => error.setback(),
        }
    }

    /// Becomes the request that a reply redirects to, as in the Fetch standard. Says whether there is one.
    fn follow<B>(&mut self, reply: &Response<B>) -> Result<bool, Error> {
        let location = reply.headers().get(header::LOCATION).and_then(|location| location.to_str().ok());
        let (status @ (301..=303 | 307 | 308), Some(location)) = (reply.status().as_u16(), location) else {
            return Ok(false);
        };
        let next = self.url.join(location).map_err(|_| Error::invalid("it redirects to no valid URL"))?;
        let next = parse_url(next.as_str()).map_err(|error| error.about("in its redirect"))?;
        if (status == 303 && self.method != Method::HEAD) || (status < 303 && self.method == Method::POST) {
            (self.method, self.body) = (Method::GET, Bytes::new());
            self.headers.remove(header::CONTENT_TYPE);
        }
        if next.origin() != self.url.origin() {
            self.headers.remove(header::AUTHORIZATION);
            self.headers.remove(header::COOKIE);
        }
        self.url = next;
        Ok(true)
    }
}

impl Call {
    /// Sends a request and follows its redirects. The reply's body counts as the instance's memory while it is held.
    pub async fn http(
        mut self,
        method: Method,
        url: &str,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<(Response<Vec<u8>>, Held), Error> {
        self.name(|| clip(method.as_str()).into());
        self.set("http.request.method", || clip(method.as_str()));
        let url = parse_again(url).or_else(|error| self.conclude(Err(error)))?;
        self.set("url.full", || redacted(&url));
        self.set_server(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        OWN_HEADERS.iter().for_each(|name| _ = headers.remove(name));
        headers.entry(header::USER_AGENT).or_insert(USER_AGENT);
        self.propagate(&mut headers);

        self.take_turn().await;
        let mut request = Outgoing { method, url, headers, body };
        let result = self.fetch(&mut request).await;
        let about = |error: Error| error.about(format_args!("{} {}", request.method, redacted(&request.url)));
        let (head, (body, held)) = self.conclude(result.map_err(about))?.into_parts();
        self.set("http.response.status_code", || i64::from(head.status.as_u16()));
        if head.status.as_u16() >= 400 {
            self.fail(head.status.as_str(), "");
        }
        Ok((Response::from_parts(head, body), held))
    }

    async fn fetch(&self, request: &mut Outgoing) -> Result<Response<(Vec<u8>, Held)>, Error> {
        if matches!(request.method, Method::CONNECT | Method::TRACE) {
            return Err(Error::invalid("a plugin cannot use this method"));
        }
        for _ in 0..=MAX_REDIRECTS {
            let (origin, sent) = (self.grants.origin(Protocol::Http, &request.url)?, &*request);
            let reply = self.persist(|| self.exchange(origin, sent), |result| sent.setback(result)).await?;
            if !request.follow(&reply)? {
                return Ok(reply);
            }
            self.event("redirect", || vec![KeyValue::new("url.full", redacted(&request.url))]);
        }
        Err(Error::new(Cause::Other, format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    async fn exchange(&self, origin: &Origin, sent: &Outgoing) -> Result<Response<(Vec<u8>, Held)>, Error> {
        let mut request = Request::new(tonic::body::Body::new(Full::new(sent.body.clone())));
        let uri = Uri::try_from(&sent.url[..Position::AfterQuery]);
        *request.uri_mut() = uri.map_err(|error| Error::invalid(format!("the URL is not valid: {error}")))?;
        (*request.method_mut(), *request.headers_mut()) = (sent.method.clone(), sent.headers.clone());
        if sent.body.is_empty() && matches!(sent.method, Method::POST | Method::PUT | Method::PATCH) {
            request.headers_mut().insert(header::CONTENT_LENGTH, 0.into());
        }
        let secrets = origin.authorize(request.headers_mut()).await?;
        let reply = origin.client.request(request).await.map_err(|error| match Error::unanswered(&error) {
            error if error.cause == Cause::NotGranted => refusal(Protocol::Http, &sent.url, error),
            error => error,
        })?;

        let ((mut head, mut frames), limit) = (reply.into_parts(), self.grants.policy.reply_size);
        let (mut body, mut held) = (Vec::new(), self.account.hold());
        while let Some(frame) = frames.frame().await {
            let Ok(data) = frame.map_err(|error| Error::unanswered(&error))?.into_data() else { continue };
            if body.len() + data.len() > limit {
                return Err(Error::reply_too_large(limit));
            }
            held.grow(data.len()).await?;
            body.extend_from_slice(&data);
        }
        secrets.mask(&mut body);
        secrets.mask_headers(&mut head.headers);
        Ok(Response::from_parts(head, (body, held)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_keeps_its_names_alone() {
        let shown = |url| redacted(&parse_url(url).unwrap());
        assert_eq!(shown("https://a.example/b?key=1=2&token#part"), "https://a.example/b?key=REDACTED&REDACTED");
        assert_eq!(shown("https://a.example:8443"), "https://a.example:8443/");
    }
}
