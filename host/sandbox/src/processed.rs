//! What leaves the sandbox: the outputs, spans, logs and failures of an attempt that stands.

use std::collections::BTreeMap;
use std::time::Duration;

use dofn_model::Bundle;
use dofn_telemetry::{Recorder, Rejection};

use crate::attempt::Attempt;
use crate::outputs::Emitted;
use crate::track::{Condemned, Track};
use crate::{Entry, PluginStep, fault};

/// The results for some rows of the input.
#[derive(Default)]
pub struct Processed {
    /// The step's main output, then each tagged one. Empty if nothing was emitted.
    pub outputs: Vec<Bundle>,
    /// The rows that failed, in order.
    pub rejections: Vec<Rejection>,
    /// The time in this call that went to the worker's other tasks.
    pub yielded: Duration,
    /// The row of the input that each output came from, if the track lists them.
    pub(crate) parents: Vec<Vec<usize>>,
    pub(crate) was_on_trial: bool,
    /// Whether the rows may have made calls, and so must not run again.
    pub(crate) has_called: bool,
}

impl Processed {
    /// Adds the results for other rows of the same input.
    pub fn append(&mut self, other: Self) {
        self.rejections.extend(other.rejections);
        if self.outputs.iter().all(Bundle::is_empty) {
            (self.outputs, self.parents) = (other.outputs, other.parents);
        } else {
            self.outputs.iter_mut().zip(&other.outputs).for_each(|(all, more)| all.append(more));
            self.parents.iter_mut().zip(other.parents).for_each(|(all, more)| all.extend(more));
        }
    }
}

impl PluginStep {
    /// Takes the blame for what the runner then reports.
    fn fail(&self, rejections: Vec<Rejection>, has_called: bool, was_on_trial: bool) -> Processed {
        self.metrics.failures.add(rejections.len());
        let own = |rejection| Rejection { plugin: Some(self.plugin.identity.clone()), ..rejection };
        // With no grants, every call was refused.
        let has_called = has_called && self.settings.grants.allows_calls();
        Processed {
            rejections: rejections.into_iter().map(own).collect(),
            has_called,
            was_on_trial,
            ..Processed::default()
        }
    }

    /// Puts something that the version has for each of its outputs in the order of the step's.
    fn arrange<T: Default>(&self, mut own: Vec<T>) -> Vec<T> {
        let tagged = self.wiring.tags.iter().map(|tag| tag.map(|tag| tag + 1));
        let take =
            |output: Option<usize>| output.and_then(|it| own.get_mut(it)).map(std::mem::take).unwrap_or_default();
        std::iter::once(Some(0)).chain(tagged).map(take).collect()
    }
}

impl Condemned {
    pub(crate) fn reject(self, entry: Entry, input: &Bundle, recorder: &mut Recorder) -> Processed {
        let Self { row, reason, mut attempt, by: step, was_on_trial } = self;
        let (offset, has_called) = (attempt.offset, attempt.has_called);
        let mut own_span = None;
        if let Some(spans) = attempt.spans.take() {
            spans.finish(&step.metrics, |of, is_root, span| match (of + offset == row, is_root) {
                (true, true) => own_span = Some(span),
                (true, false) => recorder.record(span),
                (false, _) => {}
            });
        }
        attempt.call_spans.drain(..).for_each(|span| recorder.record(span));
        let rejection = recorder.reject(step.span(entry), input, row, own_span, reason);
        attempt.keep_only(row - offset);
        attempt.publish(&step, |_| Some(rejection.trace_id));
        step.metrics.elements.add(1);
        step.fail(vec![rejection], has_called, was_on_trial)
    }
}

impl Attempt {
    /// `part` is the bundle that the guest was given.
    pub(crate) fn commit(
        mut self,
        mut emitted: Vec<Emitted>,
        step: &PluginStep,
        track: &Track,
        part: &Bundle,
        recorder: &mut Recorder,
    ) -> Processed {
        let Self { offset, rows: done, has_called, .. } = self;
        let failures = emitted.iter_mut().flat_map(|emitted| std::mem::take(&mut emitted.failures));
        let mut failed: BTreeMap<_, _> = failures.map(|(row, message)| (row, (fault::reason(message), None))).collect();

        let mut outputs = vec![part.sibling(); 1 + step.plugin.description.outputs.len()];
        let mut parents = vec![Vec::new(); outputs.len()];
        for emitted in emitted {
            if track.lists_parents {
                emitted.list_parents(&failed, done - 1, &mut parents);
            }
            emitted.assemble(part, &failed, |row, span| self.spans.as_ref()?.context(row, span), &mut outputs);
        }
        if let Some(spans) = self.spans.take() {
            spans.finish(&step.metrics, |row, is_root, span| match failed.get_mut(&row) {
                Some((_, own_span)) if is_root => *own_span = Some(span),
                _ if row < done => recorder.record(span),
                _ => {}
            });
        }
        self.call_spans.drain(..).for_each(|span| recorder.record(span));
        let mut rejections: Vec<Rejection> = (failed.into_iter())
            .map(|(row, (reason, own_span))| recorder.reject(step.span(track.entry), part, row, own_span, reason))
            .collect();
        self.publish(step, |row| {
            let found = rejections.binary_search_by_key(&row, |rejection| rejection.row);
            found.ok().map(|found| rejections[found].trace_id)
        });
        rejections.iter_mut().for_each(|rejection| rejection.row += offset);
        parents.iter_mut().flatten().for_each(|parent| *parent += offset);
        let mut outputs = step.arrange(outputs);
        outputs.iter_mut().filter(|output| output.is_empty()).for_each(|output| *output = part.sibling());
        Processed { outputs, parents: step.arrange(parents), ..step.fail(rejections, has_called, track.is_on_trial) }
    }
}
