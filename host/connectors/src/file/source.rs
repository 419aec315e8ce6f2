//! What all file sources share: finding the files, each of which is a partition.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use dofn_engine::{Feed, Resource, Setup, Source};
use dofn_model::pipeline::Error;
use encoding_rs::Encoding;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::digest::Digest;
use super::{STANDARD_STREAM, duplicate, identity, pattern, stream};

/// The longest record. It leaves room for the envelope of an element at a plugin's default limit.
pub(super) const MAX_RECORD: usize = 64 << 20;

/// A way to cut a file into elements.
pub(super) trait FileFormat: Send + Sync {
    fn has_event_time(&self) -> bool;

    /// See [`Source::reads_json`].
    fn reads_json(&self) -> bool {
        false
    }

    /// Sends the elements of one file, whose `text` is decompressed and in UTF-8.
    fn read(self: Arc<Self>, name: &Arc<str>, text: &mut dyn BufRead, feed: &Feed<'_>) -> Result<()>;
}

pub(super) struct FileSource {
    /// In the order in which they are read.
    files: Vec<Input>,
    format: Arc<dyn FileFormat>,
    encoding: Option<&'static Encoding>,
}

struct Input {
    /// None for standard input.
    path: Option<PathBuf>,
    name: Arc<str>,
    metadata: Metadata,
    digest: Mutex<Digest>,
}

/// What a checkpoint has for one file. It has no folder, so that a project can be moved.
#[derive(Serialize, Deserialize)]
struct Marked {
    name: String,
    /// None for a pipe or a terminal.
    size: Option<u64>,
    digest: Digest,
}

impl Input {
    fn new(path: Option<PathBuf>) -> Result<Self> {
        let name: Arc<str> = path.as_ref().map_or("stdin".into(), |path| path.display().to_string().into());
        let metadata = path.as_ref().map_or_else(|| standard_input()?.metadata(), |path| path.metadata());
        let metadata = metadata.with_context(|| format!("cannot read {name}"))?;
        if metadata.is_dir() {
            bail!("{name} is a folder; to read its files, use a pattern such as {}/*", name.trim_end_matches('/'));
        }
        Ok(Self { path, name, metadata, digest: Mutex::default() })
    }

    fn mark(&self) -> Marked {
        let name = self.name.rsplit('/').next().unwrap_or_default().into();
        let digest = *self.digest.lock().unwrap_or_else(PoisonError::into_inner);
        Marked { name, size: self.metadata.is_file().then_some(self.metadata.len()), digest }
    }

    fn resume(&self, saved: Marked) -> Result<()> {
        let (now, name) = (self.mark(), &self.name);
        let is_same = now.name == saved.name
            && now.size == saved.size
            && (now.size.is_none() || saved.digest.matches(&self.open()?)?);
        ensure!(is_same, "its input {name} has changed");
        *self.digest.lock().unwrap_or_else(PoisonError::into_inner) = saved.digest;
        Ok(())
    }

    fn open(&self) -> io::Result<File> {
        // Without NONBLOCK, opening a named pipe waits for a writer, and no signal could stop the job meanwhile.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        self.path.as_ref().map_or_else(standard_input, |path| Ok(rustix::fs::open(path, flags, Mode::empty())?.into()))
    }
}

fn standard_input() -> io::Result<File> {
    duplicate(io::stdin())
}

fn find(folder: &Path, path: &str) -> Result<Vec<Input>> {
    if path == STANDARD_STREAM {
        return Ok(vec![Input::new(None)?]);
    }
    if folder.join(path).exists() || !pattern::has_wildcard(path) {
        return Ok(vec![Input::new(Some(folder.join(path)))?]);
    }
    let files = pattern::expand(folder, path)?.into_iter().map(|file| Input::new(Some(file)));
    let files = files.collect::<Result<Vec<_>>>()?;
    if files.is_empty() {
        bail!("no file matches {}", folder.join(path).display());
    }
    Ok(files)
}

impl FileSource {
    pub(super) fn new(
        setup: &Setup<'_>,
        path: &str,
        encoding: Option<String>,
        format: Arc<dyn FileFormat>,
    ) -> Result<Self, Error> {
        let config = &setup.config;
        let encoding = encoding.map(|label| {
            let unknown = || config.error_in("encoding", format!("`{label}` is not an encoding such as windows-1252"));
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)
        });
        let files = find(setup.folder(), path).map_err(|error| config.error_in("path", format!("{error:#}")))?;
        Ok(Self { files, format, encoding: encoding.transpose()?.filter(|&encoding| encoding != encoding_rs::UTF_8) })
    }
}

impl Source for FileSource {
    fn partitions(&self) -> usize {
        self.files.len()
    }

    /// A pipe or a terminal may never end.
    fn is_bounded(&self, partition: usize) -> bool {
        self.files[partition].metadata.is_file()
    }

    fn has_event_time(&self) -> bool {
        self.format.has_event_time()
    }

    fn reads_json(&self) -> bool {
        self.format.reads_json()
    }

    fn size(&self) -> Option<u64> {
        self.files.iter().map(|file| file.metadata.is_file().then_some(file.metadata.len())).sum()
    }

    fn resources(&self) -> Vec<Resource> {
        let resource = |Input { path, name, metadata, .. }: &Input| Resource {
            identity: identity(metadata),
            name: name.to_string(),
            shareable: metadata.is_file() && path.is_some(),
        };
        self.files.iter().map(resource).collect()
    }

    fn read(&self, partition: usize, feed: &Feed<'_>) -> Result<()> {
        let input @ Input { name, metadata, digest, .. } = &self.files[partition];
        let text = input.open().and_then(|file| stream::open(file, metadata.is_file(), digest, self.encoding, feed));
        self.format.clone().read(name, &mut text.with_context(|| format!("cannot read {name}"))?, feed)
    }

    fn mark(&self) -> Value {
        serde_json::json!(self.files.iter().map(Input::mark).collect::<Vec<_>>())
    }

    fn resume(&self, mark: &Value) -> Result<()> {
        let saved = Vec::<Marked>::deserialize(mark)?;
        let (before, now): (BTreeSet<_>, BTreeSet<_>) = (
            saved.iter().map(|file| file.name.clone()).collect(),
            self.files.iter().map(|file| file.mark().name).collect(),
        );
        if let Some(name) = before.difference(&now).next() {
            bail!("its input has changed: it no longer reads {name}");
        } else if let Some(name) = now.difference(&before).next() {
            bail!("its input has changed: {name} is new");
        }
        ensure!(saved.len() == self.files.len(), "its input has changed: it has another number of files");
        self.files.iter().zip(saved).try_for_each(|(input, saved)| input.resume(saved))
    }
}
