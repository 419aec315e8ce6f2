//! Steps of a pipeline file, for the tests that are not about its syntax.

use serde_json::{Value, json};

use crate::plugin;

/// One entry of `transforms`.
#[derive(Clone)]
pub struct Step(pub(crate) Value);

impl From<Value> for Step {
    fn from(transform: Value) -> Self {
        Self(transform)
    }
}

impl From<Step> for Value {
    fn from(step: Step) -> Self {
        step.0
    }
}

impl Step {
    /// Its name.
    pub fn name(&self) -> &str {
        self.0["name"].as_str().unwrap()
    }

    /// Renames it.
    pub fn named(mut self, name: &str) -> Self {
        self.0["name"] = name.into();
        self
    }

    /// Sets its `input`.
    pub fn reads(mut self, inputs: &[impl AsRef<str>]) -> Self {
        if !inputs.is_empty() {
            self.0["input"] = inputs.iter().map(AsRef::as_ref).collect();
        }
        self
    }

    /// Sets its `input` to a map of names.
    pub fn joins(mut self, inputs: Value) -> Self {
        self.0["input"] = inputs;
        self
    }

    /// Sets the `windowing` beside its type.
    pub fn windowed(mut self, windowing: Value) -> Self {
        self.0["windowing"] = windowing;
        self
    }

    /// Sets a key of its `config`.
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0["config"][key] = value.into();
        self
    }

    /// Gives it an error output that may take any share of its elements.
    pub fn catching(self) -> Self {
        self.with("error_handling", json!({"output": "errors", "threshold": 1}))
    }

    pub(crate) fn error_output(&self) -> Option<String> {
        Some(format!("{}.{}", self.name(), self.0["config"]["error_handling"]["output"].as_str()?))
    }
}

/// A step of any type.
pub fn step(kind: &str, name: &str) -> Step {
    Step(json!({"type": kind, "name": name}))
}

/// A step called `Step`, which runs a shipped plugin or a test guest.
pub fn do_fn(name: &str) -> Step {
    step("DoFn", "Step").with("plugin", plugin(name))
}

/// A `ReadFromText` called `In`.
pub fn read_text(path: &str) -> Step {
    step("ReadFromText", "In").with("path", path)
}

/// A `ReadFromJson` called `In`.
pub fn read_json(path: &str) -> Step {
    step("ReadFromJson", "In").with("path", path)
}

/// A `ReadFromJson` of envelopes, called `In`.
pub fn read_envelopes(path: &str) -> Step {
    read_json(path).with("envelope", true)
}

/// A `ReadFromJson` called `In`, whose event times are in the field `ts`.
pub fn read_events(path: &str) -> Step {
    read_json(path).with("timestamp_field", "ts")
}

/// A `WindowInto` called `Windows`.
pub fn window_into(windowing: Value) -> Step {
    step("WindowInto", "Windows").with("windowing", windowing)
}

/// The windowing of fixed windows.
pub fn fixed(size: &str) -> Value {
    json!({"type": "fixed", "size": size})
}

/// The windowing of sliding windows.
pub fn sliding(size: &str, period: &str) -> Value {
    json!({"type": "sliding", "size": size, "period": period})
}

/// The windowing of sessions.
pub fn sessions(gap: &str) -> Value {
    json!({"type": "sessions", "gap": gap})
}

/// A grouping of any type, called `Group`, by the field `k`.
pub fn grouping(kind: &str) -> Step {
    step(kind, "Group").with("group_by", "k")
}

/// A `GroupByKey` called `Group`, by the field `k`.
pub fn group_by_key() -> Step {
    grouping("GroupByKey")
}

/// A `Combine` called `Group`, by the field `k`.
pub fn combine(fields: Value) -> Step {
    grouping("Combine").with("combine", fields)
}

/// A `WriteToText` called `Out`.
pub fn write_text(path: &str) -> Step {
    step("WriteToText", "Out").with("path", path)
}

/// A `WriteToJson` called `Out`.
pub fn write_json(path: &str) -> Step {
    step("WriteToJson", "Out").with("path", path)
}

/// A `WriteToJson` of envelopes, called `Out`.
pub fn write_envelopes(path: &str) -> Step {
    write_json(path).with("envelope", true)
}
