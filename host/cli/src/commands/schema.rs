//! `dofn schema`.

use std::process::ExitCode;

use anyhow::Result;

/// Print the JSON Schema of pipeline files, for an editor
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dofn schema > dofn.schema.json\n\
                  and start the pipeline with `# yaml-language-server: $schema=dofn.schema.json`")]
pub struct Schema;

impl Schema {
    pub fn execute(self) -> Result<ExitCode> {
        crate::terminal::print(&format!("{:#}\n", dofn_connectors::registry().schema()))?;
        Ok(ExitCode::SUCCESS)
    }
}
