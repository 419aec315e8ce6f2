//! A workload with its right answer, and checked runs of it in dofn.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::digest::Digest;
use crate::dofn::{Runner, Sampling};
use crate::measure::Cost;
use crate::scratch::Scratch;

/// How many spans a sampled record causes: at least its `Read`, and at most a few for each word of a line.
const SPANS: RangeInclusive<u64> = 1..=64;

pub struct Job {
    pub inputs: Vec<PathBuf>,
    /// In all the inputs.
    pub records: u64,
    /// dofn's pipeline. Unless it ends in a sink, whose `path` is a file's name, it gets one that reads its last step.
    pub transforms: Vec<Value>,
    pub expected: Digest,
}

/// A step that runs one of the plugins in `bench/plugins`.
pub fn plugin_step(name: &str, input: &str, plugin: &str) -> Value {
    let plugin = xtask::root().join("bench/plugins").join(plugin);
    json!({"type": "DoFn", "name": name, "input": input, "config": {"plugin": plugin}})
}

/// A job's pipeline file, whose plugins are built and compiled.
pub struct Pipeline<'a> {
    job: &'a Job,
    runner: &'a Runner<'a>,
    scratch: &'a Scratch,
    file: PathBuf,
    output: PathBuf,
    sampling: Sampling,
}

impl<'a> Pipeline<'a> {
    pub fn prepare(name: &str, job: &'a Job, runner: &'a Runner, scratch: &'a Scratch) -> Result<Self> {
        let mut transforms = job.transforms.clone();
        if let Some(last) = transforms.last().filter(|last| last["config"]["path"].is_null()) {
            let config = json!({"path": "results.jsonl"});
            transforms.push(json!({"type": "WriteToJson", "name": "Results", "input": last["name"], "config": config}));
        }
        let sink = &mut transforms.last_mut().context("a job has no step")?["config"];
        let output = scratch.fresh_output()?.join(sink["path"].as_str().context("a sink has no path")?);
        sink["path"] = json!(output);
        // An envelope shows a sampled element's context, so its bytes can be checked only with tracing off.
        let sampling = if sink["envelope"] == true { Sampling::Off } else { Sampling::Default };
        let file = runner.pipeline(name, &transforms)?;
        eprintln!("Preparing {}", file.display());
        runner.measure(runner.command(&["check"]).arg(&file).stdout(Stdio::null()))?;
        Ok(Self { job, runner, scratch, file, output, sampling })
    }

    pub fn run(&self) -> Result<Cost> {
        self.run_with(|_, _| {})
    }

    pub fn run_with_checkpoints(&self, interval_seconds: u64) -> Result<Cost> {
        self.run_with(|command, folder| {
            command.arg("--state").arg(folder.join("state"));
            command.arg("--checkpoint-interval").arg(format!("{interval_seconds}s"));
        })
    }

    /// `adjust` gets the command, and a folder that is emptied before each run.
    fn run_with(&self, adjust: impl FnOnce(&mut Command, &Path)) -> Result<Cost> {
        let mut command = self.runner.run(&self.file);
        adjust(&mut command, &self.scratch.fresh_output()?);
        let cost = self.runner.measure(self.runner.exporting(&mut command, self.sampling))?;
        let mut output = self.output.clone();
        if output.extension().is_some_and(|it| it == "gz") {
            xtask::output(Command::new("gzip").arg("-d").arg(&output))?;
            output.set_extension("");
        }
        Digest::of_files([output])?.check_any_order(&self.job.expected)?;
        self.runner.check_spans(self.job.records, self.sampling, SPANS)?;
        Ok(cost)
    }
}
