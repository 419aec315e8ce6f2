//! `dofn rollback`.

use std::process::ExitCode;

use anyhow::Result;
use dofn_console::Client;
use dofn_console::api::Versions;

use crate::jobs::{Jobs, report, status};

/// End a step's canary, or go back to the version before
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dofn rollback Score")]
pub struct Rollback {
    /// The step's name
    step: String,

    #[command(flatten)]
    jobs: Jobs,
}

impl Rollback {
    pub fn execute(self) -> Result<ExitCode> {
        let (step, mut jobs) = (&self.step, Vec::new());
        for client in self.jobs.connect(Some(step))? {
            jobs.push((client.versions(step)?, client));
        }
        // A process that has rolled its canary back by itself must not lose the version before it too.
        if jobs.iter().any(|(versions, _)| versions.canary.is_some()) {
            jobs.retain(|(versions, _)| versions.canary.is_some());
        }
        let roll_back = |(versions, client): &(Versions, Client)| {
            report(client, step, client.roll_back(step, versions.latest().map_or(0, |latest| latest.number)))
        };
        Ok(status(jobs.iter().map(roll_back)))
    }
}
