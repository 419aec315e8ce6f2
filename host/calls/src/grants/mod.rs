//! A step's `allow`: all that its plugin may reach.

mod google;
mod origin;
mod pattern;
mod secret;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use dofn_model::pipeline::schema::OneOrMany;
use dofn_model::pipeline::{self, Node};
use dofn_model::units::show_size;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

pub(crate) use self::origin::{Origin, Secrets, refusal};
pub(crate) use self::secret::Secret;
use crate::connect::Protocol;
use crate::retry::RateLimit;
use crate::sql::Database;
use crate::{Cause, Error, Policy};

const MAX_URL: usize = 64 << 10;

/// What a step may reach, with its secrets and its connections. The default is nothing.
#[derive(Default)]
pub struct Grants {
    http: Vec<Origin>,
    grpc: Vec<Origin>,
    sql: BTreeMap<String, Database>,
    /// Each folder as the plugin names it, and where it is.
    pub folders: Vec<(String, PathBuf)>,
    /// Environment variables and their values.
    pub variables: Vec<(String, String)>,
    pub(crate) policy: Policy,
    pub(crate) rate: RateLimit,
}

/// What a step may reach.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    #[serde(rename = "http")]
    #[schemars(with = "Option<serde_json::Value>")]
    _http: Option<IgnoredAny>,
    #[serde(rename = "grpc")]
    #[schemars(with = "Option<serde_json::Value>")]
    _grpc: Option<IgnoredAny>,
    #[serde(rename = "sql")]
    #[schemars(with = "Option<BTreeMap<String, serde_json::Value>>")]
    _sql: Option<BTreeMap<String, IgnoredAny>>,
    #[serde(rename = "folders")]
    #[schemars(with = "Option<OneOrMany<String>>")]
    _folders: Option<IgnoredAny>,
    #[serde(rename = "env")]
    #[schemars(with = "Option<OneOrMany<String>>")]
    _env: Option<IgnoredAny>,
}

impl Grants {
    /// Reads an `allow`, whose paths are relative to `folder`, and the secrets that it names. It connects to nothing.
    pub fn read(allow: &Node, folder: &Path, policy: Policy) -> Result<Self, pipeline::Error> {
        allow.read::<Allow>()?;
        let items = |key| allow.get(key).map_or(&[][..], Node::items);
        let origins = |key, protocol| -> Result<Vec<_>, _> {
            items(key).iter().map(|grant| Origin::read(grant, folder, protocol)).collect()
        };
        let (http, grpc) = (origins("http", Protocol::Http)?, origins("grpc", Protocol::Grpc)?);
        let mut grants = Self { http, grpc, policy, ..Self::default() };
        for (name, connection) in allow.get("sql").and_then(Node::entries).unwrap_or_default() {
            grants.sql.insert(name.clone(), Database::read(connection, folder)?);
        }
        for node in items("folders") {
            let name: String = node.read()?;
            let path = folder.join(&name).canonicalize().ok().filter(|path| path.is_dir());
            let path = path.ok_or_else(|| pipeline::Error::new(node.line, format!("there is no folder `{name}`")))?;
            grants.keep_secrets(node, |secret| secret.is_in_folder(&path))?;
            if dofn_telemetry::google_credentials_path().is_some_and(|file| secret::is_in_folder(&file, &path)) {
                return Err(pipeline::Error::new(
                    node.line,
                    "this grant would show the plugin your Google credentials",
                ));
            }
            grants.folders.push((name, path));
        }
        for node in items("env") {
            let name: String = node.read()?;
            let value = secret::variable(&name).map_err(|why| pipeline::Error::new(node.line, why))?;
            grants.keep_secrets(node, |secret| secret.is_variable(&name))?;
            grants.variables.push((name, value));
        }
        Ok(grants)
    }

    fn keep_secrets(&self, grant: &Node, reveals: impl Fn(&Secret) -> bool) -> Result<(), pipeline::Error> {
        let of_origins = self.http.iter().chain(&self.grpc).flat_map(Origin::secrets);
        if of_origins.chain(self.sql.values().filter_map(Database::secret)).any(reveals) {
            return Err(pipeline::Error::new(grant.line, "this grant would show the plugin one of the step's secrets"));
        }
        Ok(())
    }

    /// Whether the plugin may make any call.
    pub fn allows_calls(&self) -> bool {
        !(self.http.is_empty() && self.grpc.is_empty() && self.sql.is_empty())
    }

    /// Says what to add unless `allow.<key>` grants this name.
    pub fn check(&self, key: &str, name: &str) -> Result<(), String> {
        let listed = |is_listed| match is_listed {
            true => Ok(()),
            false => Err(Error::new(
                Cause::NotGranted,
                format!("the step has no grant for it; add `allow: {{{key}: [{name:?}]}}`"),
            )),
        };
        let result = match key {
            "http" => parse_url(name).and_then(|url| self.origin(Protocol::Http, &url).map(drop)),
            "grpc" => parse_url(name).and_then(|url| self.origin(Protocol::Grpc, &url).map(drop)),
            "sql" => self.database(name).map(drop),
            "folders" => listed(self.folders.iter().any(|(folder, _)| folder == name)),
            _ => listed(self.variables.iter().any(|(variable, _)| variable == name)),
        };
        result.map_err(|error| error.message)
    }

    /// The grant for a URL. One that names its host comes before a wildcard.
    pub(crate) fn origin(&self, protocol: Protocol, url: &Url) -> Result<&Origin, Error> {
        let grants = if protocol == Protocol::Http { &self.http } else { &self.grpc };
        let grant = grants.iter().filter(|grant| grant.pattern.matches(url)).min_by_key(|it| it.pattern.is_wildcard());
        match grant {
            Some(grant) if grant.pattern.is_wildcard() && pattern::has_private_address(url) => {
                Err(refusal(protocol, url, crate::connect::NotPublic))
            }
            Some(grant) => Ok(grant),
            None => Err(refusal(protocol, url, "the step has no grant for it")),
        }
    }

    pub(crate) fn database(&self, name: &str) -> Result<&Database, Error> {
        self.sql.get(name).ok_or_else(|| {
            let grant = format!("`allow: {{sql: {{{name:.200}: {{postgres: URL}}}}}}`");
            let message =
                format!("the step has no connection `{name:.200}`; add {grant}, or `spanner: DATABASE` there");
            Error::new(Cause::NotGranted, message)
        })
    }
}

/// An `http` or `https` URL. No error quotes it, since its query may hold a key.
pub(crate) fn parse_url(text: &str) -> Result<Url, Error> {
    if text.len() > MAX_URL {
        return Err(Error::new(Cause::TooLarge, format!("the URL is over the limit of {}", show_size(MAX_URL))));
    }
    let url = Url::parse(text).map_err(|error| Error::invalid(format!("the URL is not valid: {error}")))?;
    if !matches!(url.scheme(), "http" | "https") {
        Err(Error::invalid("the URL must start with `http://` or `https://`"))
    } else if !url.username().is_empty() || url.password().is_some() {
        Err(Error::invalid("the URL has a user or a password; put them in the grant's `headers`"))
    } else {
        Ok(url)
    }
}
