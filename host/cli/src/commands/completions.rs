//! `dofn completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

/// Print the script that completes dofn's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dofn completions bash > ~/.local/share/bash-completion/completions/dofn")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn execute(self) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Arguments::command(), "dofn", &mut script);
        crate::terminal::print(&String::from_utf8(script)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
