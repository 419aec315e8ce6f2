//! A case as a pipeline, and what came of it.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use dofn_engine::{Ending, Job, Plan, Plugins, Registry, Report, StateOptions};
use dofn_model::pipeline::{Pipeline, suggest};
use dofn_model::time::Clock;
use dofn_sandbox::{Conditions, Description, Kind, Limits};
use dofn_telemetry::{Level, LogLine, Logs, Metric, Settings};
use serde_json::{Map, Value, json};

use crate::case::{Case, Cue, Expected};
use crate::compare;
use crate::ends::{Capture, Script};
use crate::spans::Spans;

const STEP: &str = "Plugin";
/// No plugin can have a tag with a space in it, so this is free.
const ERRORS: &str = "failed elements";
/// The field of a combiner's results.
const RESULT: &str = "result";

/// Runs cases against one plugin.
pub struct Harness {
    plugins: Plugins,
    clock: Clock,
    file: PathBuf,
    description: Description,
}

/// What came of a case.
pub struct Verdict {
    /// All that the plugin did, in the shape of `expect`.
    pub result: Value,
    /// How that differs from what was expected, if it does.
    pub diff: Option<String>,
    /// What the plugin logged and printed, and its failures' stack traces.
    pub remarks: String,
}

impl Harness {
    /// Builds and loads a plugin. `say` is told of a build's progress.
    pub fn new(plugin: &Path, say: impl Fn(&str) + Send + Sync + 'static) -> Result<Self> {
        let clock = Clock::controlled();
        let plugins = Plugins::new(Conditions { clock: clock.clone(), profile: None }, say)?;
        let file = std::path::absolute(plugins.file(plugin)?)?;
        let description = plugins.load(&file, &Limits::default())?.description.clone();
        Ok(Self { plugins, clock, file, description })
    }

    fn is_combiner(&self) -> bool {
        self.description.needs(|kind| kind == Kind::Combiner)
    }

    fn is_grouped(&self) -> bool {
        self.description.needs(|kind| kind == Kind::Group)
    }

    /// The steps up to the plugin's, and the cues of the sources among them.
    fn steps(&self, case: &Case) -> (Vec<Value>, BTreeMap<String, Vec<Cue>>) {
        let (mut steps, mut scripts) = (Vec::new(), BTreeMap::new());
        let mut source = |cues: &Vec<Cue>, is_main: bool| {
            let name = format!("Input{}", scripts.len());
            let config = case.max_disorder.as_ref().filter(|_| is_main).map(|it| json!({"max_disorder": it}));
            steps.push(json!({"type": "Script", "name": name, "config": config}));
            scripts.insert(name.clone(), cues.clone());
            let Some(windowing) = case.windowing.as_ref().filter(|_| is_main) else { return json!(name) };
            let windows = format!("{name}Windows");
            steps.push(
                json!({"type": "WindowInto", "name": windows, "input": name, "config": {"windowing": windowing}}),
            );
            json!(windows)
        };
        let sides: Map<_, _> =
            case.side_inputs.iter().map(|(name, cues)| (name.clone(), source(cues, false))).collect();
        let mut input = match case.groups.is_empty() {
            true => source(&case.input, true),
            false => case.groups.iter().map(|(name, cues)| (name.clone(), source(cues, true))).collect(),
        };
        if self.is_grouped() {
            let kind = if input.is_object() { "CoGroupByKey" } else { "GroupByKey" };
            steps.push(json!({"type": kind, "name": "Groups", "input": input, "config": {"drop_late": true}}));
            input = json!("Groups");
        }

        let mut config = Value::Object(case.config.clone());
        config["plugin"] = json!(self.file);
        if self.is_combiner() {
            config = json!({"combine": {RESULT: {"fn": config}}});
        } else if !sides.is_empty() {
            config["side_inputs"] = sides.into();
        }
        if case.config.contains_key("allow") {
            config["concurrency"] = json!(1);
        }
        config["drop_late"] = json!(true);
        config["error_handling"] = json!({"output": ERRORS, "threshold": 1});
        let kind = if self.is_combiner() { "Combine" } else { "DoFn" };
        steps.push(json!({"type": kind, "name": STEP, "input": input, "config": config}));
        (steps, scripts)
    }

