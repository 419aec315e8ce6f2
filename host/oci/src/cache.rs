//! Plugins that have been pulled. `blobs/` has each under its digest, and `names/` the digest that each reference had.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use oci_client::Reference;

use crate::digest_of;

pub(crate) struct Cache<'a>(pub &'a Path);

impl Cache<'_> {
    /// A name that comes from outside is hashed, so that it cannot lead out of the folder.
    fn path(&self, folder: &str, name: &str) -> PathBuf {
        self.0.join(folder).join(digest_of(name).replace(':', "-"))
    }

    /// The file with this digest, if it is here and whole.
    pub(crate) fn blob(&self, digest: &str) -> Option<PathBuf> {
        let file = self.path("blobs", digest);
        (digest_of(fs::read(&file).ok()?) == digest).then_some(file)
    }

    /// The file that a reference last gave.
    pub(crate) fn named(&self, reference: &Reference) -> Option<PathBuf> {
        self.blob(&fs::read_to_string(self.path("names", &reference.whole())).ok()?)
    }

    pub(crate) fn put_blob(&self, digest: &str, bytes: &[u8]) -> Result<PathBuf> {
        self.put("blobs", digest, bytes)
    }

    pub(crate) fn put_name(&self, reference: &Reference, digest: &str) -> Result<()> {
        self.put("names", &reference.whole(), digest.as_bytes()).map(drop)
    }

    fn put(&self, folder: &str, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let (path, folder) = (self.path(folder, name), self.0.join(folder));
        let write = || -> Result<()> {
            fs::create_dir_all(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(bytes)?;
            Ok(file.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
