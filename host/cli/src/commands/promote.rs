//! `dofn promote`.

use std::process::ExitCode;

use anyhow::Result;

use crate::jobs::{Jobs, report, status};

/// Give a step's canary all its elements
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dofn promote Score")]
pub struct Promote {
    /// The step's name
    step: String,

    #[command(flatten)]
    jobs: Jobs,
}

impl Promote {
    pub fn execute(self) -> Result<ExitCode> {
        let (step, clients) = (&self.step, self.jobs.connect(Some(&self.step))?);
        Ok(status(clients.iter().map(|client| report(client, step, client.promote(step)))))
    }
}
