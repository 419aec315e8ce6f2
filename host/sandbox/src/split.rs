//! An input that two versions share, while one of them is on trial.
//!
//! Each gets a copy of its own rows, so that its bundles are as large as ever. The one that is behind goes next, and results
//! wait until the other has passed them, which keeps the order of the input. A row that the version on trial fails is
//! **handed back** to the other before any later row with its state is run.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use anyhow::Result;
use dofn_model::Bundle;
use dofn_telemetry::{Rejection, VersionMetrics};

use crate::cursor::Means;
use crate::track::Track;
use crate::{Entry, Kind, Processed, Trial};

const CANARY: usize = 1;

pub(crate) struct Split {
    trial: Weak<Trial>,
    /// The figures of the version on trial, which may still have rows here when the trial is over.
    metrics: Arc<VersionMetrics>,
    /// The serving version's, and the [`CANARY`]'s.
    parts: [Part; 2],
    handed_back: VecDeque<Track>,
    end: usize,
    /// Whether a timer may come due between rows, so that neither part may get ahead of the other.
    keeps_in_step: bool,
    held: Processed,
}

struct Part {
    /// Where its rows are in the input.
    rows: Arc<[usize]>,
    input: Bundle,
    track: Track,
}

fn track(entry: Entry, rows: Range<usize>) -> Track {
    Track { lists_parents: true, ..Track::new(entry, rows) }
}

impl Split {
    pub(crate) fn new(trial: &Arc<Trial>, input: &Bundle, entry: Entry, rows: Range<usize>) -> Self {
        let (step, end) = (&trial.version.step, rows.end);
        let (others, taken): (Vec<_>, Vec<_>) = rows.partition(|&row| !trial.takes(input, row));
        let part = |rows: Vec<usize>| Part {
            input: input.select(rows.iter().copied()),
            track: track(entry, 0..rows.len()),
            rows: rows.into(),
        };
        let has_timers = entry == Entry::Process && step.plugin.description.needs(|kind| kind == Kind::EventTimer);
        Self {
            trial: Arc::downgrade(trial),
            metrics: step.metrics.clone(),
            parts: [others, taken].map(part),
            handed_back: VecDeque::new(),
            end,
            keeps_in_step: has_timers && !input.watermarks.is_empty(),
            held: Processed::default(),
        }
    }

    /// The first row that each part has left.
    fn places(&self) -> [usize; 2] {
        self.parts.each_ref().map(|part| part.rows.get(part.track.rows.start).copied().unwrap_or(self.end))
    }

    /// The first row that is not done.
    pub(crate) fn row(&self) -> usize {
        self.places()
            .into_iter()
            .chain(self.handed_back.front().map(|track| track.rows.start))
            .min()
            .unwrap_or(self.end)
    }

    /// Makes one attempt on rows before `end`, and gives the results whose turn has come.
    pub(crate) async fn advance(&mut self, input: &Bundle, end: usize, means: &mut Means<'_>) -> Result<Processed> {
        let row = self.row();
        let processed = match self.handed_back.front_mut().filter(|track| track.rows.start == row) {
            Some(track) => {
                let mut runner = means.lineup.serving.runner(means.seat);
                let processed = runner.advance(input, track, means.backend, means.recorder).await?;
                if self.handed_back.pop_front_if(|track| track.rows.is_empty()).is_some() {
                    self.metrics.rescued.add(usize::from(processed.rejections.is_empty()));
                }
                processed
            }
            None => self.advance_part(end, means).await?,
        };
        let yielded = processed.yielded;
        self.held.append(processed);
        Ok(Processed { yielded, ..self.release(self.row()) })
    }

    async fn advance_part(&mut self, end: usize, means: &mut Means<'_>) -> Result<Processed> {
        let (places, lineup) = (self.places(), means.lineup);
        let behind = usize::from(places[1] < places[0]);
        let end = if self.keeps_in_step { end.min(places[1 - behind]) } else { end };
        let Part { rows, input, track } = &mut self.parts[behind];
        let trial = lineup.trial().filter(|trial| behind == CANARY && Arc::as_ptr(trial) == self.trial.as_ptr());
        (track.rows.end, track.is_on_trial) = (rows.partition_point(|&row| row < end), trial.is_some());

        let mut runner = trial.map_or(&lineup.serving, |trial| &trial.version).runner(means.seat);
        if let Some(trial) = trial
            && let Err(error) = runner.set_up().await
        {
            trial.withdraw(format!("an instance could not be set up: {error:#}"));
            return Ok(Processed::default());
        }
        let backend = means.backend.map(|backend| backend.for_part(rows));
        let mut processed = runner.advance(input, track, backend.as_ref(), means.recorder).await?;

        processed.parents.iter_mut().flatten().for_each(|parent| *parent = rows[*parent]);
        processed.rejections.iter_mut().for_each(|rejection| rejection.row = rows[rejection.row]);
        if processed.was_on_trial {
            trial.iter().zip(&processed.rejections).for_each(|(trial, first)| trial.note_failure(&first.reason));
            if processed.has_called {
                self.metrics.failed_after_calls.add(processed.rejections.len());
            } else {
                let entry = track.entry;
                let alone = |Rejection { row, .. }| self::track(entry, row..row + 1);
                self.handed_back.extend(processed.rejections.drain(..).map(alone));
            }
        }
        Ok(processed)
    }

    /// Takes the held results of the rows before `end`, in order.
    fn release(&mut self, end: usize) -> Processed {
        let Processed { outputs, parents, rejections, .. } = &mut self.held;
        let mut ready = Processed::default();
        for (output, parents) in outputs.iter_mut().zip(parents) {
            let (mut due, later): (Vec<_>, Vec<_>) = (0..parents.len()).partition(|&row| parents[row] < end);
            due.sort_by_key(|&row| parents[row]);
            ready.outputs.push(output.select(due));
            if later.len() < parents.len() {
                *parents = later.iter().map(|&row| parents[row]).collect();
                *output = output.select(later);
            }
        }
        ready.rejections.extend(rejections.extract_if(.., |rejection| rejection.row < end));
        ready.rejections.sort_by_key(|rejection| rejection.row);
        ready
    }
}
