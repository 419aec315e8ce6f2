//! The plugin of one step of a running job, and the changes to it.
//!
//! A change is made to a copy of the step's history. The version is compiled, checked and set up, the copy is saved, and
//! only then does the step switch, so one that fails anywhere leaves all as it was.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use dofn_sandbox::{Kind, Plugin, PluginStep, Switch, Trial, Version, digest_of};
use dofn_telemetry::Logs;
use tokio::runtime::Handle;

use super::canary::Judge;
use super::fit::{Socket, check_state};
use super::{Action, Canary, Cause, Change, Event, History, OnTrial, PluginUse, Saved, trial};
use crate::keyed::Slot;
use crate::plugins::{Loaded, Wasm};
use crate::{Plugins, StepInfo};

/// What makes the versions of one step's plugin.
pub(crate) struct Workshop {
    pub step: Arc<StepInfo>,
    pub planned: Arc<PluginUse>,
    /// Those of its tables when the job started.
    pub slots: Vec<Slot>,
    pub checks_json: bool,
    pub plugins: Plugins,
    pub logs: Logs,
    pub saved: Option<Saved>,
}

pub(crate) struct Deployment {
    pub(super) workshop: Workshop,
    pub switch: Arc<Switch>,
    /// Held for the whole of a change.
    turn: Mutex<()>,
}

impl Workshop {
    /// Fits a version of `history` to the step, and adds to `history` the states that it adds.
    fn fit(&self, history: &mut History, number: u32, plugin: Arc<Plugin>) -> Result<PluginStep> {
        let Self { step, planned, checks_json, logs, .. } = self;
        let mut slots = history.with_added(&self.slots);
        let known = slots.len();
        let wiring = Socket { step, planned, checks_json: *checks_json }.wire(&plugin.description, &mut slots)?;
        history.added.extend(slots.drain(known..));
        let version = history.version(number);
        let params = version.params.as_ref().unwrap_or(&planned.params).clone();
        Ok(PluginStep::new(planned.settings.clone(), plugin, params, wiring, logs.clone(), version.metrics.clone()))
    }

    /// As [`Workshop::fit`], from the version's copy.
    fn revive(&self, history: &mut History, number: u32) -> Result<PluginStep> {
        let version = history.version(number);
        let wasm = version.copy.as_ref().context("no copy of its file was kept")?.read()?;
        ensure!(digest_of(&wasm) == version.plugin.digest, "the copy of its file is damaged");
        self.fit(history, number, self.plugins.compile(&wasm, &self.planned.settings.limits)?)
    }

    fn save(&self, history: &History) -> Result<()> {
        self.saved.as_ref().map_or(Ok(()), |saved| saved.write(history))
    }

    fn announce(&self, event: &Event) {
        (self.plugins.say)(&format!("{}: {event}", self.step.name));
    }

    /// Starts on the version that an earlier run was left with, unless the pipeline has been changed since.
    pub(crate) fn open(self, earlier: Option<History>, threads: &Handle) -> Result<Arc<Deployment>> {
        let first = self.planned.first.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (Loaded { plugin, copy }, fresh) =
            (first.context("the plan has been run")?, self.planned.history().clone());
        let is_restart = earlier.is_some();
        let mut history = earlier.unwrap_or_else(|| fresh.clone());
        let is_as_left = history.config == fresh.config && history.offered.contains(&plugin.identity.digest);
        let (planned, left) = (history.admit(&plugin.identity, None, copy), history.serving);
        (history.config, history.offered) = (fresh.config, fresh.offered);

        let (step, action, detail) = if is_as_left && left != planned {
            let problem = format!("cannot resume step `{}` on {}", self.step.name, history.version(left).plugin);
            let advice = || self.saved.as_ref().map_or(problem.clone(), |saved| saved.advice(&problem));
            (self.revive(&mut history, left).with_context(advice)?, Action::Resumed, String::new())
        } else {
            let detail = format!("the pipeline's plugin or params have changed since #{left} was deployed");
            history.serve(planned);
            (
                self.fit(&mut history, planned, plugin)?,
                Action::Started,
                if left == planned { String::new() } else { detail },
            )
        };
        if is_restart {
            let event = history.record(action, Cause::Pipeline, history.serving, &detail);
            self.save(&history)?;
            (left != planned).then(|| self.announce(&event));
        }
        *self.planned.history() = history;
        Ok(Arc::new(Deployment { switch: Switch::new(step, threads.clone()), workshop: self, turn: Mutex::default() }))
    }
}

