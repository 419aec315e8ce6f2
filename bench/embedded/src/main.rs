//! The least that a program needs to run a pipeline: `embedded PIPELINE.yaml`.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use dofn_engine::{Ending, Job, Plan, Plugins};
use dofn_model::pipeline::Pipeline;
use dofn_telemetry::{Level, Logs, Settings};

fn main() -> Result<()> {
    let text = std::fs::read_to_string(std::env::args_os().nth(1).context("name a pipeline")?)?;
    let (pipeline, plugins) = (Pipeline::parse(&text, &|_| None)?, Plugins::new(Default::default(), |_| {})?);
    let plan = Plan::new(&pipeline, Path::new(""), &dofn_connectors::registry(), &plugins)?;
    let (settings, logs) =
        (Settings::resolve("score", &[], &[])?, Logs { threshold: Level::Info, write: Arc::new(|_| {}) });
    let job = Job::new(plan, std::thread::available_parallelism()?, &Default::default(), &settings, logs, drop)?;
    ensure!(matches!(job.run().ending, Ending::Done), "the job did not finish");
    Ok(())
}
