//! A step's latest failures and log lines.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use dofn_model::Bundle;
use dofn_telemetry::{Identity, LogLine, LogQueue, Logs, Rejection};

use super::lock;
use crate::{Plan, StepInfo};

const MAX_FAILURES: usize = 20;
const MAX_LINES: usize = 100;
/// Of a message, a key or a value.
const MAX_BYTES: usize = 2_000;

#[derive(Default)]
pub(crate) struct Recent {
    failures: VecDeque<RecentFailure>,
    lines: VecDeque<(SystemTime, LogLine)>,
}

/// An element that a step failed. Its texts are untrusted.
#[derive(Clone, Debug)]
#[expect(missing_docs)]
pub struct RecentFailure {
    pub time: SystemTime,
    pub message: String,
    pub trace_id: u128,
    pub plugin: Option<Arc<Identity>>,
    /// Its file and line, or its partition and offset.
    pub origin: Option<String>,
    pub key: Option<String>,
    pub value: Option<String>,
    /// Whether the key or the value was longer.
    pub is_cut: bool,
}

fn cut(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_BYTES)]).into_owned()
}

fn add<T>(list: &mut VecDeque<T>, most: usize, more: impl DoubleEndedIterator<Item = T>) {
    list.extend(Vec::from_iter(more.rev().take(most)).into_iter().rev());
    list.drain(..list.len().saturating_sub(most));
}

impl StepInfo {
    pub(crate) fn note_failures(&self, input: &Bundle, rejections: &[Rejection]) {
        let failure = |Rejection { row, reason, trace_id, plugin, .. }: &Rejection| {
            let (key, value) = (input.keys.get(*row), input.values.get(*row));
            RecentFailure {
                time: SystemTime::now(),
                message: cut(reason.message.as_bytes()),
                trace_id: *trace_id,
                plugin: plugin.clone(),
                origin: input.origin(*row).map(|origin| origin.to_string()),
                key: key.map(cut),
                value: value.map(cut),
                is_cut: key.into_iter().chain(value).any(|bytes| bytes.len() > MAX_BYTES),
            }
        };
        if !rejections.is_empty() {
            add(&mut lock(&self.probe.recent).failures, MAX_FAILURES, rejections.iter().map(failure));
        }
    }

    /// The latest last.
    pub fn recent_failures(&self) -> Vec<RecentFailure> {
        lock(&self.probe.recent).failures.clone().into()
    }

    /// The latest last.
    pub fn recent_logs(&self) -> Vec<(SystemTime, LogLine)> {
        lock(&self.probe.recent).lines.clone().into()
    }
}

/// Has the lines go to their steps and to `export` too, but for those of `LogForTesting`, which are elements.
pub(crate) fn tap(Logs { threshold, write }: Logs, plan: &Plan, export: Option<LogQueue>) -> Logs {
    let steps = plan.steps().filter(|step| step.kind != "LogForTesting");
    let steps: HashMap<Arc<str>, Arc<StepInfo>> = steps.map(|step| (step.name.clone(), step.clone())).collect();
    let write = move |lines: &[LogLine]| {
        write(lines);
        let now = SystemTime::now();
        for run in lines.chunk_by(|a, b| a.step == b.step) {
            let Some(step) = steps.get(&run[0].step) else { continue };
            let short = |line: &LogLine| (now, LogLine { message: cut(line.message.as_bytes()), ..line.clone() });
            add(&mut lock(&step.probe.recent).lines, MAX_LINES, run.iter().map(short));
            export.iter().for_each(|queue| run.iter().for_each(|line| queue.push(now, line.clone())));
        }
    };
    Logs { threshold, write: Arc::new(write) }
}
