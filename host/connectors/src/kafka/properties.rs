//! A client's properties: ours, under those that the pipeline gives.

use std::collections::BTreeMap;

use dofn_engine::Setup;
use dofn_model::pipeline::{Error, Node};
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

pub(super) const SERVERS: &str = "bootstrap.servers";

/// For every client.
const DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "dofn"),
    // A topic whose name is misspelt would otherwise be made.
    ("allow.auto.create.topics", "false"),
    ("socket.nagle.disable", "true"),
    ("socket.keepalive.enable", "true"),
    ("reconnect.backoff.max.ms", "2000"),
    ("topic.metadata.refresh.interval.ms", "30000"),
];

/// Other names of properties that we set. With both given, the library would take either.
const ALIASES: &[(&str, &str)] = &[
    ("queue.buffering.max.ms", "linger.ms"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("metadata.broker.list", SERVERS),
];

/// Those that the pipeline gives.
#[derive(Clone, PartialEq)]
pub(super) struct Properties(pub BTreeMap<String, String>);

impl Properties {
    /// From `bootstrap_servers` and the mapping under `key`.
    pub(super) fn read(setup: &Setup<'_>, key: &str) -> Result<Self, Error> {
        let servers = setup.config.require("bootstrap_servers")?.items().iter().map(Node::read::<String>);
        let servers = servers.collect::<Result<Vec<_>, _>>()?.join(",");
        if servers.trim().is_empty() {
            return Err(setup.config.error_in("bootstrap_servers", "`bootstrap_servers` is a list of HOST:PORT"));
        }
        let mut all = BTreeMap::from([(SERVERS.into(), servers)]);
        let given = setup.config.get(key).map(|given| given.entries().ok_or("a mapping")).transpose();
        let given =
            given.map_err(|_| setup.config.error_in(key, format!("`{key}` maps properties to their values")))?;
        for (name, node) in given.unwrap_or_default() {
            let mut value: String = node.read()?;
            if name.starts_with("ssl.") && name.ends_with(".location") && value != "probe" {
                value = setup.path(&value).display().to_string();
            }
            // The library's own message would show the value, which may be a password.
            if let Err(KafkaError::ClientConfig(_, why, ..)) =
                ClientConfig::new().set(name, &value).create_native_config()
            {
                return Err(Error::new(node.line, format!("{why}; properties have librdkafka's names, not Java's")));
            }
            let name = ALIASES.iter().find(|(alias, _)| alias == name).map_or(name.as_str(), |(_, ours)| ours);
            all.insert(name.into(), value);
        }
        Ok(Self(all))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn servers(&self) -> &str {
        self.get(SERVERS).unwrap_or_default()
    }

    /// These, over our defaults and `more` of them.
    pub(super) fn over(&self, more: &[(&str, &str)]) -> ClientConfig {
        let given = self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut config = ClientConfig::new();
        DEFAULTS.iter().chain(more).copied().chain(given).for_each(|(name, value)| _ = config.set(name, value));
        config
    }
}
