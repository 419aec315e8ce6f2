//! Where a file sink's bytes go.
//!
//! A bounded job writes a hidden file beside its output, and renames it on success. An endless job appends. Standard
//! output, devices and named pipes are written as they are.
//!
//! With checkpoints the hidden file outlives the process, and the next run cuts it back to the checkpoint's length.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};
use dofn_engine::{Opening, Resource, Resumption, Setup, Writer};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempPath;

use super::writer::{Compression, FileWriter, Mode, Place};
use super::{STANDARD_STREAM, duplicate, identity};

const MAX_LINKS: usize = 40;

pub(super) struct Output {
    target: Target,
    /// As the pipeline has it.
    given: String,
    name: String,
    existing: Option<Metadata>,
    hidden: OnceLock<PathBuf>,
}

enum Target {
    Standard(File),
    /// A device, a named pipe, or a descriptor that the process was given.
    Device(PathBuf),
    /// With its links followed, so that a link stays one.
    File(PathBuf),
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The path with no links in it, though it may not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        path = folder_of(&path).join(target);
    }
    let real = path.ancestors().find_map(|part| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?)));
    Ok(real.unwrap_or(path).components().collect())
}

impl Output {
    pub(super) fn new(setup: &Setup<'_>, path: &str) -> Result<Self> {
        let given = setup.path(path);
        let (mut name, mut existing) = (given.display().to_string(), given.metadata().ok());
        if path.is_empty() || path.ends_with('/') || existing.as_ref().is_some_and(Metadata::is_dir) {
            bail!("`{name}` is a folder; name the file to write");
        }
        let descriptor = ["/dev/fd/", "/proc/self/fd/"].iter().find_map(|folder| path.strip_prefix(folder));
        let target = match (path, descriptor) {
            (STANDARD_STREAM | "/dev/stdout", _) | (_, Some("1")) => {
                name = "stdout".into();
                Target::Standard(duplicate(io::stdout())?)
            }
            ("/dev/stderr", _) | (_, Some("2")) => Target::Standard(duplicate(io::stderr())?),
            (_, None) if existing.as_ref().is_none_or(Metadata::is_file) => Target::File(resolve(&given)?),
            _ => Target::Device(given),
        };
        if let Target::Standard(stream) = &target {
            existing = Some(stream.metadata()?);
        }
        Ok(Self { target, given: path.into(), name, existing, hidden: OnceLock::new() })
    }

    pub(super) fn is_standard_output(&self) -> bool {
        matches!(self.target, Target::Standard(_)) && self.name == "stdout"
    }

    pub(super) fn resource(&self) -> Option<Resource> {
        let identity = match (&self.existing, &self.target) {
            (Some(existing), _) if existing.is_file() => identity(existing),
            (None, Target::File(path)) => path.display().to_string(),
            _ => return None,
        };
        Some(Resource { identity, name: self.name.clone(), shareable: matches!(self.target, Target::Standard(_)) })
    }

    pub(super) fn open(
        &self,
        Opening { bounded, resumption, acknowledges, .. }: Opening<'_>,
    ) -> Result<Box<dyn Writer>> {
        let saved = resumption.and_then(|resumption| resumption.place).map(Place::deserialize).transpose()?;
        let (file, mut mode) =
            self.open_file(bounded, resumption, saved).with_context(|| format!("cannot write {}", self.name))?;
        if let Mode::Replace { must_sync, .. } = &mut mode {
            *must_sync |= acknowledges;
        }
        Ok(Box::new(FileWriter::new(self.name.clone(), file, mode, bounded, resumption.map(|_| self.given.clone()))))
    }

