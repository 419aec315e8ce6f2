//! `dofn check`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use dofn_telemetry::Settings;

use crate::{summary, terminal};

/// Validate a pipeline and its plugins, and run nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dofn check pipeline.yaml")]
pub struct Check {
    /// The pipeline file
    pipeline: PathBuf,
}

impl Check {
    pub fn execute(self) -> Result<ExitCode> {
        let pipeline = super::read_pipeline(&self.pipeline)?;
        let settings = Settings::resolve("dofn", pipeline.options.otel_properties.as_slice(), &[])?;
        settings.warnings().iter().for_each(|warning| terminal::warning(warning));
        let plan = super::plan(&self.pipeline, &pipeline, &super::plugins()?)?;

        let rows = plan.steps().zip(&pipeline.steps).map(|(step, described)| {
            let inputs = described.inputs.iter().chain(&described.side_inputs).map(|input| {
                let name = &pipeline.steps[input.step].name;
                input.tag.as_ref().map_or(name.clone(), |tag| format!("{name}.{tag}"))
            });
            [step.name.to_string(), summary::kind(step), inputs.collect::<Vec<_>>().join(", ")]
        });
        let rows: Vec<_> = [["Step", "Type", "Input"].map(String::from)].into_iter().chain(rows).collect();
        terminal::write(&summary::table(&rows, 3));
        terminal::say(&format!("{} is valid", self.pipeline.display()));
        Ok(ExitCode::SUCCESS)
    }
}
