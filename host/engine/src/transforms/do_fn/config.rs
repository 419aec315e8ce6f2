//! A `DoFn`'s settings.

use std::sync::Arc;
use std::time::Duration;

use dofn_model::pipeline::Error;
use dofn_sandbox::{Grants, Limits, Policy};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Setup;
use crate::deploy::{Params, PluginUse};

const DEFAULT_CONCURRENCY: usize = 64;
/// Each instance reserves 4 GiB of address space, and has about ten of the 65,530 mappings that Linux allows a process.
const MAX_CONCURRENCY: usize = 2_048;
const DEFAULT_RETRIES: u32 = 4;
const MAX_RETRIES: u32 = 100;
const LEAST_RATE: f64 = 0.01;
/// By default, no more elements are in flight than a rate limit lets call in this many seconds.
const RATE_SECONDS: f64 = 30.0;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    plugin: String,
    params: Params,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    drop_late: bool,
    #[serde(rename = "allow")]
    #[schemars(with = "Option<dofn_sandbox::Allow>")]
    _allow: Option<IgnoredAny>,
    concurrency: Option<usize>,
    ordered: Option<bool>,
    retries: Option<u32>,
    rate_limit: Option<f64>,
}

pub(super) struct Settings {
    pub plugin: Arc<PluginUse>,
    pub drop_late: bool,
    /// None unless its elements run in a pool.
    pub concurrency: Option<usize>,
    pub ordered: bool,
}

pub(super) fn read(setup: &Setup<'_>) -> Result<Settings, Error> {
    let config = setup.config;
    let Config { plugin, params, limits, drop_late, concurrency, ordered, retries, rate_limit, .. } = config.read()?;
    let retries = retries.unwrap_or(DEFAULT_RETRIES);
    if concurrency.is_some_and(|count| !(1..=MAX_CONCURRENCY).contains(&count)) {
        return Err(config.error_in("concurrency", format!("`concurrency` is from 1 to {MAX_CONCURRENCY}")));
    } else if retries > MAX_RETRIES {
        return Err(config.error_in("retries", format!("`retries` can be at most {MAX_RETRIES}")));
    } else if rate_limit.is_some_and(|rate| rate.is_nan() || rate < LEAST_RATE) {
        return Err(config.error_in("rate_limit", format!("`rate_limit` is calls a second, and at least {LEAST_RATE}")));
    }
    let spacing = rate_limit.map(|rate| Duration::from_secs_f64(rate.recip()));
    let policy = Policy { retries, spacing, timeout: limits.call_timeout(), reply_size: limits.reply_size };
    let grants = config.get("allow").map(|allow| Grants::read(allow, setup.folder(), policy));
    let grants = Arc::new(grants.transpose()?.unwrap_or_default());

    let mut plugin = PluginUse::new(setup, config, &plugin, params, limits)?;
    for need in &plugin.description.needs {
        if let Some(Err(refusal)) = need.kind.grant_key().map(|key| grants.check(key, &need.name)) {
            return Err(config.error_in("allow", format!("the plugin needs `{}`: {refusal}", need.name)));
        }
    }
    let useful = rate_limit.map_or(usize::MAX, |rate| (rate * RATE_SECONDS).ceil() as usize);
    let concurrency = concurrency.or(grants.allows_calls().then_some(DEFAULT_CONCURRENCY.min(useful)));
    (plugin.settings.grants, plugin.settings.is_pooled) = (grants, concurrency.is_some());
    Ok(Settings { plugin: plugin.into(), drop_late, concurrency, ordered: ordered.unwrap_or(true) })
}