    fn open_file(
        &self,
        bounded: bool,
        resumption: Option<Resumption<'_>>,
        saved: Option<Place>,
    ) -> Result<(File, Mode)> {
        let path = match &self.target {
            Target::Standard(stream) => return Ok((stream.try_clone()?, Mode::StandardStream)),
            Target::Device(path) => return Ok((File::options().append(true).open(path)?, Mode::Device)),
            Target::File(path) => path,
        };
        fs::create_dir_all(folder_of(path))?;
        ensure!(
            saved.as_ref().is_none_or(|saved| saved.hidden.is_some() == bounded),
            "the job has changed between bounded and endless since its checkpoint"
        );
        let (file, mode) = if bounded {
            let lasting = resumption.map(|resumption| format!(".dofn-{:016x}.partial", resumption.job));
            let (length, name) = saved.map_or((0, lasting), |saved| (saved.length, saved.hidden));
            self.open_hidden(path, name, length)?
        } else {
            let length = saved.filter(|_| resumption.is_some_and(|it| it.rewinds)).map(|saved| saved.length);
            (append(path, length, Compression::of(&self.name).is_none())?, Mode::Append)
        };
        if resumption.is_some() || !bounded {
            // No checkpoint or acknowledgement may rest on a file that a power cut could still take away.
            File::open(folder_of(path))?.sync_all()?;
        }
        Ok((file, mode))
    }

    /// A file with a `lasting` name is cut to `length`, and is not removed if the job ends early.
    fn open_hidden(&self, path: &Path, lasting: Option<String>, length: u64) -> io::Result<(File, Mode)> {
        let permissions = self.existing.as_ref().map_or(Permissions::from_mode(0o666), Metadata::permissions);
        let (file, hidden) = if let Some(name) = lasting {
            let hidden = folder_of(path).join(name);
            let file = File::options().append(true).create(true).mode(permissions.mode()).open(&hidden)?;
            file.set_len(length)?;
            let mut hidden = TempPath::try_from_path(hidden)?;
            hidden.disable_cleanup(true);
            (file, hidden)
        } else {
            let mut builder = tempfile::Builder::new();
            builder.prefix(".dofn-").suffix(".partial").permissions(permissions.clone());
            let (file, hidden) = builder.tempfile_in(folder_of(path))?.into_parts();
            self.hidden.get_or_init(|| hidden.to_path_buf());
            (file, hidden)
        };
        if self.existing.is_some() {
            // The umask must not change those of a file that is being replaced.
            file.set_permissions(permissions)?;
        }
        Ok((file, Mode::Replace { hidden, target: path.into(), must_sync: self.existing.is_some() }))
    }

    /// The output, and the file that the checkpoint was writing for it.
    fn files(&self, saved: &Place) -> Result<(&Path, PathBuf)> {
        let (Target::File(path), true) = (&self.target, saved.path == self.given) else {
            bail!("its output has changed from {} to {}", saved.path, self.given);
        };
        Ok((path, saved.hidden.as_ref().map_or(path.clone(), |name| folder_of(path).join(name))))
    }

    pub(super) fn check(&self, place: &Value, finished: bool) -> Result<()> {
        let saved = Place::deserialize(place)?;
        let (path, written) = self.files(&saved)?;
        let written = if finished && !written.exists() { path } else { &written };
        let what = match written == path {
            true => format!("its output {}", self.name),
            false => format!("its unfinished output {}", written.display()),
        };
        let length = written.metadata().with_context(|| format!("{what} is missing"))?.len();
        ensure!(length >= saved.length, "{what} is shorter than it was: {length} bytes, and not {}", saved.length);
        Ok(())
    }

    pub(super) fn conclude(&self, place: &Value) -> Result<()> {
        let (path, hidden) = self.files(&Place::deserialize(place)?)?;
        if hidden.exists() {
            fs::rename(hidden, path).with_context(|| format!("cannot replace {}", self.name))
        } else {
            Ok(())
        }
    }

    pub(super) fn discard(&self) {
        self.hidden.get().map(fs::remove_file);
    }
}

/// Opens a file to append to, after cutting it to `length` if that is given.
fn append(path: &Path, length: Option<u64>, is_text: bool) -> io::Result<File> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    length.map_or(Ok(()), |length| file.set_len(length))?;
    if let Some(last) = file.metadata()?.len().checked_sub(1).filter(|_| is_text) {
        let mut byte = [0];
        file.read_exact_at(&mut byte, last)?;
        if byte != *b"\n" {
            file.write_all(b"\n")?;
        }
    }
    Ok(file)
}
