//! The data of each view, which the API serves and a report holds.

use std::sync::OnceLock;
use std::time::SystemTime;

use anyhow::Result;
use dofn_engine::figures::{EventTime, JobFigures, StepFigures};
use dofn_engine::{Handle, RecentFailure};
use dofn_telemetry::{Channel, LogLine};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::api::Versions;
use crate::{Audience, layout, traces};

/// What there is to see of one job.
pub struct Views {
    name: String,
    service: String,
    pub(crate) handle: Handle,
    graph: OnceLock<Value>,
}

#[derive(Serialize)]
pub(crate) struct Job<'a> {
    name: &'a str,
    #[serde(flatten)]
    pub figures: JobFigures,
}

impl Views {
    /// From now on the job keeps some of its traces. `service` is its `service.name`.
    pub fn new(name: &str, service: Option<&str>, handle: Handle) -> Self {
        handle.traces();
        Self { name: name.into(), service: service.unwrap_or(name).into(), handle, graph: OnceLock::new() }
    }

    pub(crate) fn job(&self, audience: Audience) -> Job<'_> {
        let mut figures = self.handle.figures();
        let may_quote_an_element = figures.steps.iter().any(|step| step.failures > 0);
        figures.error.take_if(|_| audience == Audience::Saved && may_quote_an_element);
        Job { name: &self.name, figures }
    }

    pub(crate) fn graph(&self) -> Result<&Value> {
        if let Some(known) = self.graph.get() {
            return Ok(known);
        }
        let graph = json!(layout::lay_out(&self.handle.figures())?);
        Ok(self.graph.get_or_init(|| graph))
    }

    /// What is known of a step or a composite beside its figures.
    pub(crate) fn step(&self, figures: &StepFigures, audience: Audience) -> Value {
        let chart = |name: &String| (name.clone(), json!(self.handle.throughput(name)));
        let info = self.handle.steps().find(|step| *step.name == figures.name);
        let mut versions = info.and_then(|step| step.history()).map(Versions::from);
        // That of a rollback or a refusal has what the plugin said of an element.
        let events = versions.iter_mut().flat_map(|it| &mut it.history).filter(|_| audience == Audience::Saved);
        events.for_each(|event| event.detail.clear());
        // A panic prints its message, and so perhaps its element.
        let is_shown = |(_, line): &(_, LogLine)| audience == Audience::Live || matches!(line.channel, Channel::Log(_));
        let slow =
            |(id, time): (u128, std::time::Duration)| json!({"id": traces::show_id(id), "seconds": time.as_secs_f64()});
        json!({
            "throughput": Map::from_iter(figures.inputs.iter().chain(&figures.outputs).map(chart)),
            "versions": versions,
            "failures": Vec::from_iter(info.iter().flat_map(|step| step.recent_failures()).map(|it| failure(it, audience))),
            "logs": Vec::from_iter(info.iter().flat_map(|step| step.recent_logs()).filter(is_shown).map(log_line)),
            "slowest_traces": Vec::from_iter(self.handle.traces().slowest(&figures.name).into_iter().map(slow)),
        })
    }

    /// The latest first.
    pub(crate) fn traces(&self, audience: Audience) -> Vec<Value> {
        let mut all = self.handle.traces().all();
        all.sort_by_cached_key(|trace| std::cmp::Reverse(trace.spans.iter().map(|span| span.start).min()));
        let show = |trace| match audience {
            Audience::Live => traces::summary(trace, &self.service),
            Audience::Saved => traces::whole(trace, &self.service, audience),
        };
        all.iter().map(show).collect()
    }

    pub(crate) fn trace(&self, id: u128) -> Option<Value> {
        Some(traces::whole(&self.handle.traces().find(id)?, &self.service, Audience::Live))
    }
}

fn log_line((time, LogLine { plugin, channel, trace_id, message, .. }): (SystemTime, LogLine)) -> Value {
    let (time, trace_id) = (EventTime::from(time), trace_id.map(traces::show_id));
    json!({"time": time, "level": channel.label(), "plugin": plugin, "trace_id": trace_id, "message": message.trim_end()})
}

fn failure(mut failure: RecentFailure, audience: Audience) -> Value {
    if audience == Audience::Saved {
        let element = Vec::from_iter(failure.key.take().into_iter().chain(failure.value.take())).join(" ");
        failure.message = if failure.is_cut { "…".into() } else { without_words_of(&element, &failure.message) };
    }
    let RecentFailure { time, message, trace_id, plugin, origin, key, value, is_cut } = failure;
    json!({
        "time": EventTime::from(time), "message": message, "trace_id": traces::show_id(trace_id), "plugin": plugin,
        "origin": origin, "key": key, "value": value, "is_cut": is_cut,
    })
}

/// Also without what it has in double quotes, where an element may be escaped past recognition.
fn without_words_of(element: &str, message: &str) -> String {
    let (element, mut masked) = (element.to_lowercase(), String::new());
    let words = Vec::from_iter(element.split(|it: char| !it.is_alphanumeric()));
    let is_its = |word: &str| words.contains(&word) || (word.len() > 3 && element.contains(word));
    let message = match (message.split_once('"'), message.rsplit_once('"')) {
        (Some((before, _)), Some((_, after))) => format!("{before}\"…\"{after}"),
        _ => message.into(),
    };
    for piece in message.split_inclusive(|it: char| !it.is_alphanumeric()) {
        let word = piece.trim_end_matches(|it: char| !it.is_alphanumeric());
        masked += if !word.is_empty() && is_its(&word.to_lowercase()) { "…" } else { word };
        masked += &piece[word.len()..];
    }
    masked
}
