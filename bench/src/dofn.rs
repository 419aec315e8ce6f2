//! Runs the `dofn` binary, and receives its spans.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::Options;
use crate::measure::{Cost, measure};
use crate::receiver::Receiver;
use crate::scratch::Scratch;

#[derive(Clone, Copy)]
pub enum Sampling {
    Off,
    /// One element in a hundred, which needs no setting.
    Default,
    All,
}

pub struct Runner<'a> {
    binary: PathBuf,
    scratch: &'a Scratch,
    receiver: Receiver,
}

impl<'a> Runner<'a> {
    pub fn new(options: &Options, scratch: &'a Scratch) -> Result<Self> {
        let binary = options.dofn.clone().map_or_else(|| xtask::binary("release", "dofn"), Ok)?;
        Ok(Self { binary, scratch, receiver: Receiver::start()? })
    }

    /// `dofn`, unaffected by the user's own OpenTelemetry settings.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"OTEL_")) {
            command.env_remove(name);
        }
        command
    }

    /// Writes a pipeline file, and returns its path.
    pub fn pipeline(&self, name: &str, transforms: &[Value]) -> Result<PathBuf> {
        let file = self.scratch.path(&format!("{name}.yaml"));
        // JSON is YAML too, and quotes any path correctly.
        fs::write(&file, format!("{:#}\n", json!({"pipeline": {"transforms": transforms}})))?;
        Ok(file)
    }

    pub fn run(&self, pipeline: &Path) -> Command {
        let mut command = self.command(&["run", "--quiet"]);
        command.arg(pipeline).stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    /// Where its receiver takes OTLP over gRPC.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.receiver.address)
    }

    pub fn exporting<'c>(&self, command: &'c mut Command, sampling: Sampling) -> &'c mut Command {
        let sampler = match sampling {
            Sampling::Off => ";otel.traces.sampler=always_off",
            Sampling::Default => "",
            Sampling::All => ";otel.traces.sampler=always_on",
        };
        let properties = format!("otel.exporter.otlp.endpoint={}{sampler}", self.endpoint());
        command.arg("--otel-properties").arg(properties)
    }

    pub fn measure(&self, command: &mut Command) -> Result<Cost> {
        self.receiver.take_count();
        measure(command, &self.scratch.path("log"))
    }

    /// Checks that the last run exported a number of spans in `each` for each of the `records` that it should sample.
    pub fn check_spans(&self, records: u64, sampling: Sampling, each: RangeInclusive<u64>) -> Result<()> {
        let (spans, all) = (self.receiver.take_count() as f64, records as f64);
        let (sampled, leeway) = match sampling {
            Sampling::Off => (0.0, 0.0),
            // Sampling is random: allow six standard deviations, and a few elements more for tiny inputs.
            Sampling::Default => (all / 100.0, 6.0 * (all / 100.0).sqrt() + 3.0),
            Sampling::All => (all, 0.0),
        };
        let (least, most) = ((sampled - leeway) * *each.start() as f64, (sampled + leeway) * *each.end() as f64);
        ensure!((least..=most).contains(&spans), "{spans} spans arrived, where {least:.0} to {most:.0} were due");
        Ok(())
    }
}
