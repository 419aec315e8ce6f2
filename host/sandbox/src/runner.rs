//! Runs bundles through a plugin so that a bad element costs only itself.
//!
//! The input is cut into bundles of about 2 ms. When one faults, all that it did, to state too, is discarded with its
//! instance:
//!
//! - If the guest named the culprit, that row is condemned, and the rows around it run again.
//! - If not, the bundle's rows run again one at a time, and a bundle of one that faults is condemned. That takes one
//!   new instance for each culprit, where bisecting would take one, and one whole time limit, for each halving.
//!
//! Each fault condemns a row, or moves a range to single rows, or replaces a used instance with a new one, so no row
//! runs for ever. Results come out in the order of the input.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::Result;
use dofn_model::units::show_size;
use dofn_model::{Bundle, Sizer, json};
use dofn_telemetry::{Channel, Level, Recorder, Stopwatch};

use crate::attempt::Attempt;
use crate::fault::{self, Fault};
use crate::instance::{Attempted, Instance, Outcome};
use crate::interfaces::state::lock;
use crate::track::Track;
use crate::{Kind, PluginStep, Processed, SharedBackend};

const MAX_ROWS: usize = 16_384;
/// The most input, and about the most output, of one bundle.
const MAX_BYTES: usize = 1 << 20;
/// About the most spans and logs of one bundle: well under their limits, so that a steady talker loses nothing.
const MAX_TELEMETRY_BYTES: usize = 512 << 10;

/// One instance of a version, and those that replace it.
pub(crate) struct Runner {
    step: Arc<PluginStep>,
    instance: Option<Instance>,
    instance_is_used: bool,
    /// One for each [`Entry`](crate::Entry).
    sizers: [Sizer; 5],
}

/// Adds to `time` that for which `work` has a thread.
pub(crate) async fn timed<T>(time: &Stopwatch, mut work: Pin<&mut impl Future<Output = T>>) -> T {
    let timed = poll_fn(|context| {
        let (polled, poll) = (Instant::now(), work.as_mut().poll(context));
        time.add(polled.elapsed());
        poll
    });
    timed.await
}

impl Runner {
    pub(crate) fn new(step: Arc<PluginStep>) -> Self {
        Self { step, instance: None, instance_is_used: false, sizers: [Sizer::new(MAX_ROWS); 5] }
    }

    pub(crate) fn is_set_up(&self) -> bool {
        self.instance.is_some()
    }

    /// Sets up an instance, unless one is alive.
    pub(crate) async fn set_up(&mut self) -> Result<()> {
        let instance = self.take_instance().await?;
        self.step.footprint.store(instance.memory(), Ordering::Relaxed);
        self.instance = Some(instance);
        Ok(())
    }

    async fn take_instance(&mut self) -> Result<Instance> {
        match self.instance.take() {
            Some(instance) => Ok(instance),
            None => Box::pin(Instance::set_up(&self.step)).await,
        }
    }

    /// Makes at most one attempt on the rows that `track` has left, which must be some. An error ends the job.
    pub(crate) async fn advance(
        &mut self,
        input: &Bundle,
        track: &mut Track,
        backend: Option<&SharedBackend>,
        recorder: &mut Recorder,
    ) -> Result<Processed> {
        if let Some(culprit) = track.condemned.pop_if(|culprit| culprit.row == track.rows.start) {
            track.rows.start += 1;
            return Ok(culprit.reject(track.entry, input, recorder));
        }
        let rows = match self.next_rows(input, track) {
            Ok(rows) => rows,
            Err(reason) => {
                track.condemn(track.rows.start, reason.into(), Attempt::default(), &self.step);
                return Ok(Processed::default());
            }
        };

        let mut instance = self.take_instance().await?;
        let part = (rows.len() < input.len()).then(|| input.slice(rows.clone()));
        let (step, part, started) = (&*self.step, part.as_ref().unwrap_or(input), Instant::now());
        let attempt = Attempt::new(part, rows.start, step.span(track.entry), &mut recorder.ids);
        let Outcome { attempt, result, yielded } = timed(
            &step.metrics.time_in_guest,
            pin!(instance.process(step, track.entry, part, attempt, backend.cloned())),
        )
        .await?;
        let processed = match self.settle_state(result, &attempt, track, backend)? {
            Ok((emitted, bytes)) => {
                let (done, elapsed) = (attempt.rows, started.elapsed().saturating_sub(yielded));
                step.footprint.store(instance.memory(), Ordering::Relaxed);
                (self.instance, self.instance_is_used, track.rows.start) = (Some(instance), true, rows.start + done);
                step.metrics.add_bundle(done, elapsed);
                let sizer = &mut self.sizers[track.entry as usize];
                sizer.observe(done, elapsed);
                sizer.shrink_to(done * MAX_BYTES / bytes.max(1));
                sizer.shrink_to(done * MAX_TELEMETRY_BYTES / attempt.telemetry_bytes().max(1));
                if done < rows.len() {
                    // The rows past a timer were copied in vain.
                    sizer.shrink_to(2 * done);
                }
                let processed = attempt.commit(emitted, step, track, part, recorder);
                if self.instance.as_ref().is_some_and(Instance::is_bloated) || step.budget.is_overdrawn() {
                    let stopped = Box::pin(self.stop()).await;
                    if track.is_on_trial { self.excuse(stopped) } else { stopped? }
                }
                processed
            }
            Err(fault) => {
                self.recover(fault, attempt, rows, track);
                Processed::default()
            }
        };
        Ok(Processed { yielded, ..processed })
    }

