//! One file for each command. An error from `execute` means that the command or the pipeline is wrong.

#[cfg(feature = "beam")]
pub mod beam;
pub mod build;
pub mod check;
pub mod deploy;
pub mod inspect;
pub mod new;
pub mod profile;
pub mod promote;
pub mod push;
pub mod rollback;
pub mod run;
pub mod test;
pub mod versions;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use dofn_engine::{Plan, Plugins};
use dofn_model::pipeline::{self, MAX_FILE_SIZE, Pipeline};
use dofn_model::units::show_size;
use dofn_sandbox::Conditions;

use crate::terminal;

fn plugins() -> Result<Plugins> {
    Plugins::new(Conditions::default(), terminal::say)
}

/// Puts the file and the line in front of a mistake.
fn located(file: &Path, error: pipeline::Error) -> anyhow::Error {
    match error.line {
        0 => anyhow!("{}: {error}", file.display()),
        line => anyhow!("{}:{line}: {error}", file.display()),
    }
}

fn read_pipeline(file: &Path) -> Result<Pipeline> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|opened| opened.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(
        !bytes.starts_with(b"\0asm"),
        "{0} is a plugin, not a pipeline; use `dofn run --plugin {0}`",
        file.display()
    );
    ensure!(
        bytes.len() <= MAX_FILE_SIZE,
        "{} is over the limit of {} for a pipeline",
        file.display(),
        show_size(MAX_FILE_SIZE)
    );
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "{} is not UTF-8", file.display());
    Pipeline::parse(&text, &|name| std::env::var(name).ok()).map_err(|error| located(file, error))
}

fn plan(file: &Path, pipeline: &Pipeline, plugins: &Plugins) -> Result<Plan> {
    let folder = file.parent().unwrap_or(Path::new(""));
    Plan::new(pipeline, folder, &dofn_connectors::registry(), plugins).map_err(|error| located(file, error))
}
