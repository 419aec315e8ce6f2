//! Which steps hold a job back, and why.
//!
//! A full queue only says that something further on is slow. So a step is blamed for what it is itself seen doing, and
//! steps are judged from the sinks up, so that one which a later one backs up is not. A job over a file or a pipe always
//! runs into some limit, and is healthy unless that is slow by any measure. A broker's backlog always gets a cause.

use std::time::Duration;

use dofn_model::units::{show_size, show_time};

use super::finding::{Backlog, Finding, Problem};
use super::lock;
use super::sample::Load;
use super::shape::Shape;
use crate::plan::PlannedStep;
use crate::registry::Role;
use crate::{Plan, Replay};

/// The seconds after which an operation is stuck.
pub(super) const STUCK: f64 = 5.0;
/// The share of its time from which a thread is busy.
const BUSY: f64 = 0.7;
/// The seconds for an element from which a plugin is slow.
const SLOW_ELEMENT: f64 = 100e-6;
/// The bytes a second below which a source or a sink is slow.
const SLOW_BYTES: f64 = 50e6;
/// The share of the work from which one step, or one part of a step, stands out.
const LARGE_SHARE: f64 = 0.4;

type Verdict = Option<(Problem, String)>;

pub(super) struct Judge<'a> {
    pub plan: &'a Plan,
    pub shape: &'a Shape,
    pub loads: Vec<Load>,
    pub workers: usize,
    pub cores: usize,
}

fn time(seconds: f64) -> String {
    show_time(Duration::from_secs_f64(seconds.clamp(0.0, 1e9)))
}

fn percent(share: f64) -> String {
    format!("{:.0}%", (100.0 * share).min(100.0))
}

