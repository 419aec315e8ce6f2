//! Makes the inlets of all stages, and the lanes between them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use dofn_model::time::START_OF_TIME;
use tokio::sync::mpsc;

use super::Shared;
use super::feed::Entrance;
use super::inlet::{Inlet, Intake};
use super::lanes::Merge;
use super::pace::Pace;
use super::relay::Relay;
use super::source_clock::{SourceClock, Turns};
use crate::monitor::{Activity, Runner};
use crate::plan::PlannedSource;
use crate::registry::Role;
use crate::stages::{self, Stage};

/// The units that may wait in a lane for each worker that fills it.
const UNITS_PER_WORKER: usize = 4;

/// A step of a stage other than its root.
pub(super) struct Member {
    pub step: usize,
    /// Which of a unit's places lead out of the stage through this step.
    pub places: Range<usize>,
    /// That of the stage that it starts, if any.
    pub pace: Option<Arc<Pace>>,
}

/// What a worker needs to run one stage.
pub(super) struct Assignment {
    pub root: usize,
    /// Its partition of a keyed stage, and how many there are.
    pub partition: Option<(usize, usize)>,
    pub inlet: Arc<Inlet>,
    pub members: Arc<[Member]>,
    pub activity: Arc<Activity>,
}

#[derive(Default)]
pub(super) struct Graph {
    pub entrances: Vec<Arc<Entrance>>,
    /// For each worker.
    pub assignments: Vec<Vec<Assignment>>,
    /// By the sink's position in the plan.
    pub sinks: BTreeMap<usize, Merge>,
    pub inlets: usize,
    /// The inlets that are partitions of keyed stages.
    pub partitions: usize,
}

pub(super) fn build(shared: &Shared) -> Graph {
    let Shared { plan, workers, .. } = shared;
    let stages = stages::fuse(plan);
    let is_keyed = |step: usize| matches!(plan.steps[step].role, Role::Keyed(_));
    let pace = |root: usize| {
        Arc::new(match &plan.steps[root].role {
            role @ Role::Keyed(_) => Pace::partitioned(role.concurrency().unwrap_or(0)),
            Role::Relayed(_) => Pace::partitioned(0),
            _ => Pace::shared(*workers),
        })
    };
    let paces: BTreeMap<usize, Arc<Pace>> = stages.iter().map(|stage| (stage.root, pace(stage.root))).collect();
    let mut merges: Vec<Vec<Merge>> =
        plan.steps.iter().map(|step| (0..step.role.inlets(*workers)).map(|_| Merge::default()).collect()).collect();
    let mut graph = Graph { assignments: (0..*workers).map(|_| Vec::new()).collect(), ..Graph::default() };

    // Each stage comes after those that feed it, so its merges have all their lanes by then.
    for stage in &stages {
        let (root, keyed, probe) = (stage.root, is_keyed(stage.root), &plan.steps[stage.root].info.probe);
        let intakes: Vec<Intake> = match &plan.steps[root].role {
            Role::Source(source) => vec![open_source(shared, root, source, &paces, &mut graph.entrances)],
            Role::Relayed(step) => {
                let relay = |(merge, pool)| {
                    let activity = probe.add_activity(Runner::Relay);
                    Intake::Relay(Relay::new(step.clone(), pool, merge, paces[&root].clone(), activity).into())
                };
                merges[root].drain(..).zip(step.pool(&shared.start_of(root))).map(relay).collect()
            }
            _ => merges[root].drain(..).map(if keyed { Intake::Partition } else { Intake::Shuffle }).collect(),
        };
        let (members, count) = (members(stage, &merges, &paces), intakes.len());
        for (index, intake) in intakes.into_iter().enumerate() {
            let units = UNITS_PER_WORKER * if keyed { 1 } else { *workers };
            let mut lanes = Vec::new();
            for &step in &stage.steps {
                let (is_ordered, probe) = (stage.ordered.contains(&step), &plan.steps[step].info.probe);
                lanes.extend(merges[step].iter_mut().map(|merge| merge.lane(units, is_ordered, probe)));
            }
            let watermark = Arc::new(AtomicI64::new(START_OF_TIME));
            let fused = stage.steps.iter().filter(|&&step| !plan.steps[step].role.starts_stage());
            fused.chain([&root]).for_each(|&step| plan.steps[step].info.follow_watermark(watermark.clone()));
            let switch = |&step: &usize| Some((step, shared.deployments[step].as_ref()?.switch.clone()));
            let switches = [&root].into_iter().chain(&stage.steps).filter_map(switch).collect();
            let inlet = Arc::new(Inlet::new(graph.inlets, intake, lanes, switches, paces[&root].clone(), watermark));
            graph.inlets += 1;
            graph.partitions += usize::from(keyed);
            for assignments in &mut graph.assignments[if keyed { index..index + 1 } else { 0..*workers }] {
                let (partition, inlet, members) = (keyed.then_some((index, count)), inlet.clone(), members.clone());
                assignments.push(Assignment {
                    root,
                    partition,
                    inlet,
                    members,
                    activity: probe.add_activity(Runner::Worker),
                });
            }
        }
    }
    graph.sinks = merges.into_iter().enumerate().filter_map(|(step, mut left)| Some((step, left.pop()?))).collect();
    graph
}

fn members(stage: &Stage, merges: &[Vec<Merge>], paces: &BTreeMap<usize, Arc<Pace>>) -> Arc<[Member]> {
    let mut places = 0..0;
    let member = |&step: &usize| {
        places = places.end..places.end + merges[step].len();
        Member { step, places: places.clone(), pace: paces.get(&step).cloned() }
    };
    stage.steps.iter().map(member).collect()
}

fn open_source(
    Shared { plan, workers, storage, .. }: &Shared,
    step: usize,
    source: &PlannedSource,
    paces: &BTreeMap<usize, Arc<Pace>>,
    entrances: &mut Vec<Arc<Entrance>>,
) -> Intake {
    let (sent, watermarks) = storage.positions(&plan.steps[step].info.name, &*source.source);
    let is_slowed_by =
        |other: usize| plan.steps[other].role.sets_pace() && plan.steps[other].output.sources.contains(&step);
    let paces = paces.iter().filter(|(other, _)| **other == step || is_slowed_by(**other));
    let (sender, queue) = mpsc::channel(2 * workers);
    plan.steps[step].info.probe.watch_queue(&sender);
    let paces = paces.map(|(_, pace)| pace.clone()).collect();
    entrances.push(Arc::new(Entrance { step, queue: sender, sent: sent.into(), seen: None.into(), paces }));
    let (max_disorder, stamps) = (source.max_disorder, plan.has_keyed_steps());
    let records_move_clock = max_disorder.is_some() || (stamps && !source.is_bounded());
    let clock = || Arc::new(SourceClock::new(max_disorder, stamps, &watermarks, source.source.partitions()).into());
    Intake::Source {
        queue,
        turns: Turns::new(plan.steps[step].info.clock.get_or_init(clock).clone()),
        records_move_clock,
    }
}
