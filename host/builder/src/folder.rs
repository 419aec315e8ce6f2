//! What the languages other than Rust share: a plugin's folder, and the way from a component to a finished build.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use crate::stamp::{self, Nanos, Snapshot};
use crate::{Built, Purpose, cache, sdk};

/// The version of a plugin that has no manifest to give one.
pub(crate) const NO_VERSION: &str = "0.0.0";

/// The name of a plugin that has no manifest to give one.
pub(crate) fn name(dir: &Path) -> String {
    dir.file_name().unwrap_or_default().to_string_lossy().into()
}

/// The files below `dir` with one of these extensions, leaving out hidden folders, installed packages and build output.
pub(crate) fn sources(dir: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_marked = || ["pyvenv.cfg", "CACHEDIR.TAG"].iter().any(|marker| entry.path().join(marker).exists());
        let is_foreign = entry.file_type().is_dir() && (name == "node_modules" || is_marked());
        entry.depth() == 0 || !(name.starts_with('.') || is_foreign)
    };
    let paths =
        WalkDir::new(dir).sort_by_file_name().into_iter().filter_entry(is_own).flatten().map(DirEntry::into_path);
    paths.filter(|path| path.extension().is_some_and(|own| extensions.iter().any(|wanted| own == *wanted))).collect()
}

/// Reads a manifest that a plugin need not have.
pub(crate) fn manifest<T: Default, E>(path: &Path, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T>
where
    anyhow::Error: From<E>,
{
    let read = || -> Result<T> { Ok(parse(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?) };
    if path.exists() { read().with_context(|| format!("cannot read {}", path.display())) } else { Ok(T::default()) }
}

/// A build that has begun to read its inputs.
pub(crate) struct Attempt {
    started: Nanos,
    component: PathBuf,
    scratch: TempDir,
}

impl Attempt {
    pub(crate) fn start(dir: &Path, purpose: Purpose) -> Result<Self> {
        let root = dir.join(sdk::FOLDER);
        let scratch = tempfile::Builder::new().prefix("build").tempdir_in(&root)?;
        // A file that changed within a tick of the kernel's clock could not be told from one that changed meanwhile.
        std::thread::sleep(Duration::from_millis(25));
        let file = if purpose == Purpose::Run { "plugin.wasm" } else { "profiled.wasm" };
        Ok(Self { started: stamp::now(), component: root.join(file), scratch })
    }

    /// An empty folder for the tools' files.
    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn finish(self, component: &[u8], inputs: impl IntoIterator<Item = PathBuf>) -> Result<Built> {
        let _lock = cache::lock(&self.component.with_extension("lock"), || {})?;
        cache::publish(&self.component, component)?;
        let inputs = inputs.into_iter().filter(|path| !path.starts_with(self.scratch()));
        Ok(Built { component: self.component.clone(), inputs: Snapshot::as_of(self.started, inputs) })
    }
}
