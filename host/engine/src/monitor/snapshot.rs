//! Works out a job's [figures](super::figures). A step is summed up as a composite of one.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use dofn_model::time::{END_OF_TIME, RANGE, START_OF_TIME};

use super::figures::*;
use super::probe::Doing;
use super::shape::{Collection, Shape};
use super::side_inputs::{SideInputFigures, diagnose};
use super::{CollectionKind, Watched, lock};
use crate::plan::PlannedStep;
use crate::registry::Role;
use crate::run::{Phase, Shared};
use crate::{Ending, Handle, Outside, SplitInfo};

/// The seconds that a running job's rates are the means of.
const RATE_SPAN: f64 = 3.0;

struct Snapshot<'a> {
    shared: &'a Shared,
    shape: &'a Shape,
    watched: &'a Watched,
    seconds: f64,
    /// For each step, what its stage and its own threads are doing.
    doing: Vec<Vec<Doing>>,
    /// For each step.
    system_watermarks: Vec<i64>,
}

pub(super) fn take(handle: &Handle) -> JobFigures {
    let (shared, Shared { plan, monitor, .. }) = (&*handle.0, &*handle.0);
    let watched = lock(&monitor.watched);
    // Before what is held, so that no unit can slip between the two.
    let shown = Vec::from_iter(plan.steps().map(|step| step.watermark().unwrap_or(START_OF_TIME)));
    let doing = plan.steps().map(|step| step.probe.activities().iter().map(|it| it.doing()).collect()).collect();
    let (seconds, shape) = (watched.seconds(), &monitor.shape);
    let mut all = Snapshot { shared, shape, watched: &watched, seconds, doing, system_watermarks: Vec::new() };
    let least = |(step, shown)| all.held(step).map(|(_, watermark)| watermark).fold(shown, i64::min);
    all.system_watermarks = shown.into_iter().enumerate().map(least).collect();

    let composite = |name: &String| {
        let members = plan.steps.iter().filter(|step| is_inside(&step.info.name, name));
        all.sum_up(name, "Composite", &Vec::from_iter(members))
    };
    JobFigures {
        status: all.job_status(),
        error: if let Some((Ending::Failed(error), _)) = &watched.end { Some(error.0.clone()) } else { None },
        is_streaming: !plan.is_bounded(),
        started: watched.started.1.into(),
        seconds,
        workers: shared.workers,
        progress: handle
            .progress()
            .map(|(done, total)| if total == 0 { 1.0 } else { (done as f64 / total as f64).min(1.0) }),
        findings: watched.findings().into_iter().chain(plan.steps().flat_map(|step| diagnose(step))).collect(),
        steps: plan.steps.iter().map(|step| all.step(step)).collect(),
        composites: plan.composites.iter().map(composite).collect(),
        collections: shape.collections.iter().enumerate().map(|(at, it)| all.collection(at, it)).collect(),
        stages: (0..shape.stages.len()).map(|stage| all.stage(stage)).collect(),
        side_inputs: shape.collections.iter().filter_map(|it| all.side_input(it)).collect(),
    }
}

fn is_inside(name: &str, composite: &str) -> bool {
    name.strip_prefix(composite).is_some_and(|rest| rest.starts_with('/'))
}

