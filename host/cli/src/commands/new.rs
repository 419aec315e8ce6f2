//! `dofn new`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::PossibleValuesParser;

use crate::terminal;

/// Make a working plugin, with a test and a pipeline
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dofn new score --lang python && dofn test score")]
pub struct New {
    /// The folder to make it in, which names it
    dir: PathBuf,

    /// Its language
    #[arg(long, default_value = "rust", ignore_case = true, value_parser = PossibleValuesParser::new(dofn_builder::languages()))]
    lang: String,
}

impl New {
    pub fn execute(self) -> Result<ExitCode> {
        let source = dofn_builder::scaffold(&self.dir, &self.lang.to_lowercase())?;
        let [source, pipeline] = [source, "pipeline.yaml"].map(|file| self.dir.join(file));
        terminal::say(&format!(
            "Made a plugin in {}. Try it:\ndofn test {}\ndofn run {}",
            source.display(),
            self.dir.display(),
            pipeline.display()
        ));
        Ok(ExitCode::SUCCESS)
    }
}
