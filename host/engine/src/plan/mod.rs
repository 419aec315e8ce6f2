//! Checks a pipeline as a whole, and makes its steps. Nothing is read or written yet.

mod collection;
mod gates;
mod resources;
mod source;
mod wiring;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use dofn_model::pipeline::{Error, Input, Pipeline, Step};
use dofn_model::time::Clock;
use dofn_sandbox::Kind;
use dofn_telemetry::StepMetrics;

pub(crate) use self::collection::Collection;
pub(crate) use self::gates::Gates;
pub(crate) use self::source::{Config as SourceConfig, PlannedSource};
pub(crate) use self::wiring::{Reader, Readers};
use crate::keyed::LATE;
use crate::registry::Role;
use crate::{Foresight, Plugins, Registry, Replay, Setup, Source, StepInfo};

/// A pipeline that is ready to run.
pub struct Plan {
    /// Each after those that it reads.
    pub(crate) steps: Vec<PlannedStep>,
    /// The full names of its chains and composites.
    pub(crate) composites: Vec<String>,
    pub(crate) gates: Gates,
    pub(crate) plugins: Plugins,
}

#[derive(Clone)]
pub(crate) struct PlannedStep {
    pub position: usize,
    pub info: Arc<StepInfo>,
    pub role: Role,
    pub readers: Readers,
    pub output: Collection,
}

impl Plan {
    /// Paths in the pipeline are relative to `folder`. Plugins that are source folders are built.
    pub fn new(pipeline: &Pipeline, folder: &Path, registry: &Registry, plugins: &Plugins) -> Result<Self, Error> {
        let steps = &pipeline.steps;
        // A misspelt type is reported before any plugin is built.
        let factories = steps.iter().map(|step| registry.factory(step)).collect::<Result<Vec<_>, _>>()?;
        let (mut planned, gates, common) = (Vec::<PlannedStep>::new(), Gates::default(), &Default::default());
        for (position, (step, make)) in steps.iter().zip(factories).enumerate() {
            let input = Collection::of_inputs(step, &planned);
            let setup = Setup {
                step,
                config: &step.config,
                input: &input,
                earlier: &planned,
                gates: &gates,
                folder,
                plugins,
                common,
            };
            let role = make(&setup).map_err(|error| in_step(step, error))?;
            check_inputs(step, &role)?;
            let output = match (&role, role.transform()) {
                (Role::Source(source), _) => source.output(position, &step.name),
                (_, Some(transform)) => transform.output(input),
                (_, None) => input,
            };
            let info = Arc::new(describe(pipeline, &planned, &role)?);
            planned.push(PlannedStep { position, readers: Readers::new(info.tags.len()), info, role, output });
        }
        wiring::connect(steps, &mut planned)?;
        resources::check(steps, &planned)?;
        Ok(Self { steps: planned, composites: pipeline.composites.clone(), gates, plugins: plugins.clone() })
    }

    pub(crate) fn clock(&self) -> Clock {
        self.plugins.conditions.clock.clone()
    }

    /// The steps, each after those that it reads.
    pub fn steps(&self) -> impl Iterator<Item = &Arc<StepInfo>> {
        self.steps.iter().map(|step| &step.info)
    }

    /// Whether all of the job's input is there when it starts.
    pub fn is_bounded(&self) -> bool {
        self.steps.iter().all(|step| !step.output.is_endless)
    }

    /// Whether a sink writes to the process's standard output.
    pub fn writes_standard_output(&self) -> bool {
        self.steps.iter().any(|step| matches!(&step.role, Role::Sink(sink) if sink.is_standard_output()))
    }

    /// The sources, each with its step.
    pub(crate) fn sources(&self) -> impl Iterator<Item = (&PlannedStep, &dyn Source)> + Clone {
        self.steps.iter().filter_map(|step| match &step.role {
            Role::Source(planned) => Some((step, &*planned.source)),
            _ => None,
        })
    }

    pub(crate) fn acknowledges(&self) -> bool {
        self.sources().any(|(_, source)| source.replay() == Replay::Acknowledged)
    }

    /// The first step that keeps state from a source's elements.
    pub(crate) fn keeper_of(&self, source: usize) -> Option<&StepInfo> {
        let keeps = |step: &&PlannedStep| step.role.keyed().is_some() && step.output.sources.contains(&source);
        self.steps.iter().find(keeps).map(|step| &*step.info)
    }

    pub(crate) fn has_keyed_steps(&self) -> bool {
        self.steps.iter().any(|step| step.role.keyed().is_some())
    }

    pub(crate) fn needs_ids(&self) -> bool {
        self.steps()
            .flat_map(|step| &step.plugin)
            .any(|plugin| plugin.description.needs(|kind| kind == Kind::ElementId))
    }

    /// The other sources that one is read in step with, or else all that it gave would wait in state for them.
    ///
    /// Only a file that waits for no side input is sure to move on.
    pub(crate) fn sources_in_step_with(&self, source: usize) -> Vec<&StepInfo> {
        let can_align = |source: usize| {
            let output = &self.steps[source].output;
            output.has_moving_watermark && !output.is_endless && !self.gates.has(source)
        };
        let keyed = self.steps.iter().filter(|step| step.role.keyed().is_some()).map(|step| &step.output.depends_on);
        let met: BTreeSet<usize> = keyed.filter(|sources| sources.contains(&source)).flatten().copied().collect();
        let peers = met.into_iter().filter(|&peer| peer != source && can_align(peer) && can_align(source));
        peers.map(|peer| &*self.steps[peer].info).collect()
    }