impl Snapshot<'_> {
    fn name(&self, step: usize) -> String {
        self.shared.plan.steps[step].info.name.to_string()
    }

    /// What the tasks that run a step are doing.
    fn tasks(&self, step: usize) -> impl Iterator<Item = &Doing> {
        let owners = BTreeSet::from_iter(self.shape.roots_of(&self.shared.plan, step).into_iter().chain([step]));
        owners.into_iter().flat_map(|owner| &self.doing[owner])
    }

    fn held(&self, step: usize) -> impl Iterator<Item = (std::time::Instant, i64)> {
        self.tasks(step).filter_map(|doing| doing.held)
    }

    fn job_status(&self) -> Status {
        let Shared { control, .. } = self.shared;
        match (&self.watched.end, control.phase()) {
            (Some((Ending::Failed(_), _)), _) => Status::Failed,
            (Some((Ending::Done, _)), _) if self.system_watermarks.iter().all(|&at| at == END_OF_TIME) => {
                Status::Succeeded
            }
            (Some(_), _) => Status::Stopped,
            (None, Phase::Starting) => Status::Starting,
            (None, Phase::Running) if !control.is_stopping() => Status::Running,
            (None, _) => Status::Stopping,
        }
    }

    fn status(&self, step: usize) -> Status {
        let (PlannedStep { info, role, .. }, of_job) = (&self.shared.plan.steps[step], self.job_status());
        // A sink's output counts only once it is committed.
        let is_done = self.system_watermarks[step] == END_OF_TIME && !matches!(role, Role::Sink(_));
        match of_job {
            _ if info.probe.has_failed.load(Ordering::Relaxed) => Status::Failed,
            _ if is_done => Status::Succeeded,
            Status::Failed => Status::Stopped,
            other => other,
        }
    }

    fn data_watermark(&self, step: &PlannedStep) -> i64 {
        let inputs = self.shape.inputs[step.position].iter().map(|&input| &self.shape.collections[input]);
        let inputs = inputs.filter(|input| input.kind != CollectionKind::SideInput);
        let of_source = || step.info.clock.get().map_or(START_OF_TIME, |clock| lock(clock).watermark());
        let estimate = inputs.map(|input| self.system_watermarks[input.step]).min().unwrap_or_else(of_source);
        estimate.max(self.system_watermarks[step.position])
    }

    fn data_lag(&self, step: &PlannedStep) -> Option<f64> {
        match (self.data_watermark(step), step.info.probe.latest.load(Ordering::Relaxed)) {
            (END_OF_TIME, _) => Some(0.0),
            (watermark, latest) if RANGE.contains(&watermark) && RANGE.contains(&latest) => {
                Some((latest - watermark).max(0) as f64 / 1e6)
            }
            _ => None,
        }
    }

    fn latencies(&self, members: &[&PlannedStep]) -> Latencies {
        let plan = &self.shared.plan;
        let roots = BTreeSet::from_iter(members.iter().flat_map(|step| self.shape.roots_of(plan, step.position)));
        let running = roots.iter().flat_map(|&root| &self.doing[root]).filter_map(|doing| doing.step);
        let longest = |root: &usize| self.watched.longest(*root);
        let in_pools = roots.iter().map(|&root| plan.steps[root].info.metrics.in_flight.get().1);
        let elements = running
            .map(|(_, since)| since.elapsed())
            .chain(in_pools)
            .map(|time| time.as_secs_f64())
            .chain(roots.iter().map(|it| longest(it)[0]));
        let keyed = roots.iter().filter(|&&root| plan.steps[root].role.keyed().is_some());
        Latencies {
            elements: elements.fold(0.0, f64::max),
            window_expiry: keyed.map(|it| longest(it)[1]).reduce(f64::max),
        }
    }

    fn sum_up(&self, name: &str, kind: &str, members: &[&PlannedStep]) -> StepFigures {
        let (positions, plan) = (BTreeSet::from_iter(members.iter().map(|step| step.position)), &self.shared.plan);
        let is_member = |step: &usize| positions.contains(step);
        let inputs = BTreeSet::from_iter(positions.iter().flat_map(|&step| &self.shape.inputs[step]));
        let inputs = inputs.iter().map(|&&input| &self.shape.collections[input]).filter(|it| !is_member(&it.step));
        let leaves =
            |it: &&Collection| is_member(&it.step) && (it.readers.is_empty() || !it.readers.iter().all(is_member));
        let time =
            |phase: usize| members.iter().map(|step| step.info.metrics.time.phases()[phase].1.as_secs_f64()).sum();
        let [start_up, processing, shuffle, finish]: [f64; 4] = std::array::from_fn(time);
        let total = start_up + processing + shuffle + finish;
        let waits = positions.iter().flat_map(|&step| self.held(step)).map(|(since, _)| since.elapsed().as_secs_f64());
        let distinct = |step: &&PlannedStep| lock(&step.info.probe.keys).as_ref().map(|keys| keys.distinct());
        let stages = BTreeSet::from_iter(positions.iter().flat_map(|&step| &self.shape.stages_of[step]));
        StepFigures {
            name: name.into(),
            kind: kind.into(),
            parent: plan.composites.iter().filter(|it| is_inside(name, it)).max_by_key(|it| it.len()).cloned(),
            status: positions.iter().map(|&step| self.status(step)).min().unwrap_or(Status::Succeeded),
            plugin: None,
            elements_in: inputs.clone().map(|input| input.flow(plan).elements.get()).sum(),
            failures: members.iter().map(|step| step.info.metrics.failures.get()).sum(),
            wall_time: WallTimeFigures { total, start_up, processing, shuffle, finish },
            seconds_in_calls: members
                .iter()
                .map(|step| step.info.over_versions(|it| it.time_in_calls.get().as_secs_f64()))
                .sum(),
            system_watermark: positions
                .iter()
                .map(|&step| self.system_watermarks[step])
                .min()
                .and_then(EventTime::known),
            system_lag_seconds: waits.fold(0.0, f64::max),
            data_watermark: members.iter().map(|step| self.data_watermark(step)).min().and_then(EventTime::known),
            data_lag_seconds: members.iter().filter_map(|step| self.data_lag(step)).reduce(f64::max),
            max_operation_latency: self.latencies(members),
            key_parallelism: members.iter().filter_map(distinct).min(),
            windowing: members.iter().rev().find_map(|step| step.output.windowing).map(Into::into),
            inputs: inputs.map(|input| input.name.clone()).collect(),
            outputs: self.shape.collections.iter().filter(leaves).map(|output| output.name.clone()).collect(),
            stages: stages.into_iter().map(|stage| stage + 1).collect(),
            outage: members.iter().find_map(|step| step.info.outside().outage),
            partitions: Vec::new(),
        }
    }

    fn step(&self, step: &PlannedStep) -> StepFigures {
        let (info, Outside { splits, .. }) = (&step.info, step.info.outside());
        let partition = |SplitInfo { name, backlog, watermark }| PartitionFigures {
            name,
            backlog,
            watermark: watermark.map(EventTime),
        };
        // A grouping's output has the windows that come after its own, which do not merge or fire early.
        let input = self.shape.inputs[step.position].first().map(|&input| self.shape.collections[input].step);
        let windowed =
            input.filter(|_| step.role.keyed().is_some()).map_or(step, |input| &self.shared.plan.steps[input]);
        StepFigures {
            plugin: info.plugin().as_deref().cloned(),
            elements_in: info.metrics.input.elements.get(),
            windowing: windowed.output.windowing.map(Into::into),
            partitions: splits.into_values().map(partition).collect(),
            ..self.sum_up(&info.name, &info.kind, &[step])
        }
    }

    fn collection(&self, at: usize, collection: &Collection) -> CollectionFigures {
        let flow = collection.flow(&self.shared.plan);
        let totals = [flow.elements.get(), flow.bytes.get()];
        let since = if self.watched.end.is_some() { 0.0 } else { self.seconds - RATE_SPAN };
        let (then, before) = self.watched.timeline.before(since).map_or((0.0, [0; 2]), |it| (it.seconds, it.flows[at]));
        let rate = |of: usize| (totals[of] - before[of]) as f64 / (self.seconds - then).max(1e-6);
        CollectionFigures {
            name: collection.name.clone(),
            kind: collection.kind,
            step: self.name(collection.step),
            readers: collection.readers.iter().map(|&reader| self.name(reader)).collect(),
            elements: totals[0],
            bytes: totals[1],
            elements_per_second: rate(0),
            bytes_per_second: rate(1),
        }
    }

    fn stage(&self, stage: usize) -> StageFigures {
        let (steps, own) = (&self.shape.stages[stage], &self.watched.stages[stage]);
        let has_failed = steps.iter().any(|&step| self.status(step) == Status::Failed);
        StageFigures {
            number: stage + 1,
            status: if has_failed { Status::Failed } else { self.status(steps[0]) },
            steps: steps.iter().map(|&step| self.name(step)).collect(),
            busy_seconds: own.busy,
            began: own.began,
            ended: own.ended,
        }
    }

    fn side_input(&self, view: &Collection) -> Option<SideInputFigures> {
        let steps = &self.shared.plan.steps;
        let consumer = &steps[*view.readers.first().filter(|_| view.kind == CollectionKind::SideInput)?].info;
        let (name, holder) = consumer.side_inputs.iter().find(|(_, it)| it.name == steps[view.step].info.name)?;
        let producers = self.shape.inputs[view.step].iter().map(|&input| self.name(self.shape.collections[input].step));
        Some(SideInputFigures::new(consumer, name, holder, producers.collect()))
    }
}
