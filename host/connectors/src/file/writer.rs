//! An open output file: compression, syncing, and the rename that commits it.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use dofn_engine::{ClosedPipe, Mark, Writer};
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

const WRITEBACK_BYTES: usize = 16 << 20;

pub(super) enum Mode {
    /// Other steps may write to it too.
    StandardStream,
    Device,
    Append,
    Replace {
        hidden: TempPath,
        target: PathBuf,
        must_sync: bool,
    },
}

/// What a checkpoint has for an output file.
#[derive(Serialize, Deserialize)]
pub(super) struct Place {
    /// As the pipeline has it.
    pub path: String,
    /// The name of the file beside it that a bounded job writes.
    pub hidden: Option<String>,
    pub length: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub(super) fn of(name: &str) -> Option<Self> {
        match Path::new(name).extension()?.to_ascii_lowercase().to_str()? {
            "gz" => Some(Self::Gzip),
            "zst" => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// A gzip member or a zstd frame. A file may hold any number of them, one after another.
enum Frame {
    Gzip(GzEncoder<File>),
    Zstd(zstd::Encoder<'static, File>),
}

pub(super) struct FileWriter {
    name: String,
    file: File,
    mode: Mode,
    bounded: bool,
    /// Its path in the pipeline, if the job has checkpoints.
    checkpointed: Option<String>,
    frame: Option<Frame>,
    unsynced: usize,
}

impl FileWriter {
    pub(super) fn new(name: String, file: File, mode: Mode, bounded: bool, checkpointed: Option<String>) -> Self {
        Self { name, file, mode, bounded, checkpointed, frame: None, unsynced: 0 }
    }

    /// A rename can reach the disk before the data does, and a power cut then would cost the old file too.
    fn syncs(&self) -> bool {
        match self.mode {
            Mode::Replace { must_sync, .. } => must_sync || self.checkpointed.is_some(),
            Mode::Append => true,
            Mode::StandardStream | Mode::Device => false,
        }
    }

    /// Compressed output stays unreadable until its frame is ended.
    fn put(&mut self, bytes: &[u8], ends_frame: bool) -> io::Result<()> {
        let Some(compression) = Compression::of(&self.name) else { return self.file.write_all(bytes) };
        let mut frame = match (self.frame.take(), compression) {
            (Some(frame), _) => frame,
            (None, Compression::Gzip) => Frame::Gzip(GzEncoder::new(self.file.try_clone()?, Default::default())),
            (None, Compression::Zstd) => Frame::Zstd(zstd::Encoder::new(self.file.try_clone()?, 0)?),
        };
        match &mut frame {
            Frame::Gzip(encoder) => encoder.write_all(bytes)?,
            Frame::Zstd(encoder) => encoder.write_all(bytes)?,
        }
        match frame {
            Frame::Gzip(encoder) if ends_frame => drop(encoder.finish()?),
            Frame::Zstd(encoder) if ends_frame => drop(encoder.finish()?),
            open => self.frame = Some(open),
        }
        Ok(())
    }

    /// Has the kernel write to disk as the job goes, so that the sync at its end has little left to wait for.
    fn start_writeback(&mut self, written: usize) {
        self.unsynced += written;
        if self.unsynced >= WRITEBACK_BYTES && self.syncs() {
            self.unsynced = 0;
            // This starts the writing of dirty pages and frees clean ones. It is only advice, so it may fail.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed);
        }
    }

    fn explain(&self, result: io::Result<()>) -> Result<()> {
        match result {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
            result => result.with_context(|| format!("cannot write {}", self.name)),
        }
    }
}

impl Writer for FileWriter {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        // Keeps whole the lines of several steps that write to one stream.
        let _turn = matches!(self.mode, Mode::StandardStream).then(|| io::stdout().lock());
        // An endless job leaves no frame open, so that a crash between writes spoils nothing for the next run.
        let result = self.put(bytes, !self.bounded);
        self.start_writeback(bytes.len());
        self.explain(result)
    }

    fn mark(&mut self) -> Result<Option<Mark>> {
        if !self.syncs() {
            return Ok(None);
        }
        let ended = if self.frame.is_some() { self.put(&[], true) } else { Ok(()) };
        self.explain(ended)?;
        let hidden = if let Mode::Replace { hidden, .. } = &self.mode { hidden.file_name() } else { None };
        let place = Place {
            path: self.checkpointed.clone().unwrap_or_default(),
            hidden: hidden.map(|name| name.to_string_lossy().into()),
            length: self.file.metadata()?.len(),
        };
        let (file, name) = (self.file.try_clone()?, self.name.clone());
        let sync = Box::new(move || file.sync_data().with_context(|| format!("cannot write {name}")));
        Ok(Some(Mark { place: serde_json::to_value(place)?, sync, publish: None }))
    }

    fn prepare(&mut self) -> Result<()> {
        let result = self.put(&[], true).and_then(|()| if self.syncs() { self.file.sync_data() } else { Ok(()) });
        self.explain(result)
    }

    fn pending(&self) -> Option<String> {
        matches!(self.mode, Mode::Replace { .. }).then(|| self.name.clone())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        let Mode::Replace { hidden, target, must_sync } = self.mode else { return Ok(()) };
        let sync_folder =
            || target.parent().filter(|_| must_sync).map_or(Ok(()), |folder| File::open(folder)?.sync_all());
        let renamed = hidden.persist(&target).map_err(|failed| failed.error).and_then(|()| sync_folder());
        renamed.with_context(|| format!("cannot replace {}", self.name))
    }
}
