//! The `k=v;k=v` form of Dataflow's `--openTelemetryProperties`.

use anyhow::{Result, bail};

use super::keys;
use super::layers::{Entry, Layer, layer, unquote};

pub fn parse(list: &str, warnings: &mut Vec<String>) -> Result<Layer> {
    let mut entries: Vec<Entry> = Vec::new();
    for item in unquote(list).split(';').map(unquote).filter(|item| !item.is_empty()) {
        let (name, value) = match item.split_once('=') {
            Some((name, value)) => (name.trim(), value),
            None if keys::find(item) == Some(keys::DATAFLOW_DEFAULTS) => (item, "true"),
            None if keys::warning_for(item).is_none() => continue,
            // The item may be the rest of a secret.
            None if entries.iter().any(|entry| entry.key.ends_with(".headers")) => {
                bail!("an OpenTelemetry property is not of the form key=value; in a header, write `;` as %3B")
            }
            None => bail!("the OpenTelemetry property `{item}` is not of the form key=value"),
        };
        match keys::find(name) {
            Some(key) => entries.extend(Entry::new(key, name, value)),
            None => warnings.extend(keys::warning_for(name)),
        }
    }
    Ok(layer(entries))
}
