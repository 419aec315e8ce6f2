//! Ordered tables of keyed state, over an embedded store that holds the checkpoints and what does not fit in memory.
//!
//! A [`Table`] maps `(position, key)` to a value. It is a write-back cache of pages: sorted runs of a few hundred
//! entries, each of which is one blob in the [`Store`]. A checkpoint thus costs a write for each changed page, rather
//! than for each changed key. A commit holds every table as of its last flush, whatever was evicted since.
//!
//! ```
//! use dofn_state::{Store, Table};
//!
//! let folder = tempfile::tempdir()?;
//! let store = Store::open(folder.path(), 1 << 30)?;
//! let mut counts = Table::open(&store, "counts")?;
//! counts.put(7, b"apples", &[1])?;
//! counts.flush()?;
//! store.seal().commit(b"read up to line 1")?;
//! counts.put(7, b"apples", &[2])?;
//! drop((counts, store));
//!
//! let store = Store::open(folder.path(), 1 << 30)?;
//! assert_eq!(store.manifest().unwrap(), b"read up to line 1");
//! assert_eq!(Table::open(&store, "counts")?.get(7, b"apples")?.unwrap(), [1]);
//! # anyhow::Ok(())
//! ```

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod budget;
mod entries;
mod format;
mod page;
mod prefetch;
mod ruler;
mod store;
mod table;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use entries::{Entries, Entry};
pub use store::{Sealed, Store};
pub use table::{Table, WARM};

/// Ignores poison: no lock here guards an invariant that a caller's panic can break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
