//! Builds a plugin from its source folder.
//!
//! Every run of a pipeline asks for its plugins, so the usual answer, "nothing changed", comes from a stamp of the last
//! build's inputs and starts no process. Only a stale plugin reaches its language's tools.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod c;
mod cache;
mod component;
mod fingerprint;
mod folder;
mod go;
mod js;
mod python;
mod rust;
mod scaffold;
mod sdk;
mod stamp;
mod tool;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use cache::cache_dir;
pub use fingerprint::Fingerprint;
pub use scaffold::{languages, scaffold};
use stamp::Stamp;

const LANGUAGES: &[Language] = &[rust::LANGUAGE, python::LANGUAGE, js::LANGUAGE, go::LANGUAGE, c::LANGUAGE];

/// What a build is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Running it.
    Run,
    /// Profiling it, for which some languages give up speed to show their functions.
    Profile,
}

/// Takes short lines of progress for the user.
type Say<'a> = &'a dyn Fn(&str);

/// How to build the plugins of one language.
struct Language {
    /// Its folder in `guest-sdk/` and `templates/`.
    id: &'static str,
    name: &'static str,
    /// The files that mark a folder as written in this language.
    markers: &'static [&'static str],
    /// The file that a new plugin's code is in, and its `.gitignore`.
    source: &'static str,
    ignored: &'static str,
    /// Whether a build for [`Purpose::Profile`] differs.
    has_profile_build: bool,
    /// All that shapes a build and is not in a file. It must be cheap, since even a fresh plugin is checked against it.
    settings: fn(&Path) -> String,
    /// Builds the folder, given as a canonical path.
    build: fn(&Path, Purpose, Say) -> Result<Built>,
}

/// What a language's tools made.
struct Built {
    /// Later builds replace this file atomically, since another process may be reading it.
    component: PathBuf,
    /// `None` if the sources kept changing, so that the component may already be out of date.
    inputs: Option<stamp::Snapshot>,
}

/// Returns the component built from the source folder `dir`, which is rebuilt only when it is stale.
///
/// `say` gets short lines of progress, and none when the last build still holds. Compiler diagnostics go to standard
/// error. Any number of threads and processes may call this at once.
pub fn build(dir: &Path, purpose: Purpose, say: &dyn Fn(&str)) -> Result<PathBuf> {
    let source = dir.canonicalize().with_context(|| format!("cannot open the plugin folder {}", dir.display()))?;
    ensure!(source.is_dir(), "{} is a file, not a plugin's source folder", dir.display());
    let language = language_of(dir)?;
    let purpose = if language.has_profile_build { purpose } else { Purpose::Run };
    let settings = format!("{} {}", sdk::digest(language.id), (language.settings)(&source));
    let stamp_file = stamp_file(&source, purpose)?;
    let fresh = || Stamp::read(&stamp_file)?.fresh_component(&settings);

    if let Some(component) = fresh() {
        return Ok(component);
    }
    let _lock = cache::lock(&stamp_file.with_extension("lock"), || {})?;
    if let Some(component) = fresh() {
        return Ok(component);
    }

    let name = shortest_name(&source).display();
    say(&format!("Building {name}"));
    let built = (language.build)(&source, purpose, say).with_context(|| format!("cannot build the plugin {name}"))?;
    if let Some(inputs) = built.inputs {
        Stamp::new(settings, inputs, &built.component).write(&stamp_file)?;
    }
    Ok(built.component)
}

fn stamp_file(source: &Path, purpose: Purpose) -> Result<PathBuf> {
    let identity = cache::key(source.as_os_str().as_encoded_bytes());
    Ok(cache_dir()?.join("stamps").join(format!("{identity}.{purpose:?}")))
}

fn language_of(dir: &Path) -> Result<&'static Language> {
    let is_marked = |language: &&Language| language.markers.iter().any(|marker| dir.join(marker).is_file());
    LANGUAGES.iter().find(is_marked).with_context(|| {
        let markers: Vec<_> = LANGUAGES.iter().map(|it| format!("{} ({})", it.markers[0], it.name)).collect();
        format!("{} is not a plugin's source folder: it has no {}", dir.display(), markers.join(" or "))
    })
}

/// `source` relative to the working directory, if it lies below it.
fn shortest_name(source: &Path) -> &Path {
    let relative = std::env::current_dir().ok().and_then(|here| source.strip_prefix(here).ok());
    relative.filter(|path| !path.as_os_str().is_empty()).unwrap_or(source)
}
