//! Who may call. The API runs code, and any page in the user's browser can send requests to loopback.

use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use dofn_model::units::show_size;
use dofn_sandbox::MAX_FILE_SIZE;
use subtle::ConstantTimeEq;

use crate::TOKEN_VARIABLE;
use crate::reads::OPEN;
use crate::routes::Failure;

pub(crate) const MAX_OPTIONS: usize = 1 << 20;
pub(crate) const MAX_UPLOAD: usize = MAX_FILE_SIZE + 2 * MAX_OPTIONS;

pub(crate) struct Guard {
    pub token: String,
    pub is_loopback: bool,
    /// The names that it answers to, beside `localhost`.
    pub names: Vec<String>,
}

pub(crate) fn too_large() -> Failure {
    let [plugin, options] = [MAX_FILE_SIZE, MAX_OPTIONS].map(show_size);
    Failure(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the upload is over the limit of {plugin}, or its options of {options}"),
    )
}

impl Guard {
    /// It needs only the headers, so nothing is taken in from a caller who is turned away.
    pub(crate) fn admit(&self, method: &Method, path: &str, headers: &HeaderMap) -> Result<(), Failure> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let host = text(HOST).unwrap_or_default();
        if !host.parse::<Authority>().is_ok_and(|host| self.answers_to(&host)) {
            let problem =
                "the `Host` header names another server; start the job with --console-host NAME to allow a name";
            return Err(Failure(StatusCode::FORBIDDEN, problem.into()));
        }
        let is_own =
            |origin: &str| ["http", "https"].iter().any(|it| origin.eq_ignore_ascii_case(&format!("{it}://{host}")));
        if !text(ORIGIN).is_none_or(is_own) {
            return Err(Failure(StatusCode::FORBIDDEN, "the `Origin` header names another site".into()));
        }
        let problem = match text(AUTHORIZATION).map(|value| value.split_once(' ').unwrap_or_default()) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") && self.is_token(token.trim()) => None,
            Some(_) => Some("the token is wrong"),
            None if method.is_safe() && (self.is_loopback || OPEN.contains(&path)) => None,
            None => Some("this needs the job's token"),
        };
        if let Some(problem) = problem {
            let advice = format!("set {TOKEN_VARIABLE}, or send `Authorization: Bearer TOKEN`");
            return Err(Failure(StatusCode::UNAUTHORIZED, format!("{problem}; {advice}")));
        }
        let is_too_large = |length: &str| !length.parse().is_ok_and(|length: usize| length <= MAX_UPLOAD);
        if text(CONTENT_LENGTH).is_some_and(is_too_large) { Err(too_large()) } else { Ok(()) }
    }

    fn is_token(&self, given: &str) -> bool {
        given.as_bytes().ct_eq(self.token.as_bytes()).into()
    }

    /// Whoever owns a name can point it here, but nobody can an address. The port may be that of a tunnel.
    fn answers_to(&self, authority: &Authority) -> bool {
        let host = authority.host();
        let is_known = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || !self.is_loopback,
            Err(_) => host.eq_ignore_ascii_case("localhost"),
        };
        !authority.as_str().contains('@') && (is_known || self.names.iter().any(|name| name.eq_ignore_ascii_case(host)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(is_loopback: bool, method: Method, headers: &[(&str, &str)]) -> u16 {
        let guard = Guard { token: "secret".into(), is_loopback, names: vec!["jobs.example".into()] };
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        guard.admit(&method, "/api/job", &headers).map_or_else(|Failure(status, _)| status.as_u16(), |()| 200)
    }

    #[test]
    fn beyond_loopback_reading_needs_the_token_and_any_address_will_do() {
        let token = ("authorization", "Bearer secret");
        assert_eq!(status(false, Method::GET, &[("host", "localhost")]), 401);
        assert_eq!(status(false, Method::GET, &[("host", "192.0.2.1:7171"), token]), 200);
        assert_eq!(status(false, Method::GET, &[("host", "JOBS.example:443"), token]), 200);
        assert_eq!(status(false, Method::GET, &[("host", "other.example"), token]), 403);
        assert_eq!(status(true, Method::GET, &[("host", "192.0.2.1:7171"), token]), 403);
        assert_eq!(status(true, Method::GET, &[("host", "[::1]:9")]), 200);
    }
}
