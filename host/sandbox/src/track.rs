//! How far a runner has come through some rows, and which of those ahead are known to fault.

use std::ops::Range;
use std::sync::Arc;

use dofn_telemetry::Reason;

use crate::attempt::Attempt;
use crate::{Entry, PluginStep};

pub(crate) struct Track {
    pub entry: Entry,
    /// The rows that are left.
    pub rows: Range<usize>,
    pub single_until: usize,
    /// The nearest last.
    pub condemned: Vec<Condemned>,
    /// Whether its results are to be merged with another track's.
    pub lists_parents: bool,
    /// Whether its failed rows will run again on another version.
    pub is_on_trial: bool,
}

impl Track {
    pub(crate) fn new(entry: Entry, rows: Range<usize>) -> Self {
        Self { entry, rows, single_until: 0, condemned: Vec::new(), lists_parents: false, is_on_trial: false }
    }

    pub(crate) fn condemn(&mut self, row: usize, reason: Reason, attempt: Attempt, by: &Arc<PluginStep>) {
        self.condemned.push(Condemned { row, reason, attempt, by: by.clone(), was_on_trial: self.is_on_trial });
    }
}

pub(crate) struct Condemned {
    pub row: usize,
    pub reason: Reason,
    /// What the guest did when it faulted.
    pub attempt: Attempt,
    /// The version that faulted, which may have been replaced by the time that the row's turn comes.
    pub by: Arc<PluginStep>,
    pub was_on_trial: bool,
}