impl Judge<'_> {
    pub(super) fn findings(&self) -> Vec<Finding> {
        let (mut found, mut backs_up) = (Vec::<(&PlannedStep, _, _)>::new(), vec![false; self.loads.len()]);
        for step in self.plan.steps.iter().rev() {
            let is_held = step.readers.all().any(|reader| backs_up[reader.step]);
            let stuck = self.stuck(step).map(|verdict| (step, Backlog::Stuck, verdict));
            let finding = stuck.or_else(|| self.limit(step, is_held).map(|it| (step, self.backlog(step), it)));
            backs_up[step.position] = is_held || finding.is_some();
            found.extend(finding);
        }
        let is_explained =
            |step: &PlannedStep| found.iter().any(|(it, ..)| !it.output.sources.is_disjoint(&step.output.sources));
        let mut others =
            Vec::from_iter(self.plan.steps.iter().filter(|step| self.is_pressed(step) && !is_explained(step)));
        others.sort_by(|a, b| self.loads[b.position].work.total_cmp(&self.loads[a.position].work));
        let mut costly = Vec::from_iter(others.iter().filter_map(|&step| Some((step, self.slow_plugin(step)?))));
        if costly.is_empty() {
            costly.extend(others.first().and_then(|&step| Some((step, self.too_few_cores(step)?))));
        }
        found.extend(costly.into_iter().map(|(step, verdict)| (step, self.backlog(step), verdict)));
        found.sort_by_key(|(step, ..)| step.position);
        found
            .into_iter()
            .map(|(step, status, (cause, why))| Finding::new(&step.info.name, cause, Some(status), why))
            .collect()
    }

    /// The threads' worth of work that the whole job does.
    fn work(&self) -> f64 {
        self.loads.iter().map(|load| load.work).sum()
    }

    fn utilization(&self) -> f64 {
        self.work() / self.workers.min(self.cores) as f64
    }

    fn sources<'s>(&'s self, step: &'s PlannedStep) -> impl Iterator<Item = (&'s PlannedStep, &'s Load)> {
        step.output.sources.iter().map(|&source| (&self.plan.steps[source], &self.loads[source]))
    }

    /// Whether there is more input than the job takes.
    fn is_pressed(&self, step: &PlannedStep) -> bool {
        let upstream = self.plan.steps[..=step.position].iter().filter(|it| self.loads[it.position].is_backed_up);
        !step.output.is_endless
            || step.output.is_grouped
            || upstream.into_iter().any(|it| it.output.sources.is_subset(&step.output.sources))
    }

    fn lags_a_broker(&self, step: &PlannedStep) -> bool {
        self.sources(step).any(|(source, load)| {
            load.is_backed_up && matches!(&source.role, Role::Source(it) if it.source.replay() == Replay::Acknowledged)
        })
    }

    /// By the backlog if that is known, and else by whether event time keeps up with the clock. Windows can hold a backlog
    /// that their source never sees.
    fn backlog(&self, step: &PlannedStep) -> Backlog {
        let mut lags = self.shape.roots_of(self.plan, step.position).into_iter().map(|root| self.loads[root].lag);
        if step.output.is_endless && step.output.is_grouped && lags.any(|(lag, growth)| lag >= 1.0 && growth >= 0.1) {
            return Backlog::FallingBehind;
        }
        let of_source = |(source, load): (&PlannedStep, &Load)| {
            let growth = load.growth.map(|growth| growth / load.elements.max(1.0)).or(load.pace.map(|pace| 1.0 - pace));
            match if source.output.is_endless { growth.unwrap_or(0.0) } else { -1.0 } {
                0.1.. => Backlog::FallingBehind,
                ..-0.1 => Backlog::CatchingUp,
                _ => Backlog::SteadyBacklog,
            }
        };
        self.sources(step).map(of_source).min().unwrap_or(Backlog::SteadyBacklog)
    }

    fn stuck(&self, step: &PlannedStep) -> Verdict {
        let load = &self.loads[step.position];
        // One long call is no harm while results flow past it, or while nothing is behind it.
        let is_harmless = |most: usize| {
            load.emitted > 0.0 || !(load.finished > 0.0 || load.is_backed_up || load.in_flight >= most as f64)
        };
        let cause = match &step.role {
            role if role.concurrency().is_some_and(is_harmless) => return None,
            Role::Sink(_) => match step.info.outside().outage {
                Some(outage) => return Some((Problem::SlowSink, format!("it is waiting out an outage: {outage}"))),
                None => Problem::SlowSink,
            },
            role if role.concurrency().is_some() && load.in_guest < LARGE_SHARE => Problem::SlowOutsideCall,
            _ if step.info.plugin.is_some() => Problem::SlowPluginCode,
            Role::Keyed(_) => Problem::SlowState,
            _ => return None,
        };
        (load.stalled_for >= STUCK)
            .then(|| (cause, format!("an operation has not ended in {}", time(load.stalled_for))))
    }

    /// A limit other than the workers' time. `is_held` says whether a later step has one.
    fn limit(&self, step: &PlannedStep, is_held: bool) -> Verdict {
        let load = &self.loads[step.position];
        let is_thread_slow = load.outside >= BUSY && self.utilization() < 0.5 && load.bytes < SLOW_BYTES;
        let thread =
            |verb| format!("it {verb} {} of the time, at {}/s", percent(load.outside), show_size(load.bytes as usize));
        match &step.role {
            Role::Sink(_) => is_thread_slow.then(|| (Problem::SlowSink, thread("writes"))),
            Role::Source(_) => {
                (is_thread_slow && !is_held).then(|| (Problem::TooFewPartitions, thread("reads on one thread")))
            }
            _ if !self.is_pressed(step) => None,
            _ if load.state >= LARGE_SHARE * load.work.max(1.0) && !is_held => {
                Some((Problem::SlowState, format!("{} of its time goes to its state", percent(load.state / load.work))))
            }
            role => match role.concurrency() {
                Some(concurrency) => self.slow_calls(step, concurrency, is_held),
                None => self.skew(step).filter(|_| !is_held),
            },
        }
    }

    fn slow_calls(&self, step: &PlannedStep, concurrency: usize, is_held: bool) -> Verdict {
        let load = &self.loads[step.position];
        let is_full = load.in_flight >= BUSY * concurrency as f64;
        let is_waited_for = load.is_backed_up && !is_held && self.work() < BUSY;
        if load.in_flight - load.in_guest < BUSY || self.utilization() >= BUSY || !(is_full || is_waited_for) {
            return None;
        }
        let each = time(if load.finished > 0.0 { load.in_flight / load.finished } else { load.stalled_for });
        let evidence = format!("{:.0} of {concurrency} elements are in flight, for {each} each", load.in_flight);
        keys(step, concurrency).filter(|_| !is_full).or(Some((Problem::SlowOutsideCall, evidence)))
    }

    /// Whether one partition of a keyed stage is busy while others are not.
    fn skew(&self, step: &PlannedStep) -> Verdict {
        let partitions = &self.loads[step.position].workers;
        let (most, all) = (partitions.iter().copied().fold(0.0, f64::max), partitions.iter().sum::<f64>());
        let is_skewed = most >= BUSY && most * partitions.len() as f64 >= 1.4 * all;
        keys(step, partitions.len()).filter(|_| is_skewed)
    }

    /// The seconds for each element, had its threads not had to share cores.
    fn cost(&self, work: f64, elements: f64) -> f64 {
        work / (self.work() / self.cores as f64).max(1.0) / elements.max(0.1)
    }

    fn slow_plugin(&self, step: &PlannedStep) -> Verdict {
        let load = &self.loads[step.position];
        let (share, elements) = (load.work / self.work(), load.finished.max(load.emitted));
        let each = self.cost(load.work, elements);
        let is_slow = each >= SLOW_ELEMENT || (self.lags_a_broker(step) && share > 0.5);
        (step.info.plugin.is_some() && load.work >= BUSY && share >= LARGE_SHARE && is_slow).then(|| {
            let evidence = format!(
                "it takes {} of the workers' time, at {} an element",
                percent(share),
                time((load.work / elements).min(STUCK))
            );
            (Problem::SlowPluginCode, evidence)
        })
    }

    /// `step` is the costliest.
    fn too_few_cores(&self, step: &PlannedStep) -> Verdict {
        let most = self.loads.iter().map(|load| load.elements).fold(0.0, f64::max);
        let is_short =
            self.workers > 2 * self.cores || self.cost(self.work(), most) >= SLOW_ELEMENT || self.lags_a_broker(step);
        (self.utilization() >= BUSY && is_short).then(|| {
            let (Self { workers, cores, .. }, share) = (self, percent(self.loads[step.position].work / self.work()));
            (
                Problem::TooFewCores,
                format!(
                    "the job is busy with {workers} workers on {cores} cores, and this step takes the most, {share}"
                ),
            )
        })
    }
}

/// Whether a step's keys explain why it does not run this many elements at once.
fn keys(step: &PlannedStep, wanted: usize) -> Verdict {
    let (distinct, top) = lock(&step.info.probe.keys).as_ref().map(|keys| (keys.distinct(), keys.top_share()))?;
    let is_hot = top >= (0.8 / wanted as f64).max(0.1) && top * distinct as f64 >= 2.0;
    if is_hot {
        Some((Problem::HotKey, format!("one of about {distinct} keys has {} of the elements", percent(top))))
    } else {
        let evidence = format!("it could run {wanted} keys at once, and its keys number {distinct}");
        (distinct < 4 * wanted as u64).then_some((Problem::TooFewKeys, evidence))
    }
}