    /// Keeps or takes back an attempt's changes to state. An element that failed and left a change spoils them all. So
    /// does one that another version will run again, since the rows behind it should have seen what that one does.
    fn settle_state(
        &self,
        mut result: Attempted,
        attempt: &Attempt,
        track: &Track,
        shared: Option<&SharedBackend>,
    ) -> Result<Attempted> {
        let Some(shared) = shared else { return Ok(result) };
        let failures = result.iter().flat_map(|(emitted, _)| emitted).flat_map(|emitted| &emitted.failures);
        let failures: BTreeMap<_, _> =
            failures.map(|failure| (shared.row(attempt.offset + failure.0), failure)).collect();
        let mut backend = lock(shared);
        let changed = if failures.is_empty() { Vec::new() } else { backend.changed_rows() };
        let is_run_again = |(row, _): &&&(usize, String)| {
            track.is_on_trial && row + 1 < attempt.rows && self.step.plugin.description.needs(Kind::is_keyed)
        };
        let spoiler = failures.values().find(is_run_again).or_else(|| changed.iter().find_map(|row| failures.get(row)));
        if let Some((row, message)) = spoiler {
            result = Err(Fault {
                reason: fault::reason(message.clone()),
                culprit: Some(*row),
                may_be_inherited: false,
                is_timeout: false,
            });
        }
        if result.is_ok() { backend.commit() } else { backend.undo(None) }?;
        Ok(result)
    }

    /// Tears down the instance, if one is alive.
    pub(crate) async fn stop(&mut self) -> Result<()> {
        self.instance_is_used = false;
        match self.instance.take() {
            Some(instance) => instance.tear_down(&self.step).await,
            None => Ok(()),
        }
    }

    /// Logs a failed teardown that is no reason to end the job.
    pub(crate) fn excuse(&self, stopped: Result<()>) {
        if let Err(error) = stopped {
            (self.step.logs.write)(&[self.step.log_line(Channel::Log(Level::Warn), None, format!("{error:#}"))]);
        }
    }

    /// The next bundle, or why the plugin cannot have the next element.
    fn next_rows(&self, input: &Bundle, track: &Track) -> Result<Range<usize>, String> {
        let (Range { start, end }, limits) = (track.rows.clone(), self.step.limits());
        let size = if start < track.single_until { 1 } else { self.sizers[track.entry as usize].size() };
        let end = track.condemned.last().map_or(end, |culprit| culprit.row).min(end).min(start + size);
        let budget = MAX_BYTES.min(limits.memory / 32);
        if input.bytes() <= budget.min(limits.element_size) && !self.step.wiring.checks_json {
            return Ok(start..end);
        }
        let mut total = 0;
        for row in start..end {
            total += input.get(row).size();
            match self.refusal(input, row) {
                Some(reason) if row == start => return Err(reason),
                None if total <= budget || row == start => {}
                _ => return Ok(start..row),
            }
        }
        Ok(start..end)
    }

    fn refusal(&self, input: &Bundle, row: usize) -> Option<String> {
        let (element, limit) = (input.get(row), self.step.limits().element_size);
        if element.size() > limit {
            let (size, limit) = (show_size(element.size()), show_size(limit));
            return Some(format!(
                "the element has {size}, over the element size limit of {limit} (`limits.element_size`)"
            ));
        }
        let unchecked = element.value.filter(|_| self.step.wiring.checks_json && !input.is_json)?;
        Some(format!("the element is not JSON: {}", json::check(unchecked).err()?))
    }

    fn recover(&mut self, fault: Fault, attempt: Attempt, rows: Range<usize>, track: &mut Track) {
        self.step.metrics.restarts.add(1);
        self.step.metrics.timeouts.add(usize::from(fault.is_timeout && rows.len() == 1));
        let was_used = std::mem::take(&mut self.instance_is_used);
        let (alone, sizer) = (rows.len() == 1, &mut self.sizers[track.entry as usize]);
        match fault.culprit.or(alone.then_some(0)) {
            Some(_) if fault.may_be_inherited && was_used && !attempt.has_called => {}
            // What was printed cannot be told apart by row, so the culprit has to fault again on its own.
            Some(culprit) if culprit > 0 && attempt.printed_bytes() > 0 => {
                track.single_until = rows.start + culprit + 1
            }
            Some(culprit) => {
                // Faults come in runs, and each wastes the copying of the rows behind it.
                sizer.shrink_to(culprit + 1);
                track.condemn(rows.start + culprit, fault.reason, attempt, &self.step);
            }
            None => {
                track.single_until = rows.end;
                sizer.shrink_to(rows.len() / 2);
            }
        }
    }
}
