//! `Create`: the elements listed in the pipeline file. A string is its text, null a tombstone, and all else JSON.

use anyhow::{Result, ensure};
use dofn_model::pipeline::Error;
use dofn_model::{Bundle, Element};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Decoded, Feed, Fields, Foresight, Setup, Source};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Config {
    elements: Vec<Value>,
    key_field: Option<String>,
    timestamp_field: Option<String>,
}

pub(super) struct Create {
    elements: Bundle,
    fields: Fields,
}

impl Create {
    pub(super) fn new(setup: &Setup<'_>) -> Result<Self, Error> {
        let config: Config = setup.config.read()?;
        let mut elements = Bundle { source: Some(setup.step.name.as_str().into()), ..Bundle::default() };
        for (line, value) in (1..).zip(config.elements) {
            let text = match value {
                Value::Null => None,
                Value::String(text) => Some(text),
                json => Some(json.to_string()),
            };
            elements.push(Element { value: text.as_deref().map(str::as_bytes), line, ..Element::default() });
        }
        Ok(Self { elements, fields: Fields::new(config.key_field.as_deref(), config.timestamp_field.as_deref()) })
    }
}

impl Source for Create {
    fn is_bounded(&self, _: usize) -> bool {
        true
    }

    fn has_event_time(&self) -> bool {
        self.fields.has_timestamp()
    }

    fn mark(&self) -> Value {
        self.elements.values.iter().fold(0, |hash, value| xxh3_64_with_seed(value.unwrap_or(b"\xff"), hash)).into()
    }

    fn resume(&self, mark: &Value) -> Result<()> {
        ensure!(*mark == self.mark(), "its `elements` have changed");
        Ok(())
    }

    fn read(&self, _: usize, feed: &Feed<'_>) -> Result<()> {
        let mut rest = 0..self.elements.len();
        while !rest.is_empty() {
            let (part, fields) = (feed.take_part(&self.elements, &mut rest), self.fields.clone());
            feed.send(part.len(), part.bytes(), move || {
                let mut decoded = Decoded { bundle: part, failures: Vec::new() };
                fields.apply(&mut decoded, &Foresight::default());
                decoded
            })?;
        }
        Ok(())
    }
}
