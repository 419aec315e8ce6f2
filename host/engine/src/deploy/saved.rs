//! A step's [`History`] in the job's folder for checkpoints, so that a restart resumes on the version that was deployed.
//!
//! It is `deploys/HASH/history.json`, where HASH is the XXH3-64 of the step's name. Beside it is `DIGEST.wasm` for each
//! version in use. It is written before a version takes any element, and apart from checkpoints, which would stall the data.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{History, PluginVersion};
use crate::plugins::Wasm;

const FORMAT: u32 = 1;
const HISTORY: &str = "history.json";

#[derive(Serialize, Deserialize)]
struct Stored<H> {
    format: u32,
    step: String,
    history: H,
}

pub(crate) struct Saved {
    pub(super) folder: PathBuf,
    step: String,
}

impl Saved {
    pub(crate) fn new(state: &Path, step: &str) -> Self {
        Self { folder: state.join("deploys").join(format!("{:016x}", xxh3_64(step.as_bytes()))), step: step.into() }
    }

    fn file_of(&self, version: &PluginVersion) -> PathBuf {
        let hex: String = version.plugin.digest.trim_start_matches("sha256:").matches(char::is_alphanumeric).collect();
        self.folder.join(hex + ".wasm")
    }

    /// None if the step has had no deploy.
    pub(crate) fn read(&self) -> Result<Option<History>> {
        let file = self.folder.join(HISTORY);
        let read = || {
            let bytes = fs::read(&file)?;
            let Stored::<serde::de::IgnoredAny> { format, .. } =
                serde_json::from_slice(&bytes).context("it is damaged")?;
            ensure!(format <= FORMAT, "it is from a later version of dofn (format {format}; this one reads {FORMAT})");
            let Stored::<History> { mut history, .. } = serde_json::from_slice(&bytes).context("it is damaged")?;
            let is_whole = history.in_use().all(|number| history.find(number).is_some()) && !history.offered.is_empty();
            ensure!(is_whole && history.versions.iter().all(|version| version.number < u32::MAX / 2), "it is damaged");
            history.versions.iter_mut().for_each(|version| version.copy = Wasm::open(&self.file_of(version)).ok());
            Ok(history)
        };
        file.exists().then(read).transpose().with_context(|| self.advice(&format!("cannot read {}", file.display())))
    }

    /// Says what went wrong, and the way out.
    pub(super) fn advice(&self, problem: &str) -> String {
        format!("{problem} (to start on the pipeline's plugin instead, remove {})", self.folder.display())
    }

    pub(super) fn write(&self, history: &History) -> Result<()> {
        let write = || -> Result<()> {
            fs::create_dir_all(&self.folder)?;
            let mut kept = vec![self.folder.join(HISTORY)];
            for (version, copy) in history.versions.iter().filter_map(|it| Some((it, it.copy.as_ref()?))) {
                let file = self.file_of(version);
                if !file.exists() {
                    self.replace(&file, &copy.read()?)?;
                }
                kept.push(file);
            }
            self.replace(&kept[0], &serde_json::to_vec(&Stored { format: FORMAT, step: self.step.clone(), history })?)?;
            self.folder.ancestors().take(3).try_for_each(|folder| File::open(folder)?.sync_all())?;
            let unused =
                fs::read_dir(&self.folder)?.flatten().map(|file| file.path()).filter(|file| !kept.contains(file));
            unused.for_each(|file| drop(fs::remove_file(file)));
            Ok(())
        };
        write().with_context(|| format!("cannot write to {}", self.folder.display()))
    }

    /// Only its owner can read the file, since params may hold secrets.
    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    }
}
