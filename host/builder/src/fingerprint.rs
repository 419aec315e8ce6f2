//! Tells that a plugin may have changed, from file metadata alone.

use std::path::{Path, PathBuf};

use crate::stamp::{Stamp, Version};
use crate::{Purpose, folder, stamp_file};

/// A build that has failed leaves no list of its inputs, so these count wherever they are in the folder.
const CODE: &[&str] = &["rs", "toml", "py", "js", "mjs", "cjs", "ts", "go", "mod", "c", "h"];

/// Differs after any change to a `.wasm` file or to the sources of a folder, behind symlinks too.
#[derive(Clone, PartialEq)]
pub struct Fingerprint(Vec<(PathBuf, Option<Version>)>);

impl Fingerprint {
    /// Of what is at `path` now, if anything.
    pub fn of(path: &Path) -> Self {
        let files = match path.canonicalize() {
            Ok(source) if source.is_dir() => {
                let stamp = stamp_file(&source, Purpose::Run).ok().and_then(|file| Stamp::read(&file));
                folder::sources(&source, CODE).into_iter().chain(stamp.into_iter().flat_map(Stamp::inputs)).collect()
            }
            _ => vec![path.to_owned()],
        };
        Self(files.into_iter().map(|file| (file.clone(), Version::of(&file))).collect())
    }
}
