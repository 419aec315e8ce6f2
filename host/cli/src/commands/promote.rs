//! `dofn promote`.

use std::process::ExitCode;

use anyhow::Result;
use dofn_console::Client;

use crate::jobs::Jobs;

/// Give a step's canary all its elements
#[derive(clap::Args)]
pub struct Promote {
    /// The step's name
    step: String,

    #[command(flatten)]
    jobs: Jobs,
}

impl Promote {
    pub fn execute(self) -> Result<ExitCode> {
        self.jobs.change(&self.step, Client::promote)
    }
}