impl Deployment {
    pub(crate) fn step(&self) -> &StepInfo {
        &self.workshop.step
    }

    /// Waits for other changes to end, and gives the history to change.
    fn begin(&self) -> (MutexGuard<'_, ()>, History) {
        (self.turn.lock().unwrap_or_else(PoisonError::into_inner), self.workshop.planned.history().clone())
    }

    fn set_up(&self, step: PluginStep, share: f64) -> Result<Arc<Version>> {
        futures::executor::block_on(self.switch.set_up(step, share))
    }

    /// Makes the change that is `history`'s last event.
    fn commit(&self, history: History, serving: Arc<Version>, trial: Option<Arc<Trial>>) -> Result<Event> {
        let event = history.events.back().context("nothing has changed")?.clone();
        let (mut current, ended) = (self.workshop.planned.history(), self.switch.lineup()?.trial().cloned());
        // A canary that is not promoted must not finish the work that it has begun.
        ended.filter(|ended| !Arc::ptr_eq(&ended.version, &serving)).inspect(|ended| ended.withdraw(String::new()));
        self.switch.install(serving, trial)?;
        *current = history;
        drop(current);
        self.workshop.announce(&event);
        Ok(event)
    }

    pub(super) fn deploy(self: &Arc<Self>, change: Change, by: Cause) -> Result<Event> {
        let (_turn, mut before) = self.begin();
        let only_checks = change.check_only;
        self.try_deploy(&mut before, change, by).inspect_err(|error| {
            if !only_checks {
                self.note_refusal(before, by, error);
            }
        })
    }

    /// For a version that could not even be read.
    pub(super) fn refuse(&self, by: Cause, error: &anyhow::Error) {
        let (_turn, history) = self.begin();
        self.note_refusal(history, by, error);
    }

    fn note_refusal(&self, mut history: History, by: Cause, error: &anyhow::Error) {
        self.workshop.announce(&history.record(Action::Refused, by, history.serving, &format!("{error:#}")));
        // The refusal may be that the folder cannot be written.
        let _ = self.workshop.save(&history);
        *self.workshop.planned.history() = history;
    }