    /// An error means that the case is wrong, or does not suit the plugin.
    pub fn run(&self, case: &Case) -> Result<Verdict> {
        let known = &self.description.outputs;
        if let Some(tag) = case.expect.outputs.iter().flat_map(BTreeMap::keys).find(|tag| !known.contains(tag)) {
            bail!("the plugin has no output `{tag}`; {}", suggest(tag, known.iter().map(String::as_str)));
        }
        let (mut steps, scripts) = self.steps(case);
        let tags = self.description.outputs.iter().map(String::as_str).chain([ERRORS]);
        let outputs = [STEP.into()].into_iter().chain(tags.map(|tag| format!("{STEP}.{tag}")));
        let captures: Vec<(String, Capture)> = (outputs.enumerate())
            .map(|(position, output)| {
                let name = format!("Output{position}");
                steps.push(json!({"type": "Capture", "name": name, "input": output}));
                (name, Capture::default())
            })
            .collect();
        let (mut registry, clock, sinks) =
            (Registry::default(), self.clock.clone(), BTreeMap::from_iter(captures.clone()));
        registry.source("Script", move |setup| {
            Ok(Script { cues: scripts[&setup.step.name].clone(), clock: clock.clone() })
        });
        registry.sink("Capture", move |setup| Ok(sinks[&setup.step.name].clone()));
        let pipeline = Pipeline::from_json(json!({"pipeline": {"transforms": steps}}))?;
        let plan = Plan::new(&pipeline, &case.folder, &registry, &self.plugins)?;

        let lines = Arc::new(Mutex::new(Vec::new()));
        let kept = lines.clone();
        let write =
            Arc::new(move |new: &[LogLine]| kept.lock().unwrap_or_else(PoisonError::into_inner).extend_from_slice(new));
        let settings =
            Settings::resolve_with("test", &["otel.traces.sampler=parentbased_always_on".into()], &[], |_| None)?;
        let logs = Logs { threshold: Level::Debug, write };
        let job = Job::new(plan, NonZeroUsize::MIN, &StateOptions::default(), &settings, logs, |_| {})?;
        job.keep_all_spans();
        self.clock.set(case.clock);
        let report = job.run();

        let lines = std::mem::take(&mut *lines.lock().unwrap_or_else(PoisonError::into_inner));
        let result = self.result(&report, &captures, &lines)?;
        let expected = expected(&case.expect)?;
        let ordered = case.ordered.unwrap_or(!self.is_combiner() && !self.is_grouped());
        let found = compare::project("", &expected, &result, ordered);
        let events = report.trace.iter().flat_map(|span| &span.details).flat_map(|details| &details.events);
        let stacks = events.flat_map(|event| &event.attributes).filter(|it| it.key.as_str() == "exception.stacktrace");
        let mut remarks: Vec<_> =
            lines.iter().map(|line| LogLine { plugin: None, trace_id: None, ..line.clone() }.to_string()).collect();
        remarks.extend(stacks.map(|stack| format!("{}\n", stack.value.as_str().trim_end())));
        remarks.dedup();
        Ok(Verdict {
            diff: (found != expected).then(|| compare::diff(&expected, &found)),
            result,
            remarks: remarks.concat(),
        })
    }

    fn result(&self, report: &Report, captures: &[(String, Capture)], lines: &[LogLine]) -> Result<Value> {
        let spans = Spans::new(&report.trace, STEP);
        let mut outputs = Vec::new();
        for (_, capture) in captures {
            let elements = capture.elements()?.into_iter().map(|(span, mut envelope)| {
                if let Some(error) = envelope.get_mut("error") {
                    *error = json!({"message": error["message"]});
                } else if self.is_combiner() {
                    envelope["value"] = envelope["value"][RESULT].take();
                } else if let Some(name) = spans.name(span) {
                    envelope["span"] = name.into();
                }
                envelope
            });
            outputs.push(Value::from_iter(elements));
        }
        let (errors, main) = (outputs.pop(), outputs.remove(0));
        let logs =
            lines.iter().map(|line| json!({"level": line.channel.label().to_lowercase(), "message": line.message}));
        let history = report.steps.iter().find_map(|step| step.history()).context("the plugin has no step")?;
        let figures = &history.version(history.serving).metrics;
        let metrics = figures.reported();
        let metric = |metric: &Metric| match metric {
            Metric::Counter(total) => json!(total),
            Metric::Gauge(latest) => json!(latest),
            Metric::Histogram(all) => json!({"count": all.count, "sum": all.sum, "min": all.min, "max": all.max}),
        };
        Ok(json!({
            "fails": match &report.ending {
                Ending::Done => None,
                Ending::Failed(error) => Some(&error.0),
                Ending::Interrupted | Ending::ClosedPipe => bail!("the case was cut short"),
            },
            "output": main,
            "outputs": Value::from_iter(self.description.outputs.iter().cloned().zip(outputs)),
            "errors": errors,
            "spans": spans.trees(),
            "logs": Value::from_iter(logs),
            "metrics": Value::from_iter(metrics.iter().map(|(name, value)| (name, metric(value)))),
            "unsampled_calls": figures.unsampled_calls.get(),
        }))
    }
}

fn expected(expect: &Expected) -> Result<Value> {
    let mut expected = serde_json::to_value(expect)?;
    expected.as_object_mut().into_iter().for_each(|all| all.retain(|name, value| name == "fails" || !value.is_null()));
    Ok(expected)
}
