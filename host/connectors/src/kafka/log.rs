//! The messages of the open transaction, kept in the folder of the checkpoints.
//!
//! A transaction cannot be taken up again by another producer, so a crash between a checkpoint and its commit would lose it.
//! Each has a random number, which its checkpoint holds and which it commits as an offset in a group of the job's own. The
//! file `transactions/NUMBER` is there until that is known to have happened. It holds a topic and its encoded messages in
//! turn, each after its length as 4 bytes, little-endian.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

const FOLDER: &str = "transactions";

/// A sink's mark.
#[derive(Serialize, Deserialize)]
pub(super) struct Place {
    /// The name of the job's group.
    pub id: String,
    /// The first topic and the number of the transaction that ends at the checkpoint, if that has any message.
    pub topic: Option<String>,
    pub number: Option<i64>,
}

impl Place {
    pub(super) fn file(&self, state: &Path) -> Option<PathBuf> {
        Some(state.join(FOLDER).join(self.number?.to_string()))
    }
}

pub(super) struct Log {
    pub place: Place,
    state: PathBuf,
    file: Option<BufWriter<File>>,
}

impl Log {
    pub(super) fn new(state: &Path, place: Place) -> Self {
        Self { place, state: state.into(), file: None }
    }

    /// Afterwards it is empty, unless its place names a transaction that may not be committed.
    pub(super) fn open(&mut self) -> Result<()> {
        let (folder, own) = (self.state.join(FOLDER), self.place.file(&self.state).filter(|file| file.exists()));
        self.place.number.take_if(|_| own.is_none());
        let open = || {
            fs::create_dir_all(&folder).and_then(|()| File::open(&self.state)?.sync_all())?;
            // Those that no checkpoint covers were aborted.
            let files = fs::read_dir(&folder)?.flatten().map(|file| file.path());
            files.filter(|file| Some(file) != own.as_ref()).try_for_each(fs::remove_file)
        };
        open().with_context(|| self.explain())
    }

    fn explain(&self) -> String {
        format!("cannot keep the transaction in {}", self.state.join(FOLDER).display())
    }

    pub(super) fn append(&mut self, topic: &str, messages: &[u8]) -> Result<()> {
        let mut append = || -> std::io::Result<()> {
            if self.place.number.is_none() {
                self.place.topic = Some(topic.into());
            }
            let number = *self.place.number.get_or_insert_with(|| fastrand::i64(1..1 << 62));
            let file = match &mut self.file {
                Some(file) => file,
                none => {
                    none.insert(BufWriter::new(File::create_new(self.state.join(FOLDER).join(number.to_string()))?))
                }
            };
            [topic.as_bytes(), messages].iter().try_for_each(|part| {
                file.write_all(&(part.len() as u32).to_le_bytes()).and_then(|()| file.write_all(part))
            })
        };
        append().with_context(|| self.explain())
    }

    pub(super) fn sync(&mut self) -> Result<()> {
        let Some(mut file) = self.file.take() else { return Ok(()) };
        let synced = file.flush().and_then(|()| file.get_ref().sync_data());
        synced.and_then(|()| File::open(self.state.join(FOLDER))?.sync_all()).with_context(|| self.explain())
    }

    pub(super) fn replay(&self, mut send: impl FnMut(&str, &[u8]) -> Result<()>) -> Result<()> {
        let Some(path) = self.place.file(&self.state) else { return Ok(()) };
        let mut file = BufReader::new(File::open(&path)?);
        let next = |file: &mut BufReader<File>| -> Result<Vec<u8>> {
            let (mut length, mut part) = ([0; 4], Vec::new());
            file.read_exact(&mut length)?;
            let length = u32::from_le_bytes(length).into();
            anyhow::ensure!(file.take(length).read_to_end(&mut part)? as u64 == length, "it ends too soon");
            Ok(part)
        };
        while !file.fill_buf()?.is_empty() {
            let mut parts = || anyhow::Ok((String::from_utf8(next(&mut file)?)?, next(&mut file)?));
            let (topic, messages) = parts().with_context(|| format!("{} is damaged", path.display()))?;
            send(&topic, &messages)?;
        }
        Ok(())
    }

    /// Its transaction is committed.
    pub(super) fn clear(&mut self) -> Result<()> {
        self.place.file(&self.state).map(fs::remove_file).transpose().with_context(|| self.explain())?;
        self.place.number = None;
        Ok(())
    }
}
