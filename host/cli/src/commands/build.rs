//! `dofn build`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use dofn_sandbox::Limits;

use crate::terminal;

/// Build a plugin into a WebAssembly component, and print its path
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dofn build score -o score.wasm")]
pub struct Build {
    /// The plugin's source folder
    #[arg(default_value = ".")]
    dir: PathBuf,

    /// Copy the component to this file
    #[arg(short, long, value_name = "FILE.wasm")]
    output: Option<PathBuf>,
}

impl Build {
    pub fn execute(self) -> Result<ExitCode> {
        ensure!(self.dir.is_dir(), "{} is not a folder", self.dir.display());
        match self.build() {
            Ok(file) => terminal::print(&format!("{}\n", file.display()))?,
            Err(error) => {
                terminal::error(&format!("{error:#}"));
                return Ok(crate::FAILED.into());
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn build(self) -> Result<PathBuf> {
        let plugins = super::plugins()?;
        let built = plugins.file(&self.dir)?;
        // This checks that it is a plugin, and compiles it so that its first run starts at once.
        plugins.load(&built, &Limits::default())?;
        let Some(output) = self.output else { return Ok(built) };
        replace(&output, &built).with_context(|| format!("cannot write {}", output.display()))?;
        Ok(output)
    }
}

/// Copies by way of a rename, so that a job that starts meanwhile never reads half a file.
fn replace(target: &Path, source: &Path) -> Result<()> {
    let target = std::path::absolute(target)?;
    let folder = target.parent().context("it is not a file")?;
    std::fs::create_dir_all(folder)?;
    let copy = tempfile::NamedTempFile::new_in(folder)?;
    std::fs::copy(source, &copy)?;
    copy.persist(&target)?;
    Ok(())
}
