//! One file for each command. An error from `execute` means that the command or the pipeline is wrong.

#[cfg(feature = "beam")]
pub mod beam;
pub mod build;
pub mod check;
pub mod completions;
pub mod deploy;
pub mod inspect;
pub mod new;
pub mod profile;
pub mod promote;
pub mod push;
pub mod rollback;
pub mod run;
pub mod schema;
pub mod test;
pub mod versions;

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use dofn_engine::{Plan, Plugins};
use dofn_model::pipeline::{self, Pipeline};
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
    ensure!(
        file.extension().is_none_or(|own| own != "wasm"),
        "{0} is a plugin, not a pipeline; use `dofn run --plugin {0}`",
        file.display()
    );
    let text = dofn_harness::read_text(file)?;
    Pipeline::parse(&text, &|name| std::env::var(name).ok()).map_err(|error| located(file, error))
}

fn plan(file: &Path, pipeline: &Pipeline, plugins: &Plugins) -> Result<Plan> {
    let folder = file.parent().unwrap_or(Path::new(""));
    Plan::new(pipeline, folder, &dofn_connectors::registry(), plugins).map_err(|error| located(file, error))
}
