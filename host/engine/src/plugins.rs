//! Finds a plugin by what a user calls it: builds a source folder, and pulls an `oci://` reference.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use dofn_builder::Purpose;
use dofn_model::units::show_size;
use dofn_sandbox::{Conditions, Limits, MAX_FILE_SIZE, Plugin, Sandbox};

/// Loads each plugin once.
#[derive(Clone)]
pub struct Plugins {
    sandbox: Arc<Sandbox>,
    pub(crate) conditions: Conditions,
    pub(crate) keeps_copies: bool,
    loaded: Arc<Mutex<HashMap<PathBuf, Loaded>>>,
    pub(crate) say: Arc<dyn Fn(&str) + Send + Sync>,
}

#[derive(Clone)]
pub(crate) struct Loaded {
    pub plugin: Arc<Plugin>,
    pub copy: Option<Wasm>,
}

/// A plugin's file as it was, whatever becomes of its path. It is on disk, since a version that has been replaced should
/// hold no memory.
#[derive(Clone, Debug)]
pub(crate) struct Wasm(Arc<File>);

impl Wasm {
    pub(crate) fn new(bytes: &[u8]) -> Result<Self> {
        let file = tempfile::tempfile().and_then(|mut file| file.write_all(bytes).map(|()| file));
        Ok(Self(file.with_context(|| format!("cannot keep a copy in {}", std::env::temp_dir().display()))?.into()))
    }

    pub(crate) fn open(path: &Path) -> std::io::Result<Self> {
        File::open(path).map(|file| Self(file.into()))
    }

    pub(crate) fn read(&self) -> std::io::Result<Vec<u8>> {
        let mut bytes = vec![0; MAX_FILE_SIZE.min(self.0.metadata()?.len() as usize)];
        self.0.read_exact_at(&mut bytes, 0).map(|()| bytes)
    }
}

impl Plugins {
    /// `say` is told when a plugin has to be built or pulled, and of each deploy. A controlled clock in `conditions` is
    /// also that of the jobs' timers.
    pub fn new(conditions: Conditions, say: impl Fn(&str) + Send + Sync + 'static) -> Result<Self> {
        let cache = dofn_builder::cache_dir().ok().and_then(|cache| std::path::absolute(cache.join("compiled")).ok());
        let sandbox = Sandbox::new(cache.as_deref(), conditions.clone())?.into();
        Ok(Self { sandbox, conditions, keeps_copies: false, loaded: Arc::default(), say: Arc::new(say) })
    }

    /// For a job whose plugins may be replaced. It keeps a copy of each, which a rollback needs.
    pub fn keeping_copies(self) -> Self {
        Self { keeps_copies: true, ..self }
    }

    /// The `.wasm` file at `path`, or the one that is built from that folder or pulled by that reference.
    pub fn file(&self, path: &Path) -> Result<PathBuf> {
        let purpose = if self.conditions.profile.is_some() { Purpose::Profile } else { Purpose::Run };
        match path.to_str().filter(|text| dofn_oci::is_reference(text)) {
            Some(reference) => {
                let cache = dofn_builder::cache_dir()?.join("oci");
                dofn_oci::pull(reference, &cache, MAX_FILE_SIZE, &*self.say)
            }
            None if path.is_dir() => dofn_builder::build(path, purpose, &*self.say),
            None => Ok(path.into()),
        }
    }

    /// The bytes of that file.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let (file, mut bytes) = (self.file(path)?, Vec::new());
        let read = || {
            let opened = File::open(file).context("cannot read it")?;
            opened.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes).context("cannot read it")?;
            ensure!(bytes.len() <= MAX_FILE_SIZE, "it is larger than the limit of {}", show_size(MAX_FILE_SIZE));
            Ok(bytes)
        };
        read().with_context(|| unusable(path))
    }

    /// The plugin at `path`, which describes itself within `limits`.
    pub fn load(&self, path: &Path, limits: &Limits) -> Result<Arc<Plugin>> {
        self.load_with_copy(path, limits).map(|loaded| loaded.plugin)
    }

    pub(crate) fn load_with_copy(&self, path: &Path, limits: &Limits) -> Result<Loaded> {
        let mut all = self.loaded();
        if let Some(loaded) = all.get(path) {
            return Ok(loaded.clone());
        }
        let bytes = self.read(path)?;
        let plugin = self.compile(&bytes, limits).with_context(|| unusable(path))?;
        let loaded = Loaded { plugin, copy: self.keeps_copies.then(|| Wasm::new(&bytes)).transpose()? };
        all.insert(path.into(), loaded.clone());
        Ok(loaded)
    }

    /// The plugin that these bytes are.
    pub fn compile(&self, wasm: &[u8], limits: &Limits) -> Result<Arc<Plugin>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        runtime.block_on(Plugin::load(&self.sandbox, wasm, limits)).map(Arc::new)
    }

    /// Leaves the plugins to their steps, so that each is freed when it is replaced.
    pub(crate) fn forget(&self) {
        self.loaded().clear();
    }

    fn loaded(&self) -> MutexGuard<'_, HashMap<PathBuf, Loaded>> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn unusable(path: &Path) -> String {
    format!("cannot use {} as a plugin", path.display())
}
