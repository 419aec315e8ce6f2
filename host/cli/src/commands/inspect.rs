//! `dofn inspect`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use dofn_model::units::show_size;
use dofn_sandbox::{Form, Limits};

use crate::{summary, terminal};

/// Show what a plugin says of itself, and what it imports
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dofn inspect score.wasm")]
pub struct Inspect {
    /// A .wasm file, a source folder or an oci:// reference
    plugin: PathBuf,
}

/// Rows of which the first has the label.
fn labelled(label: &str, items: impl Iterator<Item = String>) -> impl Iterator<Item = (&str, String)> {
    std::iter::once(label).chain(std::iter::repeat("")).zip(items)
}

impl Inspect {
    pub fn execute(self) -> Result<ExitCode> {
        let plugin = super::plugins()?.load(&self.plugin, &Limits::default())?;
        let described = &plugin.description;
        let export = match plugin.form() {
            Form::Bundle => "bundle (packed columns)",
            Form::Element => "element (a call for each)",
        };
        let outputs: Vec<&str> = ["(main)"].into_iter().chain(described.outputs.iter().map(String::as_str)).collect();
        let facts = [
            ("name", described.name.clone()),
            ("version", described.version.clone()),
            ("digest", plugin.identity.digest.clone()),
            ("size", show_size(plugin.size)),
            ("export", export.into()),
            ("input", if described.input.is_empty() { "any bytes".into() } else { described.input.clone() }),
            ("outputs", outputs.join(", ")),
        ];
        let needs = described.needs.iter().map(|need| format!("{} {}", need.kind.name(), need.name));
        let version = (described.state_version > 0).then(|| ("state version", described.state_version.to_string()));
        let lists = labelled("needs", needs).chain(version).chain(labelled("imports", plugin.imports.iter().cloned()));
        let rows: Vec<[String; 2]> = facts.into_iter().chain(lists).map(|(label, fact)| [label.into(), fact]).collect();
        terminal::print(&summary::table(&rows, 2))?;
        Ok(ExitCode::SUCCESS)
    }
}
