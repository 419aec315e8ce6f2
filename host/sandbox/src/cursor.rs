//! How far a step has come through one input.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use dofn_model::Bundle;
use dofn_telemetry::Recorder;

use crate::split::Split;
use crate::track::Track;
use crate::{Entry, Lineup, Processed, SharedBackend};

/// A place in one input.
pub struct Cursor {
    /// The row at which work stops, until the driver moves it on.
    pub end: usize,
    whole: Track,
    /// In place of `whole`, if a trial was on when the input began.
    split: Option<Box<Split>>,
    has_begun: bool,
}

/// What a step's rows are run with.
pub(crate) struct Means<'a> {
    pub lineup: &'a Lineup,
    pub seat: usize,
    pub backend: Option<&'a SharedBackend>,
    pub recorder: &'a mut Recorder,
}

impl Cursor {
    /// The first of these rows, which `entry` is to take.
    pub fn new(entry: Entry, rows: Range<usize>) -> Self {
        Self { end: rows.end, whole: Track::new(entry, rows), split: None, has_begun: false }
    }

    /// What takes the rows.
    pub fn entry(&self) -> Entry {
        self.whole.entry
    }

    /// The first row that is not done.
    pub fn row(&self) -> usize {
        self.split.as_ref().map_or(self.whole.rows.start, |split| split.row())
    }

    /// Makes at most one attempt on `input`, and gives None when no rows are left. An error ends the job.
    pub(crate) async fn advance(&mut self, input: &Bundle, means: &mut Means<'_>) -> Result<Option<Processed>> {
        if !std::mem::replace(&mut self.has_begun, true) {
            let split = |trial: &Arc<_>| Split::new(trial, input, self.whole.entry, self.whole.rows.clone()).into();
            self.split = means.lineup.trial().map(split);
        }
        if self.row() >= self.end {
            return Ok(None);
        }
        self.whole.rows.end = self.end;
        let Means { lineup, seat, backend, recorder } = means;
        match &mut self.split {
            None => lineup.serving.runner(*seat).advance(input, &mut self.whole, *backend, recorder).await,
            Some(split) => Box::pin(split.advance(input, self.end, means)).await,
        }
        .map(Some)
    }
}
