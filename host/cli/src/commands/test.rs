//! `dofn test`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use dofn_harness::{Harness, Verdict, find_cases};
use serde_json::json;

use crate::terminal;

/// Run a plugin's test cases in the sandbox
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dofn test score")]
pub struct Test {
    /// The plugin's source folder, or its .wasm file
    #[arg(default_value = ".")]
    dir: PathBuf,

    /// A file of cases, or a folder of them [default: the plugin's `tests`]
    #[arg(long, value_name = "PATH")]
    cases: Vec<PathBuf>,

    /// Run only the cases whose names have this text
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    filter: String,

    /// Print all that came of each case, as a line of JSON
    #[arg(long)]
    print: bool,
}

impl Test {
    pub fn execute(mut self) -> Result<ExitCode> {
        if self.cases.is_empty() {
            let folder = if self.dir.is_file() { self.dir.parent().unwrap_or(Path::new("")) } else { &self.dir };
            self.cases.push(folder.strip_prefix(".").unwrap_or(folder).join("tests"));
        }
        let mut cases = Vec::new();
        for path in &self.cases {
            cases.extend(find_cases(path)?.into_iter().filter(|case| case.name.contains(&self.filter)));
        }
        ensure!(!cases.is_empty(), "found no case to run in {}", self.cases[0].display());
        let harness = match Harness::new(&self.dir, terminal::say) {
            Ok(harness) => harness,
            Err(error) => {
                terminal::error(&format!("{error:#}"));
                return Ok(crate::FAILED.into());
            }
        };

        let mut failed = 0;
        for case in &cases {
            let Verdict { result, diff, remarks } = harness.run(case).with_context(|| case.place.clone())?;
            failed += usize::from(diff.is_some());
            terminal::say(&match diff {
                None => format!("ok      {}", case.name),
                Some(diff) => format!("FAILED  {} ({})\n{diff}{remarks}", case.name, case.place),
            });
            if self.print {
                terminal::print(&format!("{}\n", json!({"name": case.name, "expect": result})))?;
            }
        }
        terminal::say(&format!("{} passed, {failed} failed", cases.len() - failed));
        Ok(if failed == 0 { ExitCode::SUCCESS } else { crate::FAILED.into() })
    }
}
