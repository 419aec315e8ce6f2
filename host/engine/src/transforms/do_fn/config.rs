//! A `DoFn`'s settings.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use dofn_model::pipeline::{Error, Node};
use dofn_sandbox::{Description, Grants, Limits, Policy, StepSettings};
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

/// A `DoFn` step's `config`, for any driver of plugins.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DoFnConfig {
    /// What the step calls its plugin.
    pub plugin: String,
    /// What the plugin's setup gets.
    pub params: Params,
    /// What an instance may use.
    #[serde(default)]
    pub limits: Limits,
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

impl DoFnConfig {
    /// Reads and checks all but its `allow`.
    pub fn read(config: &Node) -> Result<Self, Error> {
        let read @ Self { limits, concurrency, retries, rate_limit, .. } = config.read()?;
        if concurrency.is_some_and(|count| !(1..=MAX_CONCURRENCY).contains(&count)) {
            Err(config.error_in("concurrency", format!("`concurrency` is from 1 to {MAX_CONCURRENCY}")))
        } else if retries.is_some_and(|retries| retries > MAX_RETRIES) {
            Err(config.error_in("retries", format!("`retries` can be at most {MAX_RETRIES}")))
        } else if rate_limit.is_some_and(|rate| rate.is_nan() || rate < LEAST_RATE) {
            Err(config.error_in("rate_limit", format!("`rate_limit` is calls a second, and at least {LEAST_RATE}")))
        } else {
            limits.check().map(|()| read).map_err(|cause| config.error_in("limits", cause))
        }
    }

    /// The settings of the step `name` with the grants in `allow`, which must have all that its plugin needs, and its
    /// concurrency if its elements run in a pool.
    pub fn grant(
        &self,
        name: &str,
        allow: Option<&Node>,
        folder: &Path,
        plugin: &Description,
    ) -> Result<(StepSettings, Option<usize>), Error> {
        let Self { limits, concurrency, retries, rate_limit, .. } = *self;
        let spacing = rate_limit.map(|rate| Duration::from_secs_f64(rate.recip()));
        let retries = retries.unwrap_or(DEFAULT_RETRIES);
        let policy = Policy { retries, spacing, timeout: limits.call_timeout(), reply_size: limits.reply_size };
        let grants = Arc::new(allow.map(|allow| Grants::read(allow, folder, policy)).transpose()?.unwrap_or_default());
        for need in &plugin.needs {
            if let Some(Err(refusal)) = need.kind.grant_key().map(|key| grants.check(key, &need.name)) {
                let line = allow.map_or(0, |allow| allow.line);
                return Err(Error::new(line, format!("the plugin needs `{}`: {refusal}", need.name)));
            }
        }
        let useful = rate_limit.map_or(usize::MAX, |rate| (rate * RATE_SECONDS).ceil() as usize);
        let concurrency = concurrency.or(grants.allows_calls().then_some(DEFAULT_CONCURRENCY.min(useful)));
        Ok((StepSettings { name: name.into(), limits, grants, is_pooled: concurrency.is_some() }, concurrency))
    }
}

pub(super) struct Settings {
    pub plugin: Arc<PluginUse>,
    pub drop_late: bool,
    /// None unless its elements run in a pool.
    pub concurrency: Option<usize>,
    pub ordered: bool,
}

pub(super) fn read(setup: &Setup<'_>) -> Result<Settings, Error> {
    let (node, config) = (setup.config, DoFnConfig::read(setup.config)?);
    let mut plugin = PluginUse::new(setup, node, &config.plugin, config.params.clone(), config.limits)?;
    let granted = config.grant(&setup.step.name, node.get("allow"), setup.folder(), &plugin.description);
    let concurrency;
    (plugin.settings, concurrency) = granted.map_err(|error| error.or_line(node.line))?;
    let (drop_late, ordered) = (config.drop_late, config.ordered.unwrap_or(true));
    Ok(Settings { plugin: plugin.into(), drop_late, concurrency, ordered })
}
