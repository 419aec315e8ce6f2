//! Dataflow's `enable_otel_defaults`, and the decision whether a destination gets Google credentials.

use std::collections::BTreeMap;

use anyhow::Result;
use http::HeaderValue;

use super::destination::Destination;
use super::keys;
use super::layers::{Entry, Layers, boolean, layer, one_of, unquote};
use super::sampler::DEFAULT_RATIO;

/// The resource attribute that Google's Telemetry API requires.
pub const PROJECT_ATTRIBUTE: &str = "gcp.project_id";
const TELEMETRY_API: &str = "https://telemetry.googleapis.com";

/// Requests carry Application Default Credentials.
#[derive(Clone, Debug)]
pub struct GoogleAuth {
    /// The project to bill, in place of the one in the credentials.
    pub quota_project: Option<HeaderValue>,
}

/// If the experiment is on, puts its values beneath all others and gives true.
pub fn apply_dataflow_defaults(
    layers: &mut Layers,
    experiments: &[String],
    warnings: &mut Vec<String>,
) -> Result<bool> {
    for experiment in experiments {
        // Splitting a quoted list at its commas leaves half of the quotes on its first and last items.
        let experiment = unquote(experiment).trim_matches(['"', '\'']);
        let (name, value) = experiment.split_once('=').unwrap_or((experiment, "true"));
        if name == keys::DATAFLOW_DEFAULTS {
            layers.put_beneath(layer(Entry::new(keys::DATAFLOW_DEFAULTS, name, value)));
        } else if strsim::damerau_levenshtein(name, keys::DATAFLOW_DEFAULTS) <= 3 {
            warnings.push(format!("unknown experiment `{name}`; did you mean `{}`?", keys::DATAFLOW_DEFAULTS));
        }
    }
    let enabled = layers.parse(&[keys::DATAFLOW_DEFAULTS], boolean)?.unwrap_or(false);
    if enabled {
        let ratio = DEFAULT_RATIO.to_string();
        let defaults = [(keys::TRACES.endpoint[1], TELEMETRY_API), (keys::SAMPLER_ARG, &ratio)];
        layers.put_beneath(layer(defaults.into_iter().filter_map(|(key, value)| Entry::new(key, key, value))));
    }
    Ok(enabled)
}

pub fn is_google(destination: &Destination) -> bool {
    destination.url.origin().ascii_serialization() == TELEMETRY_API
}

/// Adds Google's authentication and project where they are wanted.
pub fn configure(
    destination: &mut Destination,
    resource: &mut BTreeMap<String, String>,
    layers: &Layers,
    dataflow_defaults: bool,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let is_google = is_google(destination);
    let asked = layers.parse(&[keys::GOOGLE_AUTH_SIGNALS], includes_traces)?;
    let authenticate = asked.unwrap_or(dataflow_defaults && is_google);
    if authenticate {
        let quota_project = layers.parse(&[keys::GOOGLE_QUOTA_PROJECT], |name| Ok(HeaderValue::try_from(name)?))?;
        destination.google_auth = Some(GoogleAuth { quota_project });
    } else if is_google && asked.is_none() && destination.headers.is_empty() {
        warnings.push(format!("{TELEMETRY_API} needs credentials; set {}=trace", keys::GOOGLE_AUTH_SIGNALS));
    }

    // GOOGLE_CLOUD_PROJECT is often set for other reasons, so it yields to an attribute and stays off other traces.
    if let Some(project) = layers.get(&[keys::GOOGLE_PROJECT]) {
        let is_property = keys::variable(project.key).is_none_or(|variable| variable != project.name);
        let for_google = dataflow_defaults || authenticate || is_google;
        if is_property || for_google && !resource.contains_key(PROJECT_ATTRIBUTE) {
            resource.insert(PROJECT_ATTRIBUTE.to_owned(), project.value.clone());
        }
    }
    Ok(())
}

fn includes_traces(list: &str) -> Result<bool> {
    let signals =
        [("trace", true), ("traces", true), ("all", true), ("metrics", false), ("logs", false), ("none", false)];
    list.split(',').try_fold(false, |found, signal| Ok(one_of(signal.trim(), &signals)? || found))
}
