//! The settings that every source of messages takes, and the part of their decoding that workers do.

use std::sync::Arc;

use dofn_engine::{Decoded, Fields, Foresight};
use dofn_model::pipeline::{Error, Node};
use dofn_model::{Bundle, json};
use schemars::JsonSchema;
use serde::Deserialize;

/// What a message's value must be.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    #[default]
    Raw,
    String,
    Json,
}

impl Format {
    /// Why a value is not in it.
    pub(crate) fn check(self, value: &[u8]) -> Result<(), String> {
        match self {
            Self::Raw => Ok(()),
            Self::String => str::from_utf8(value).map(drop).map_err(|error| format!("the value is not text: {error}")),
            Self::Json => json::check(value).map_err(|error| format!("the value is not JSON: {error}")),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Config {
    #[serde(default)]
    format: Format,
    key_field: Option<String>,
    timestamp_field: Option<String>,
    tracing: Option<bool>,
}

pub(crate) struct Decoder {
    format: Format,
    pub fields: Fields,
    /// Whether elements continue the traces in their headers.
    pub tracing: bool,
}

impl Decoder {
    /// Takes its keys out of `config`.
    pub(crate) fn take(config: &mut Node) -> Result<Arc<Self>, Error> {
        let own = config.take(&["format", "key_field", "timestamp_field", "tracing"])?;
        let Config { format, key_field, timestamp_field, tracing } = own.read()?;
        let fields = Fields::new(key_field.as_deref(), timestamp_field.as_deref());
        Ok(Arc::new(Self { format, fields, tracing: tracing.unwrap_or(true) }))
    }

    pub(crate) fn reads_json(&self) -> bool {
        self.format == Format::Json || !self.fields.is_empty()
    }

    /// `failures` are those that the source has found already, in order.
    pub(crate) fn decode(&self, bundle: Bundle, mut failures: Vec<(usize, String)>, later: &Foresight) -> Decoded {
        // Looking for fields checks the JSON too.
        let is_checked_later = !self.fields.is_empty() || later.parses_json;
        if self.format != Format::Raw && !is_checked_later {
            let failure = |(row, value): (usize, Option<&[u8]>)| Some((row, self.format.check(value?).err()?));
            failures.extend(bundle.values.iter().enumerate().filter_map(failure));
            failures.sort_by_key(|(row, _)| *row);
            failures.dedup_by_key(|(row, _)| *row);
        }
        let mut decoded = Decoded { bundle, failures };
        self.fields.apply(&mut decoded, later);
        decoded.bundle.is_json = self.reads_json() && !later.parses_json;
        decoded
    }
}
