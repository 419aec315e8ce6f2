//! `dofn rollback`.

use std::process::ExitCode;

use anyhow::Result;
use dofn_console::Client;

use crate::jobs::Jobs;

/// End a step's canary, or go back to the version before
#[derive(clap::Args)]
pub struct Rollback {
    /// The step's name
    step: String,

    #[command(flatten)]
    jobs: Jobs,
}

impl Rollback {
    pub fn execute(self) -> Result<ExitCode> {
        self.jobs.change(&self.step, Client::roll_back)
    }
}
