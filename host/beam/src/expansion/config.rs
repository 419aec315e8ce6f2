//! The schema transform's configuration, which is a `DoFn` step's `config` as a row.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use dofn_model::pipeline::Node;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Expander, IDENTIFIER};
use crate::coders::{Coder, Reader, Row};
use crate::proto::{BOOLEAN, BYTES, DOUBLE, FieldType, INT64, STRING, Schema, SchemaTransformPayload};
use crate::spec::{ElementIds, Spec};

/// A row has no field for free-form JSON, so these may be its text.
const MAPPINGS: [&str; 3] = ["params", "allow", "limits"];

pub(super) fn schema() -> Schema {
    let optional = |atomic_type| FieldType::atomic(atomic_type).or_null();
    let output = [("output", FieldType::atomic(STRING), "The output that failed elements go to.")];
    let error_handling = FieldType::row(Schema::new("6f1d0f0e-43a5-4c0b-9d5e-0d0f4e000005", output)).or_null();
    let fields = [
        ("plugin", FieldType::atomic(STRING), "A .wasm file on the service's machine, or oci://…@sha256:…"),
        ("wasm", optional(BYTES), "The plugin's file itself, in which case `plugin` only names it."),
        ("name", optional(STRING), "The step's name in spans, logs and dead letters."),
        ("params", optional(STRING), "A JSON object for the plugin's setup."),
        ("allow", optional(STRING), "A JSON object: which of the worker's grants the plugin gets."),
        ("token", optional(STRING), "The worker's DOFN_BEAM_TOKEN, if it has one and the step has `allow`."),
        ("limits", optional(STRING), "A JSON object of limits on memory, time and sizes."),
        ("error_handling", error_handling, "Without it, an element that fails fails its bundle."),
        ("concurrency", optional(INT64), "The elements of a bundle in flight, for a plugin that calls out."),
        ("ordered", optional(BOOLEAN), "Has no effect, since a runner keeps no order."),
        ("retries", optional(INT64), "How often a call is tried again."),
        ("rate_limit", optional(DOUBLE), "Calls a second, for each worker."),
        ("element_ids", optional(STRING), "`content` or `random`, for a plugin that asks for elements' ids."),
        ("after_shuffle", optional(STRING), "The name of the shuffle before the step, to give that a span."),
    ];
    Schema::new("6f1d0f0e-43a5-4c0b-9d5e-0d0f4e000004", fields)
}

/// What a pipeline file's `config` does not have.
#[derive(Deserialize)]
struct Own {
    wasm: Option<String>,
    name: Option<String>,
    token: Option<String>,
    error_handling: Option<ErrorHandling>,
    element_ids: Option<ElementIds>,
    after_shuffle: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ErrorHandling {
    output: String,
    threshold: Option<f64>,
}

impl Expander<'_> {
    /// The step that a payload describes. `label` is the SDK's name for the transform.
    pub(super) fn read_spec(&self, payload: &SchemaTransformPayload, label: &str) -> Result<Spec> {
        ensure!(payload.identifier == IDENTIFIER, "this service has no `{}`, only `{IDENTIFIER}`", payload.identifier);
        let coder = Coder::Row(Row::of(payload.configuration_schema.as_ref().context("it has no configuration")?)?);
        let row = coder.json(&mut Reader(&payload.configuration_row), false).context("in its configuration")?;
        let mut config: Map<_, _> = serde_json::from_value(row)?;
        config.retain(|_, value| !value.is_null());
        for (key, value) in config.iter_mut().filter(|(key, _)| MAPPINGS.contains(&key.as_str())) {
            if let Value::String(text) = value {
                *value = serde_json::from_str(text).with_context(|| format!("`{key}` is not JSON"))?;
            }
        }
        let own = ["wasm", "name", "token", "error_handling", "element_ids", "after_shuffle"];
        let own: Value = own.into_iter().filter_map(|key| config.remove_entry(key)).collect();
        let Own { wasm, name, token, error_handling, element_ids, after_shuffle } = Node::from(own).read()?;
        if error_handling.as_ref().and_then(|it| it.threshold).is_some_and(|threshold| threshold != 1.0) {
            bail!("no worker sees all the elements, so none can check `error_handling.threshold`; leave it out");
        }
        let plugin = config.get("plugin").and_then(Value::as_str).context("`plugin` is missing")?;
        let wasm = match wasm {
            Some(wasm) => BASE64_STANDARD.decode(wasm).context("`wasm` must be bytes")?,
            None if dofn_oci::is_reference(plugin) => Vec::new(),
            None => self.read_file(Path::new(plugin))?,
        };
        ensure!(!wasm.is_empty() || dofn_oci::is_reference(plugin), "cannot use {plugin} as a plugin: it is empty");
        let label = label.strip_suffix(IDENTIFIER).and_then(|outer| outer.strip_suffix('/')).unwrap_or(label);
        Ok(Spec {
            name: name.unwrap_or_else(|| label.into()),
            after_shuffle,
            config: config.into(),
            error_output: error_handling.map(|it| it.output),
            element_ids,
            token,
            wasm: wasm.into(),
        })
    }

    /// Never a source folder: a build runs its code, and anyone who can connect may ask.
    fn read_file(&self, path: &Path) -> Result<Vec<u8>> {
        ensure!(self.reads_files, "from another machine, send the plugin in `wasm` or name it as oci://…");
        ensure!(!path.is_dir(), "{} is a folder; give the .wasm file that `dofn build` makes of it", path.display());
        ensure!(path.is_file(), "the expansion service has no file {}", std::path::absolute(path)?.display());
        self.host.plugins.read(path)
    }
}
