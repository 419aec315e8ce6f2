//! OpenTelemetry settings, from properties, `OTEL_*` variables and Dataflow's experiments.
//!
//! Everything is resolved here, once. Nothing else, the OpenTelemetry crates included, gets to act on the variables.

mod destination;
mod google;
mod keys;
mod layers;
mod properties;
mod sampler;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

pub(crate) use destination::{Destination, Protocol, TlsFiles};
pub(crate) use google::{GoogleAuth, PROJECT_ATTRIBUTE};
pub(crate) use layers::Entry;
use layers::Layers;
pub use sampler::{RootSampler, SamplerSetting};

const SERVICE_NAME: &str = "service.name";

/// How a job samples its spans and where it sends them, its metrics and its logs.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Which traces are recorded.
    pub sampler: SamplerSetting,
    pub(crate) resource: BTreeMap<String, String>,
    /// Of spans.
    pub(crate) destination: Option<Destination>,
    pub(crate) metrics: Option<Destination>,
    pub(crate) logs: Option<Destination>,
    warnings: Vec<String>,
}

impl Settings {
    /// Reads the settings from `k=v;k=v` strings and the process's environment.
    ///
    /// Later `properties` win over earlier ones, and all of them over variables. `experiments` is Dataflow's list,
    /// and `app_name` the default service name.
    pub fn resolve(app_name: &str, properties: &[String], experiments: &[String]) -> Result<Self> {
        let variable = |name: &str| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        Self::resolve_with(app_name, properties, experiments, variable)
    }

    /// Like [`Settings::resolve`], with `variable` in place of the process's environment.
    pub fn resolve_with(
        app_name: &str,
        properties: &[String],
        experiments: &[String],
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        let mut layers = Layers::from_variables(variable);
        for list in properties {
            layers.put_on_top(properties::parse(list, &mut warnings)?);
        }
        if layers.parse(&[keys::SDK_DISABLED], layers::boolean)? == Some(true) {
            let (resource, destination, metrics, logs) = Default::default();
            return Ok(Self { sampler: SamplerSetting::OFF, resource, destination, metrics, logs, warnings });
        }

        let dataflow_defaults = google::apply_dataflow_defaults(&mut layers, experiments, &mut warnings)?;
        let mut resource = resource(app_name, &layers)?;
        let mut destination = Destination::resolve(&layers, keys::TRACES, Duration::from_millis(250))?;
        if let Some(destination) = &mut destination {
            google::configure(destination, &mut resource, &layers, dataflow_defaults, &mut warnings)?;
        }
        // What takes Google's credentials takes only spans, as those are all that the token is good for.
        let has_credentials = destination.as_ref().is_some_and(|spans| spans.google_auth.is_some());
        let other = |signal, seconds| -> Result<_> {
            let found = Destination::resolve(&layers, signal, Duration::from_secs(seconds))?;
            Ok(found.filter(|own| !google::is_google(own) && (own.is_asked_for || !has_credentials)))
        };
        let (metrics, logs) = (other(keys::METRICS, 60)?, other(keys::LOGS, 1)?);
        Ok(Self { sampler: SamplerSetting::resolve(&layers)?, resource, destination, metrics, logs, warnings })
    }

    /// The job's `service.name`.
    pub fn service(&self) -> Option<&str> {
        self.resource.get(SERVICE_NAME).map(String::as_str)
    }

    /// What the user should hear about, though the job can run: a misspelt key, for example.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// Unlike other settings, resource attributes add up, so that a property keeps those that a platform injected.
fn resource(app_name: &str, layers: &Layers) -> Result<BTreeMap<String, String>> {
    let built_in = [
        (SERVICE_NAME, app_name),
        ("telemetry.sdk.name", "dofn"),
        ("telemetry.sdk.language", "rust"),
        ("telemetry.sdk.version", env!("CARGO_PKG_VERSION")),
    ];
    let mut resource = BTreeMap::from(built_in.map(|(key, value)| (key.to_owned(), value.to_owned())));
    for layer in layers.weakest_first() {
        if let Some(attributes) = layer.get(keys::RESOURCE_ATTRIBUTES) {
            resource.extend(attributes.parse(layers::pairs)?);
        }
        if let Some(name) = layer.get(keys::SERVICE_NAME) {
            resource.insert(SERVICE_NAME.to_owned(), name.value.clone());
        }
    }
    Ok(resource)
}
