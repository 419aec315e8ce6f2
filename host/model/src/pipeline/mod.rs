//! The pipeline file, read into a flat list of steps.
//!
//! `yaml` makes a tree of [`Node`]s that know their lines, `nesting` unfolds chains and composites, and `wiring`
//! resolves inputs and orders the steps. A side input, and a `windowing` beside a type, become steps. A step's
//! `config` stays a `Node` until its transform reads it.

mod deserializer;
mod error;
mod nesting;
mod node;
pub mod schema;
mod windows;
mod wiring;
mod yaml;

use schemars::JsonSchema;
use serde::Deserialize;

pub use error::{Error, suggest};
pub use node::Node;

/// The largest pipeline file.
pub const MAX_FILE_SIZE: usize = 16 << 20;

/// A whole pipeline file.
#[derive(Clone, Debug)]
pub struct Pipeline {
    /// Every step, after all the steps that it reads.
    pub steps: Vec<Step>,
    /// The full names of its chains and composites, each before those inside it.
    pub composites: Vec<String>,
    /// The file's `options`.
    pub options: Options,
}

/// Settings for the whole job. The command line overrides them.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The job's name, and its default OpenTelemetry service name.
    pub app_name: Option<String>,
    /// OpenTelemetry settings as `k=v;k=v`.
    pub otel_properties: Option<String>,
}

/// One transform that does work, as opposed to a chain or a composite.
#[derive(Clone, Debug)]
pub struct Step {
    /// Unique in the pipeline. Inside a composite it is `Composite/Step`.
    pub name: String,
    /// The transform's `type`.
    pub kind: String,
    /// The line on which the step starts.
    pub line: usize,
    /// What it reads. Several inputs are flattened into one.
    pub inputs: Vec<Input>,
    /// Its `side_inputs`, each of which is a step of type [`SIDE_INPUT`].
    pub side_inputs: Vec<Input>,
    /// Its `config`, without `error_handling` and `side_inputs`.
    pub config: Node,
    /// Where its failed elements go, if anywhere.
    pub error_handling: Option<ErrorHandling>,
}

/// The type of the step that holds a side input.
pub const SIDE_INPUT: &str = "SideInput";

impl Step {
    fn new(kind: &str, line: usize) -> Self {
        let config = Node { line, value: node::Value::Null };
        let (inputs, side_inputs) = (Vec::new(), Vec::new());
        Self { name: kind.into(), kind: kind.into(), line, inputs, side_inputs, config, error_handling: None }
    }

    /// Whether it holds another step's side input.
    pub fn is_side_input(&self) -> bool {
        self.kind == SIDE_INPUT
    }
}

/// One output of an earlier step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// The position of that step in [`Pipeline::steps`].
    pub step: usize,
    /// None for its main output.
    pub tag: Option<String>,
    /// What the reader calls it, if it was given in a map.
    pub label: Option<String>,
    /// The line that asks for it.
    pub line: usize,
}

/// A step's error output.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErrorHandling {
    /// The output's tag.
    pub output: String,
    /// The share of the step's elements that may fail before the job does.
    #[serde(default = "half", deserialize_with = "share")]
    pub threshold: f64,
}

fn half() -> f64 {
    0.5
}

fn share<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    match f64::deserialize(deserializer)? {
        share @ 0.0..=1.0 => Ok(share),
        other => Err(serde::de::Error::custom(format!("{other} is not a share from 0 to 1"))),
    }
}

impl Pipeline {
    /// Reads a pipeline file's text. `environment` gives the value of each `${NAME}`.
    pub fn parse(text: &str, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self, Error> {
        Self::from_node(&Node::parse(text, environment)?)
    }

    /// Reads a pipeline that a program has built as a JSON value, in the shape of a pipeline file.
    pub fn from_json(json: serde_json::Value) -> Result<Self, Error> {
        Self::from_node(&Node::from(json))
    }

    fn from_node(root: &Node) -> Result<Self, Error> {
        root.expect_keys(&["pipeline", "options"])?;
        let options = root.get("options").map(Node::read).transpose()?.unwrap_or_default();
        let unfolded = nesting::unfold(root.require("pipeline")?)?;
        let steps = windows::insert(wiring::connect(&unfolded)?, &unfolded.windowings);
        Ok(Self { steps, composites: unfolded.composites, options })
    }
}

#[cfg(test)]
mod tests;
