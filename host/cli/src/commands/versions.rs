//! `dofn versions`.

use std::process::ExitCode;

use anyhow::Result;
use dofn_telemetry::Printable;
use serde_json::json;

use crate::jobs::Jobs;
use crate::{terminal, version_table};

const SHOWN_EVENTS: usize = 20;

/// Show what each version of a running job's plugins has done, and its deploys
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dofn versions Score --json")]
pub struct Versions {
    /// The step's name [default: every step with a plugin]
    step: Option<String>,

    /// Print a line of JSON for each step, with all its figures and history
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    jobs: Jobs,
}

impl Versions {
    pub fn execute(self) -> Result<ExitCode> {
        let mut sections = Vec::new();
        for client in self.jobs.connect(self.step.as_deref())? {
            let steps = client.job()?.steps.into_iter().filter(|step| step.plugin.is_some()).map(|step| step.name);
            for step in steps.filter(|step| self.step.as_ref().is_none_or(|wanted| wanted == step)) {
                let all = client.versions(&step)?;
                sections.push(if self.json {
                    let mut line = json!(all);
                    (line["console"], line["step"]) = (client.to_string().into(), step.into());
                    line.to_string()
                } else {
                    let latest = &all.history[all.history.len().saturating_sub(SHOWN_EVENTS)..];
                    let events = latest.iter().map(|event| {
                        format!("{:.19}Z  {}\n", Printable(&event.time).to_string(), Printable(&event.to_string()))
                    });
                    let table = version_table::render(&all);
                    format!("{} at {client}\n\n{table}\n{}", Printable(&step), events.collect::<String>())
                });
            }
        }
        terminal::print(&(sections.join("\n").trim_end().to_owned() + "\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}
