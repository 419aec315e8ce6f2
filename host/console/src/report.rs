//! All the views of a job in one file.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, json};
use tempfile::NamedTempFile;

use crate::{Audience, Views, page};

/// A place for a report, which is known to take one.
pub struct ReportFile {
    path: PathBuf,
    is_html: bool,
}

impl ReportFile {
    /// Checks it now, so that a long job is not run in vain.
    pub fn new(path: &Path) -> Result<Self> {
        let is_html = match path.extension().map(|it| it.to_string_lossy().to_lowercase()).as_deref() {
            Some("html" | "htm") => true,
            Some("json") => false,
            _ => bail!("the name of a report ends in .html or .json, and `{}` does not", path.display()),
        };
        ensure!(!path.is_dir(), "the report {} is a folder", path.display());
        let file = Self { path: path.into(), is_html };
        file.beside().with_context(|| file.problem())?;
        Ok(file)
    }

    fn problem(&self) -> String {
        format!("cannot write the report {}", self.path.display())
    }

    fn beside(&self) -> std::io::Result<NamedTempFile> {
        let folder = Path::new(".").join(self.path.parent().unwrap_or(Path::new("")));
        std::fs::create_dir_all(&folder)?;
        tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))
    }

    /// Replaces the file with the views as they are now.
    pub fn save(&self, views: &Views) -> Result<()> {
        let job = views.job(Audience::Saved);
        let steps = job.figures.steps.iter().chain(&job.figures.composites);
        let data = json!({
            "job": job,
            "graph": views.graph()?,
            "steps": Map::from_iter(steps.map(|step| (step.name.clone(), views.step(step, Audience::Saved)))),
            "execution": views.handle.execution(),
            "traces": views.traces(Audience::Saved),
        });
        let text = if self.is_html { page::render(Some(&data))? } else { format!("{data}\n") };
        let written = self.beside().and_then(|mut file| {
            file.write_all(text.as_bytes())?;
            Ok(file.persist(&self.path)?)
        });
        written.map(drop).with_context(|| self.problem())
    }
}
