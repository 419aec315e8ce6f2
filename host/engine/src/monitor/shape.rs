//! A job's stages and collections.

use dofn_model::pipeline::SIDE_INPUT;
use dofn_telemetry::Flow;
use serde::Serialize;

use crate::Plan;
use crate::keyed::LATE;
use crate::plan::{PlannedStep, Reader};
use crate::registry::Role;
use crate::stages;

/// Steps are named by their positions in the plan.
pub(super) struct Shape {
    /// The steps of each, its root first. One that starts another stage is also the end of those that feed it.
    pub stages: Vec<Vec<usize>>,
    /// For each step, the stages that it is in.
    pub stages_of: Vec<Vec<usize>>,
    pub collections: Vec<Collection>,
    /// For each step, the collections that it reads.
    pub inputs: Vec<Vec<usize>>,
}

/// One output of a step.
pub(super) struct Collection {
    pub name: String,
    pub kind: CollectionKind,
    pub step: usize,
    /// Its number among the step's outputs, unless it is the error output.
    output: Option<usize>,
    pub readers: Vec<usize>,
}

/// Which of its step's outputs a collection is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs)]
pub enum CollectionKind {
    Main,
    Tagged,
    Errors,
    SideInput,
    /// What a sink has written.
    Written,
}

impl Collection {
    pub(super) fn flow<'a>(&self, plan: &'a Plan) -> &'a Flow {
        let metrics = &plan.steps[self.step].info.metrics;
        self.output.map_or(&metrics.dead_letters, |output| &metrics.outputs[output])
    }
}

impl Shape {
    pub(super) fn new(plan: &Plan) -> Self {
        let stages = Vec::from_iter(stages::fuse(plan).into_iter().map(|it| [vec![it.root], it.steps].concat()));
        let collections = Vec::from_iter(plan.steps.iter().flat_map(|step| outputs(plan, step)));
        let stages_of = invert(plan.steps.len(), stages.iter());
        Self {
            stages_of,
            inputs: invert(plan.steps.len(), collections.iter().map(|it| &it.readers)),
            stages,
            collections,
        }
    }

    /// The roots of the stages that run a step's own work.
    pub(super) fn roots_of(&self, plan: &Plan, step: usize) -> Vec<usize> {
        let roots = self.stages_of[step].iter().map(|&stage| self.stages[stage][0]);
        roots.filter(|&root| root == step || !plan.steps[step].role.starts_stage()).collect()
    }
}

/// For each step, the lists that it is in.
fn invert<'a>(steps: usize, lists: impl Iterator<Item = &'a Vec<usize>>) -> Vec<Vec<usize>> {
    let mut inverted = vec![Vec::new(); steps];
    lists.enumerate().for_each(|(number, list)| list.iter().for_each(|&step| inverted[step].push(number)));
    inverted
}

fn outputs(plan: &Plan, PlannedStep { position, info, role, readers, .. }: &PlannedStep) -> Vec<Collection> {
    let make = |tag: Option<&String>, kind, output, readers: &[Reader]| {
        let name = tag.map_or(info.name.to_string(), |tag| format!("{}.{tag}", info.name));
        let mut readers = Vec::from_iter(readers.iter().map(|reader| reader.step));
        readers.dedup();
        Collection { name, kind, step: *position, output, readers }
    };
    let mut main = make(None, CollectionKind::Main, Some(0), &readers.outputs[0]);
    if matches!(role, Role::Sink(_)) {
        main.kind = CollectionKind::Written;
    } else if info.kind == SIDE_INPUT {
        (main.kind, main.readers) =
            (CollectionKind::SideInput, Vec::from_iter(plan.consumer_of(info).map(|it| it.position)));
    }
    let can_be_late = plan.steps[*position].output.has_moving_watermark;
    let tags = (1..).zip(&info.tags).filter(|(_, (tag, is_read))| *is_read || tag != LATE || can_be_late);
    let tags = tags.map(|(at, (tag, _))| make(Some(tag), CollectionKind::Tagged, Some(at), &readers.outputs[at]));
    let errors =
        info.error_handling.iter().map(|it| make(Some(&it.output), CollectionKind::Errors, None, &readers.errors));
    [main].into_iter().chain(tags).chain(errors).collect()
}
