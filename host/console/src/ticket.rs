//! How a user's commands find that user's jobs, and their tokens, with no set-up.
//!
//! Each console has a file in the user's cache that only its owner can read, and holds a lock on it. The lock ends with the
//! process, so a token is never sent to whatever has taken the port of a job that was killed.

use std::fs::{self, File, TryLockError};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

#[derive(Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub address: SocketAddr,
    pub token: String,
}

/// Removes the ticket when it is dropped.
pub(crate) struct Posted {
    _path: TempPath,
    _lock: File,
}

fn folder() -> Result<PathBuf> {
    Ok(dofn_builder::cache_dir()?.join("consoles"))
}

impl Ticket {
    pub(crate) fn post(&self) -> Result<Posted> {
        let folder = folder()?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        // Clears up after jobs that were killed.
        Self::of_running_jobs();
        let file = tempfile::Builder::new().prefix("").suffix(".json").tempfile_in(folder)?;
        file.as_file().lock()?;
        serde_json::to_writer(&file, self)?;
        let (_lock, _path) = file.into_parts();
        Ok(Posted { _path, _lock })
    }

    pub(crate) fn of_running_jobs() -> Vec<Self> {
        let files = folder().into_iter().flat_map(fs::read_dir).flatten().flatten();
        files.filter_map(|file| Self::read(&file.path())).collect()
    }

    fn read(path: &Path) -> Option<Self> {
        // One that is not whole is being written, and may not be locked yet.
        let file = File::open(path).ok()?;
        let ticket = serde_json::from_reader(std::io::BufReader::new(&file)).ok()?;
        match file.try_lock_shared() {
            Err(TryLockError::WouldBlock) => Some(ticket),
            _ => fs::remove_file(path).ok().and(None),
        }
    }

    /// Where this machine reaches the job.
    pub(crate) fn local_address(&self) -> SocketAddr {
        match self.address {
            SocketAddr::V4(any) if any.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, any.port()).into(),
            SocketAddr::V6(any) if any.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, any.port()).into(),
            address => address,
        }
    }

    /// Whether a connection to `address` reaches the job.
    pub(crate) fn is_at(&self, address: SocketAddr) -> bool {
        let is_of_this_machine = || UdpSocket::bind((address.ip(), 0)).is_ok();
        address == self.address
            || (address.port() == self.address.port() && self.address.ip().is_unspecified() && is_of_this_machine())
    }
}
