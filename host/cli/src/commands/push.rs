//! `dofn push`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use dofn_oci::Artifact;
use dofn_sandbox::Limits;

use crate::terminal;

/// Push a plugin to an OCI registry, and print a reference to it by digest
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dofn push score oci://localhost:5000/score:v1")]
pub struct Push {
    /// A .wasm file, a source folder or an oci:// reference
    plugin: PathBuf,

    /// Where to, such as oci://registry.example.com/plugins/score:1.2
    reference: String,
}

impl Push {
    pub fn execute(self) -> Result<ExitCode> {
        ensure!(dofn_oci::is_reference(&self.reference), "`{}` does not start with oci://", self.reference);
        let plugins = super::plugins()?;
        let wasm = plugins.read(&self.plugin)?;
        let plugin = plugins.compile(&wasm, &Limits::default());
        let plugin = plugin.with_context(|| format!("{} is not a plugin", self.plugin.display()))?;
        let (name, version) = (&plugin.identity.name, &plugin.identity.version);
        match dofn_oci::push(
            &self.reference,
            Artifact { wasm, name, version, imports: &plugin.imports, exports: &plugin.exported },
        ) {
            Ok(pinned) => terminal::print(&format!("{pinned}\n"))?,
            Err(error) => {
                terminal::error(&format!("{error:#}"));
                return Ok(crate::FAILED.into());
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
