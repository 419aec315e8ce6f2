//! `WriteToJson` and `WriteToText`: a line for each element.

use anyhow::Result;
use dofn_engine::{Opening, Resource, Setup, Sink, Writer};
use dofn_model::pipeline::Error;
use dofn_model::{Bundle, envelope, json};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Format;
use super::output::Output;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Config {
    path: String,
    #[serde(default)]
    envelope: bool,
}

pub(super) struct FileSink {
    output: Output,
    format: Format,
}

impl FileSink {
    pub(super) fn json(setup: &Setup<'_>) -> Result<Self, Error> {
        Self::new(setup, Format::Json)
    }

    pub(super) fn text(setup: &Setup<'_>) -> Result<Self, Error> {
        Self::new(setup, Format::Text)
    }

    fn new(setup: &Setup<'_>, format: Format) -> Result<Self, Error> {
        let config: Config = setup.config.read()?;
        let output =
            Output::new(setup, &config.path).map_err(|error| setup.config.error_in("path", format!("{error:#}")))?;
        Ok(Self { output, format: if config.envelope { Format::Envelope } else { format } })
    }
}

impl Sink for FileSink {
    fn resource(&self) -> Option<Resource> {
        self.output.resource()
    }

    fn is_standard_output(&self) -> bool {
        self.output.is_standard_output()
    }

    fn writes_context(&self) -> bool {
        self.format == Format::Envelope
    }

    fn encode(&self, bundle: &Bundle, first: usize, out: &mut Vec<u8>) -> Result<(), (usize, String)> {
        // One scan of the whole bundle nearly always spares a look at each value.
        let is_ready = self.format == Format::Json && bundle.is_json && !json::has_breaks(bundle.values.parts().0);
        out.reserve(if first == 0 { bundle.values.bytes() + bundle.len() } else { 0 });
        for row in first..bundle.len() {
            match (self.format, bundle.values.get(row)) {
                (Format::Envelope, _) => envelope::encode(&bundle.get(row), out),
                (Format::Text, Some(value)) => out.extend_from_slice(value),
                (Format::Text, None) => {
                    return Err((
                        row,
                        "the element is a tombstone, which a line cannot hold; set `envelope: true`".into(),
                    ));
                }
                (Format::Json, Some(value)) if is_ready => out.extend_from_slice(value),
                // A dead letter keeps its original bytes, whatever they are.
                (Format::Json, Some(value)) if bundle.failures.get(row).is_some() && !json::has_breaks(value) => {
                    out.extend_from_slice(value);
                }
                (Format::Json, Some(value)) if json::embed(out, value) => {}
                (Format::Json, Some(_)) => {
                    return Err((row, "the value is not text, so JSON cannot hold it; set `envelope: true`".into()));
                }
                (Format::Json, None) => out.extend_from_slice(b"null"),
            }
            out.push(b'\n');
        }
        Ok(())
    }

    fn open(&self, opening: Opening<'_>) -> Result<Box<dyn Writer>> {
        self.output.open(opening)
    }

    fn check(&self, place: &Value, finished: bool) -> Result<()> {
        self.output.check(place, finished)
    }

    fn conclude(&self, place: &Value) -> Result<()> {
        self.output.conclude(place)
    }

    fn discard(&self) {
        self.output.discard();
    }
}
