//! The data of each view, which the API serves and a report holds.

use std::sync::OnceLock;
use std::time::SystemTime;

use anyhow::Result;
use dofn_engine::figures::{EventTime, JobFigures, StepFigures};
use dofn_engine::{Handle, RecentFailure};
use dofn_telemetry::{Channel, LogLine, Trace};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::api::Versions;
use crate::{Audience, layout, redaction, traces};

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
        // What follows these words is about one element.
        let of_element = figures.error.as_ref().and_then(|error| error.split_once(" failed on "));
        if let Some((before, _)) = of_element.filter(|_| audience == Audience::Saved) {
            figures.error = Some(format!("{before} failed on an element"));
        }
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
            "failures": Vec::from_iter(info.iter().flat_map(|step| step.recent_failures()).map(|it| failure(it, figures, audience))),
            "logs": Vec::from_iter(info.iter().flat_map(|step| step.recent_logs()).filter(is_shown).map(log_line)),
            "slowest_traces": Vec::from_iter(self.handle.traces().slowest(&figures.name).into_iter().map(slow)),
        })
    }

    /// The latest first.
    pub(crate) fn traces(&self, audience: Audience) -> Vec<Value> {
        let mut all = self.handle.traces().all();
        all.sort_by_cached_key(|trace| std::cmp::Reverse(trace.spans.iter().map(|span| span.start).min()));
        let show = |mut trace: Trace| match audience {
            Audience::Live => traces::summary(&trace, &self.service),
            Audience::Saved => {
                trace.spans = Vec::from_iter(trace.spans.iter().map(redaction::span)).into();
                traces::whole(&trace, &self.service)
            }
        };
        all.into_iter().map(show).collect()
    }

    pub(crate) fn trace(&self, id: u128) -> Option<Value> {
        Some(traces::whole(&self.handle.traces().find(id)?, &self.service))
    }
}

fn log_line((time, LogLine { plugin, channel, trace_id, message, .. }): (SystemTime, LogLine)) -> Value {
    let (time, trace_id) = (EventTime::from(time), trace_id.map(traces::show_id));
    json!({"time": time, "level": channel.label(), "plugin": plugin, "trace_id": trace_id, "message": message.trim_end()})
}

fn failure(mut failure: RecentFailure, step: &StepFigures, audience: Audience) -> Value {
    if audience == Audience::Saved {
        let element = Vec::from_iter(failure.key.take().into_iter().chain(failure.value.take())).join(" ");
        // A step with state can quote any earlier element.
        let is_unknown = failure.is_cut || step.key_parallelism.is_some();
        failure.message =
            if is_unknown { redaction::GAP.into() } else { redaction::message(&element, &failure.message) };
    }
    let RecentFailure { time, message, trace_id, plugin, origin, key, value, is_cut } = failure;
    json!({
        "time": EventTime::from(time), "message": message, "trace_id": traces::show_id(trace_id), "plugin": plugin,
        "origin": origin, "key": key, "value": value, "is_cut": is_cut,
    })
}