    /// The steps that read a step's main output.
    pub(crate) fn readers_of<'a>(&'a self, step: &'a PlannedStep) -> impl Iterator<Item = &'a PlannedStep> + Clone {
        step.readers.outputs[0].iter().map(|reader| &self.steps[reader.step])
    }

    /// The step whose side input this one holds.
    pub(crate) fn consumer_of(&self, view: &StepInfo) -> Option<&PlannedStep> {
        self.steps.iter().find(|step| step.info.side_inputs.iter().any(|(_, side)| side.name == view.name))
    }

    pub(crate) fn foresight(&self, source: usize) -> Foresight {
        let (mut pending, mut fields) = (Vec::from_iter(self.readers_of(&self.steps[source])), Vec::new());
        while let Some(reader) = pending.pop() {
            match reader.role.keyed() {
                Some(keyed) => fields.extend(keyed.picker().iter().flat_map(|picker| picker.names().map(String::from))),
                None if reader.info.kind == "WindowInto" => {
                    pending.extend(self.readers_of(reader).filter(|it| it.role.keyed().is_some()))
                }
                None => {}
            }
        }
        Foresight { parses_json: self.readers_parse_json(source), needs_ids: self.needs_ids(), fields }
    }

    /// Whether a source of JSON leaves it to this step to fail what is not.
    pub(crate) fn checks_json(&self, step: usize) -> bool {
        let mut inputs = self.steps.iter().filter(|input| self.readers_of(input).any(|it| it.position == step));
        inputs.any(|input| match &input.role {
            Role::Source(source) => source.source.reads_json() && self.readers_parse_json(input.position),
            Role::Shuffle => self.checks_json(input.position),
            _ => false,
        })
    }

    /// Whether everything that a step emits goes to plugins that fail what is not JSON.
    fn readers_parse_json(&self, step: usize) -> bool {
        let readers = &self.steps[step].readers.outputs[0];
        let parses = |reader: &Reader| match &self.steps[reader.step] {
            PlannedStep { role: Role::Shuffle, .. } => self.readers_parse_json(reader.step),
            PlannedStep { role: Role::Keyed(_), .. } => false,
            PlannedStep { info, .. } => info.plugin.as_ref().is_some_and(|plugin| plugin.description.reads_json()),
        };
        !readers.is_empty() && readers.iter().all(parses)
    }
}

fn in_step(step: &Step, error: Error) -> Error {
    Error::new(error.line, format!("step `{}`: {}", step.name, error.message)).or_line(step.line)
}

fn describe(pipeline: &Pipeline, earlier: &[PlannedStep], role: &Role) -> Result<StepInfo, Error> {
    let (position, step) = (earlier.len(), &pipeline.steps[earlier.len()]);
    let side_input = |side: &Input| (side.label.clone().unwrap_or_default(), earlier[side.step].info.clone());
    let plugin = role.transform().and_then(|transform| transform.plugin().cloned());
    let mut tags: Vec<String> = plugin.iter().flat_map(|plugin| plugin.description.outputs.clone()).collect();
    if role.keyed().is_some_and(|keyed| keyed.lateness().is_some()) {
        if tags.iter().any(|tag| tag == LATE) {
            let problem = format!("its plugin has an output `{LATE}`, which is the name of the one for late data");
            return Err(in_step(step, Error::new(step.line, problem)));
        }
        tags.push(LATE.into());
    }
    let inputs = || pipeline.steps.iter().flat_map(|reader| &reader.inputs);
    let is_read = |tag: &String| inputs().any(|input| input.step == position && input.tag.as_ref() == Some(tag));
    Ok(StepInfo {
        name: step.name.as_str().into(),
        kind: step.kind.clone(),
        plugin,
        metrics: Arc::new(StepMetrics::new(tags.len())),
        tags: tags.iter().map(|tag| (tag.clone(), is_read(tag))).collect(),
        side_inputs: step.side_inputs.iter().map(side_input).collect(),
        error_handling: step.error_handling.clone(),
        first_failure: Default::default(),
        earlier: Default::default(),
        watermarks: Default::default(),
        outside: Default::default(),
        probe: Default::default(),
        clock: Default::default(),
    })
}

fn check_inputs(step: &Step, role: &Role) -> Result<(), Error> {
    let takes_side_inputs = step.kind == "DoFn";
    let problem = match (role, step.inputs.is_empty()) {
        _ if !step.side_inputs.is_empty() && !takes_side_inputs => "only a `DoFn` takes `side_inputs`",
        (Role::Source(_), false) => "a source takes no `input`",
        (Role::Source(_), true) | (_, false) => return Ok(()),
        (_, true) => "it has no `input`; name the step that it reads, or put both in a `chain`",
    };
    Err(in_step(step, Error::new(step.line, problem)))
}
