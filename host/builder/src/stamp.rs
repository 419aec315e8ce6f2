//! Tells whether a build still holds, from file metadata alone.
//!
//! A file's modification time can be set to anything, as `cp -p`, `mv` and `tar` do. Its change time (ctime) and inode
//! cannot, so a stamp holds those too and asks for equality, not for order.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::cache;

/// Nanoseconds since the Unix epoch.
pub(crate) type Nanos = i128;

const SECOND: Nanos = 1_000_000_000;

pub(crate) fn now() -> Nanos {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as Nanos)
}

/// What identifies one version of a file or folder.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) modified: Nanos,
    changed: Nanos,
    inode: u64,
    size: u64,
}

impl Version {
    /// `None` if there is no such file.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(Self::from)
    }

    /// Whether this version arrived after `time` although its modification time says that it is older.
    pub(crate) fn is_backdated_across(self, time: Nanos) -> bool {
        self.modified < time && time <= self.changed
    }

    /// Whether this version was surely in place at `time`. File times lag the clock by up to a tick of the kernel's,
    /// and some file systems keep only whole or even seconds.
    fn predates(self, time: Nanos) -> bool {
        let resolution = if self.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
        self.changed + resolution < time
    }
}

impl From<Metadata> for Version {
    fn from(file: Metadata) -> Self {
        let nanos = |seconds, fraction| Nanos::from(seconds) * SECOND + Nanos::from(fraction);
        Self {
            modified: nanos(file.mtime(), file.mtime_nsec()),
            changed: nanos(file.ctime(), file.ctime_nsec()),
            inode: file.ino(),
            size: file.size(),
        }
    }
}

/// The versions of a set of files. That a file is absent is recorded too, since creating it may change the build.
#[derive(Serialize, Deserialize)]
pub(crate) struct Snapshot(BTreeMap<PathBuf, Option<Version>>);

impl Snapshot {
    /// Records the files as a build that began at `start` read them. `None` if any has changed since then.
    pub(crate) fn as_of(start: Nanos, paths: impl IntoIterator<Item = PathBuf>) -> Option<Self> {
        let record = |path: PathBuf| {
            let version = Version::of(&path);
            version.is_none_or(|version| version.predates(start)).then_some((path, version))
        };
        paths.into_iter().map(record).collect::<Option<_>>().map(Self)
    }

    fn is_current(&self) -> bool {
        self.0.iter().all(|(path, version)| Version::of(path) == *version)
    }
}

/// The record of one finished build.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stamp {
    settings: String,
    component: PathBuf,
    files: Snapshot,
}

impl Stamp {
    pub(crate) fn new(settings: String, mut inputs: Snapshot, component: &Path) -> Self {
        inputs.0.insert(component.to_owned(), Version::of(component));
        Self { settings, component: component.to_owned(), files: inputs }
    }

    /// `None` if the stamp is missing or damaged, which only costs a build.
    pub(crate) fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        cache::publish(path, &serde_json::to_vec(self)?)
    }

    /// The files that the build read, or would have.
    pub(crate) fn inputs(self) -> impl Iterator<Item = PathBuf> {
        self.files.0.into_keys().filter(move |file| *file != self.component)
    }

    /// The component, if building now with `settings` would make the same one.
    pub(crate) fn fresh_component(self, settings: &str) -> Option<PathBuf> {
        (self.settings == settings && self.files.is_current()).then_some(self.component)
    }
}
