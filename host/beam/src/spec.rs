//! What the expansion service leaves in a pipeline for the workers.

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use dofn_sandbox::{Kind, Need};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::proto::FunctionSpec;

const URN: &str = "dofn:step:v1";
pub(crate) const MAIN_INPUT: &str = "input";
pub(crate) const MAIN_OUTPUT: &str = "output";

/// One `ParDo` of ours.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Spec {
    /// The step's name in spans and logs.
    pub name: String,
    /// The runner's shuffle that its input comes from, if that is to have a span.
    pub after_shuffle: Option<String>,
    /// As in a pipeline file. Null for the `ParDo` that only pairs elements with their keys.
    pub config: Value,
    pub error_output: Option<String>,
    pub element_ids: Option<ElementIds>,
    /// What the worker may ask for before it grants anything.
    pub token: Option<String>,
    /// Empty if the workers pull it.
    #[serde(skip)]
    pub wasm: Bytes,
}

/// What stands in for the ids that the embedded engine gives, since a runner does not say where an element was read.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ElementIds {
    /// The same on a retry, and for equal elements.
    Content,
    /// Never the same.
    Random,
}

#[derive(Message)]
struct Payload {
    #[prost(string, tag = 1)]
    json: String,
    #[prost(bytes = "bytes", tag = 2)]
    wasm: Bytes,
}

impl Spec {
    pub(crate) fn to_proto(&self) -> Result<Option<FunctionSpec>> {
        Ok(FunctionSpec::new(URN, &Payload { json: serde_json::to_string(self)?, wasm: self.wasm.clone() }))
    }

    pub(crate) fn from_proto(do_fn: &FunctionSpec) -> Result<Self> {
        if do_fn.urn != URN {
            bail!("it is a `{}`, and a dofn worker runs only plugins", do_fn.urn);
        }
        let Payload { json, wasm } = do_fn.read()?;
        Ok(Self { wasm, ..serde_json::from_str(&json).context("another version of dofn has expanded it")? })
    }
}

/// What the runner calls a state, a side input, or the state that goes with a timer.
pub(crate) fn id_of(need: &Need) -> String {
    format!("{}-{}", need.kind.name(), need.name)
}

/// One of the runner's timers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Family {
    /// In event time.
    Event,
    /// In processing time.
    Clock,
    /// Fires one in processing time when its window or the input ends first, where a runner would drop it.
    Expiry,
}

impl Family {
    /// Those that stand for a need.
    pub(crate) fn all_of(need: &Need) -> &'static [Self] {
        match need.kind {
            Kind::EventTimer => &[Self::Event],
            Kind::ProcessingTimer => &[Self::Clock, Self::Expiry],
            _ => &[],
        }
    }

    pub(crate) fn id(self, need: &Need) -> String {
        format!("{}-{}", ["event", "clock", "expiry"][self as usize], need.name)
    }
}