    /// `before` is what the history should be if the version is refused.
    fn try_deploy(self: &Arc<Self>, before: &mut History, change: Change, by: Cause) -> Result<Event> {
        let (Change { wasm, params, canary, check_only }, workshop) = (change, &self.workshop);
        // Not the version itself, which the end of the job would wait for.
        let (serving, mut history) = (self.switch.lineup()?.serving.plugin().clone(), before.clone());
        let was = history.version(history.serving).clone();
        let (plugin, copy) = match wasm.filter(|wasm| digest_of(wasm) != was.plugin.digest) {
            Some(wasm) => {
                (workshop.plugins.compile(&wasm, &workshop.planned.settings.limits)?, Some(Wasm::new(&wasm)?))
            }
            None => (serving.clone(), was.copy),
        };
        let params = params.map(|params| serde_json::Value::Object(params).to_string()).or(was.params);
        let number = history.admit(&plugin.identity, params.filter(|own| *own != workshop.planned.params), copy);
        if by == Cause::Watch {
            history.offered.clear();
        }
        history.note_offer(&plugin.identity.digest);
        if number == was.number && check_only {
            return Ok(history.event(Action::Unchanged, by, number, ""));
        } else if number == was.number && history.canary.is_some() {
            return self.end_trial(history, by, "the version before it was deployed again");
        } else if number == was.number {
            workshop.save(&history)?;
            *workshop.planned.history() = history;
            return Ok(before.event(Action::Unchanged, by, number, ""));
        }
        if let Some(canary) = &canary {
            canary.check()?;
            let is_combiner = plugin.description.needs(|kind| kind == Kind::Combiner);
            ensure!(!is_combiner, "a combiner cannot have a canary, since its accumulators are merged across workers");
        }
        let step = workshop.fit(&mut history, number, plugin.clone())?;
        check_state(&serving.description, &plugin.description)?;
        // A restart may be what a version that does not fit needs, but it is no cure for one that fails from here on.
        before.note_offer(&plugin.identity.digest);
        let version = self.set_up(step, if check_only { 0.0 } else { canary.map_or(1.0, |canary| canary.share) })?;
        if check_only {
            return Ok(history.event(Action::Checked, by, was.number, ""));
        }

        history.canary = canary.map(|settings| OnTrial { version: number, settings });
        let Some(canary) = canary else {
            history.serve(number);
            history.record(Action::Deployed, by, number, "");
            workshop.save(&history)?;
            return self.commit(history, version, None);
        };
        history.record(Action::Canary, by, number, &format!("it takes {} of the keys", canary.shown_share()));
        workshop.save(&history)?;
        // A failure that the serving version has made good would end the job after a promotion.
        let max_failures = if workshop.step.error_handling.is_some() { canary.max_failures } else { 0.0 };
        let judge = Judge::new(Canary { max_failures, ..canary }, was.metrics, history.version(number).metrics.clone());
        let trial = Trial::new(version, canary.share);
        trial::follow(self, &trial, judge)?;
        self.commit(history, self.switch.lineup()?.serving.clone(), Some(trial))
    }

    /// `is_meant` tells the trial that a verdict was about from one that has begun since.
    pub(super) fn promote(&self, by: Cause, detail: &str, is_meant: impl Fn(&Arc<Trial>) -> bool) -> Result<Event> {
        let (_turn, mut history) = self.begin();
        let trial = self.switch.lineup()?.trial().filter(|trial| is_meant(trial)).cloned();
        let (trial, canary) = trial.zip(history.canary.take()).context("the step has no canary")?;
        history.serve(canary.version);
        history.record(Action::Promoted, by, canary.version, detail);
        self.workshop.save(&history)?;
        self.commit(history, trial.version.clone(), None)
    }

    /// Ends the trial that has been withdrawn, unless another change already has.
    pub(super) fn conclude(&self, trial: &Arc<Trial>) -> Result<()> {
        let (_turn, history) = self.begin();
        match trial.withdrawn().filter(|_| self.switch.lineup().is_ok_and(|lineup| lineup.has(trial))) {
            Some(reason) => self.end_trial(history, Cause::Trial, reason).map(drop),
            None => Ok(()),
        }
    }

    fn end_trial(&self, mut history: History, by: Cause, reason: &str) -> Result<Event> {
        let canary = history.canary.take().context("the step has no canary")?.version;
        let detail = format!("the canary #{canary} {} is gone: {reason}", history.version(canary).plugin);
        history.record(Action::RolledBack, by, history.serving, &detail);
        // A restart has no canary anyway, so a full disk need not keep this one.
        let _ = self.workshop.save(&history);
        self.commit(history, self.switch.lineup()?.serving.clone(), None)
    }

    pub(super) fn roll_back(&self, from: Option<u32>) -> Result<Event> {
        let (_turn, mut history) = self.begin();
        let latest = history.canary.map_or(history.serving, |canary| canary.version);
        ensure!(from.is_none_or(|from| from == latest), "the step has changed meanwhile, and is on #{latest}");
        if history.canary.is_some() {
            return self.end_trial(history, Cause::Command, "it was rolled back");
        }
        let number = history.previous.pop().context("the step has no earlier version to go back to")?;
        let problem = format!("cannot go back to #{number} {}", history.version(number).plugin);
        let version =
            self.workshop.revive(&mut history, number).and_then(|step| self.set_up(step, 1.0)).context(problem)?;
        history.serving = number;
        history.record(Action::RolledBack, Cause::Command, number, "");
        self.workshop.save(&history)?;
        self.commit(history, version, None)
    }
}
