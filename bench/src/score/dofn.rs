//! Checked runs of the score workload in dofn.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::digest::Digest;
use crate::dofn::{Runner, Sampling};
use crate::measure::Cost;
use crate::scratch::Scratch;
use crate::transactions::Input;

pub const INVESTIGATE: &str = "plugins/investigate";
pub const PASSTHROUGH: &str = "plugins/passthrough";
pub const MISBEHAVE: &str = "tests/guests/misbehave";

/// `Read`, `ProcessElement`, the plugin's own and `Write`.
pub const SPANS_PER_ELEMENT: u64 = 4;

pub struct Dofn<'a> {
    scratch: &'a Scratch,
    runner: Runner<'a>,
}

impl<'a> Dofn<'a> {
    pub fn new(scratch: &'a Scratch, runner: Runner<'a>) -> Self {
        Self { scratch, runner }
    }

    /// Has dofn build and compile the plugin, so that timed runs find it cached.
    pub fn warm_up(&self, plugin: &str) -> Result<()> {
        xtask::output(self.over_lines(plugin).stdin(Stdio::null())).map(drop)
    }

    /// The score workload, from a file to a file.
    pub fn score(&self, input: &Input, sampling: Sampling) -> Result<Cost> {
        self.score_with(INVESTIGATE, input, sampling)
    }

    pub fn score_with(&self, plugin: &str, input: &Input, sampling: Sampling) -> Result<Cost> {
        let output = self.scratch.fresh_output()?.join("scores.jsonl");
        let cost = self.score_files(plugin, &input.path, input.records(), &output, sampling)?;
        Digest::of_files([output])?.check_in_order(&input.scored)?;
        Ok(cost)
    }

    /// The score workload in a program that embeds the host, and takes a pipeline file.
    pub fn score_in(&self, program: &Path, input: &Input) -> Result<Cost> {
        let (output, mut command) = (self.scratch.fresh_output()?.join("scores.jsonl"), Command::new(program));
        command.arg(self.runner.pipeline("pipeline", &chain("ReadFromJson", &input.path, step(INVESTIGATE), &output))?);
        command.env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", self.runner.endpoint()).stdout(Stdio::null());
        let cost = self.runner.measure(&mut command)?;
        self.runner.check_spans(input.records(), Sampling::Default, SPANS_PER_ELEMENT..=SPANS_PER_ELEMENT)?;
        Digest::of_files([output])?.check_in_order(&input.scored).map(|()| cost)
    }

    /// The score workload over a path or glob. The count of spans vouches that about `records` elements went through.
    pub fn score_files(
        &self,
        plugin: &str,
        input: &Path,
        records: u64,
        output: &Path,
        sampling: Sampling,
    ) -> Result<Cost> {
        let mut command = self.pipeline(chain("ReadFromJson", input, step(plugin), output))?;
        let cost = self.runner.measure(self.runner.exporting(&mut command, sampling))?;
        self.runner.check_spans(records, sampling, SPANS_PER_ELEMENT..=SPANS_PER_ELEMENT)?;
        Ok(cost)
    }

    /// The score workload in a plugin that panics on the input's poisoned lines, which go to an error output.
    pub fn score_despite_panics(&self, input: &Input) -> Result<Cost> {
        let folder = self.scratch.fresh_output()?;
        let (output, rejects) = (folder.join("scores.jsonl"), folder.join("rejects.jsonl"));
        let mut step = step(MISBEHAVE);
        step["params"] = json!({"score": true});
        step["error_handling"] = json!({"output": "errors"});
        let mut transforms = chain("ReadFromText", &input.path, step, &output);
        let config = json!({"path": rejects, "envelope": true});
        transforms.push(json!({"type": "WriteToJson", "name": "Rejects", "input": "Step.errors", "config": config}));
        let cost = self.runner.measure(self.runner.exporting(&mut self.pipeline(transforms)?, Sampling::Default))?;

        Digest::of_files([output])?.check_in_order(&input.scored)?;
        let (rejected, poisoned) = (Digest::of_files([rejects])?.count(), input.records() - input.scored.count());
        ensure!(rejected == poisoned, "{rejected} elements were rejected, not {poisoned}");
        Ok(cost)
    }

    /// `passthrough` between standard input and output.
    pub fn pass_lines(&self, input: &Path, output: &Path) -> Result<Cost> {
        self.runner.measure(self.over_lines(PASSTHROUGH).stdin(File::open(input)?).stdout(File::create(output)?))
    }

    /// `passthrough` between a JSON source and sink.
    pub fn pass_json(&self, input: &Path, output: &Path) -> Result<Cost> {
        self.runner.measure(&mut self.pipeline(chain("ReadFromJson", input, step(PASSTHROUGH), output))?)
    }

    /// Lines from a file to a file, through a plugin or none.
    pub fn copy(&self, plugin: Option<&str>, input: &Path, output: &Path) -> Result<Cost> {
        let mut steps = chain("ReadFromText", input, plugin.map_or(Value::Null, step), output);
        steps[1]["type"] = plugin.map_or("Flatten", |_| "DoFn").into();
        steps[2]["type"] = "WriteToText".into();
        self.runner.measure(&mut self.pipeline(steps)?)
    }

    fn pipeline(&self, transforms: Vec<Value>) -> Result<Command> {
        Ok(self.runner.run(&self.runner.pipeline("pipeline", &transforms)?))
    }

    fn over_lines(&self, plugin: &str) -> Command {
        let mut command = self.runner.command(&["run", "--quiet", "--plugin"]);
        command.arg(xtask::root().join(plugin));
        command
    }
}

fn step(plugin: &str) -> Value {
    json!({"plugin": xtask::root().join(plugin)})
}

fn chain(source: &str, input: &Path, step: Value, output: &Path) -> Vec<Value> {
    vec![
        json!({"type": source, "name": "Transactions", "config": {"path": input}}),
        json!({"type": "DoFn", "name": "Step", "input": "Transactions", "config": step}),
        json!({"type": "WriteToJson", "name": "Results", "input": "Step", "config": {"path": output}}),
    ]
}
