//! The versions that a step's plugin has had, and the deploys that changed them.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use dofn_model::time::{self, Clock};
use dofn_telemetry::{Identity, VersionMetrics};
use serde::{Deserialize, Serialize};

use super::Canary;
use super::plugin_use::NAME_SETTING;
use crate::keyed::{Shape, Slot};
use crate::plugins::{Loaded, Wasm};

const MAX_VERSIONS: usize = 100;
const MAX_EVENTS: usize = 1_000;
/// How many rollbacks can follow one another.
const MAX_PREVIOUS: usize = 10;
const MAX_DETAIL: usize = 2_000;

/// All that is known of the versions of one step's plugin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    /// In the order of their numbers. The oldest that cannot be rolled back to are forgotten.
    pub versions: Vec<PluginVersion>,
    /// The number of the one that serves.
    pub serving: u32,
    /// The one on trial.
    #[serde(skip)]
    pub canary: Option<OnTrial>,
    /// Those that served before, the latest last.
    pub previous: Vec<u32>,
    /// The latest last.
    pub events: VecDeque<Event>,
    /// The states that versions have added to those that the step was planned with.
    pub(super) added: Vec<Slot>,
    /// A hash of the `plugin` and the `params` in the pipeline file.
    pub(super) config: u64,
    /// The digest of the pipeline's plugin when the job last took it, and those that it has tried to set up since.
    pub(super) offered: Vec<String>,
}

/// A plugin with its params.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PluginVersion {
    /// It counts from 1, in the order in which the step first had each.
    pub number: u32,
    /// The plugin.
    pub plugin: Arc<Identity>,
    /// None for the pipeline's.
    pub(super) params: Option<String>,
    /// What it has done in this run.
    #[serde(skip)]
    pub metrics: Arc<VersionMetrics>,
    #[serde(skip)]
    pub(super) copy: Option<Wasm>,
}

impl PluginVersion {
    /// Whether a deploy gave it other params than the pipeline's.
    pub fn has_own_params(&self) -> bool {
        self.params.is_some()
    }
}

/// A version that is a canary.
#[derive(Clone, Copy, Debug)]
pub struct OnTrial {
    /// Its number.
    pub version: u32,
    /// Its share, and how it is judged.
    pub settings: Canary,
}

/// Something that happened to a step's plugin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// When, in RFC 3339.
    pub time: String,
    /// What.
    pub action: Action,
    /// Who asked.
    pub by: Cause,
    /// The number of the version that it names: for a rollback or a refusal, the one that serves afterwards.
    pub version: u32,
    /// That version's plugin.
    pub plugin: Arc<Identity>,
    /// Why, or what else there is to know. It may hold a guest's text.
    pub detail: String,
}

/// The kinds of [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// The job began on the pipeline's plugin.
    Started,
    /// The job began on a version that an earlier run was given.
    Resumed,
    /// A version took all the elements.
    Deployed,
    /// A version took a share of the keys.
    Canary,
    /// The canary took all the elements.
    Promoted,
    /// The canary, or else the serving version, gave way to the one before.
    RolledBack,
    /// A version was not fit to deploy.
    Refused,
    /// A version would be accepted. No history keeps this.
    Checked,
    /// A version was serving already. No history keeps this.
    Unchanged,
}

/// What asked for an [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The start of the job.
    Pipeline,
    /// A change to a file that is watched.
    Watch,
    /// A caller of the [`Deployer`](crate::Deployer).
    Command,
    /// A canary's figures.
    Trial,
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.action {
            Action::Started => "started on",
            Action::Resumed => "resumed on",
            Action::Deployed => "deployed",
            Action::Canary => "began a canary of",
            Action::Promoted => "promoted",
            Action::RolledBack => "rolled back to",
            Action::Refused => "refused the new version, and goes on with",
            Action::Checked => "could replace",
            Action::Unchanged => "is already on",
        };
        write!(out, "{what} #{} {}", self.version, self.plugin)?;
        if self.detail.is_empty() { Ok(()) } else { write!(out, ": {}", self.detail) }
    }
}

impl History {
    pub(super) fn new(first: &Loaded, config: u64) -> Self {
        let (versions, previous, events, added) = Default::default();
        let offered = vec![first.plugin.identity.digest.clone()];
        let mut history = Self { versions, serving: 1, canary: None, previous, events, added, config, offered };
        history.admit(&first.plugin.identity, None, first.copy.clone());
        history.record(Action::Started, Cause::Pipeline, 1, "");
        history
    }

    /// The version with a number that it gives in `serving`, `canary` or `previous`.
    pub fn version(&self, number: u32) -> &PluginVersion {
        self.find(number).expect("a version that is in use is not forgotten")
    }

    pub(super) fn find(&self, number: u32) -> Option<&PluginVersion> {
        self.versions.iter().find(|version| version.number == number)
    }

    /// The numbers of the versions that run, or that a rollback may bring back.
    pub(super) fn in_use(&self) -> impl Iterator<Item = u32> {
        self.previous.iter().copied().chain([self.serving]).chain(self.canary.map(|canary| canary.version))
    }

    /// The number of this version, which keeps its figures if the step has had it before.
    pub(super) fn admit(&mut self, plugin: &Arc<Identity>, params: Option<String>, copy: Option<Wasm>) -> u32 {
        let is_same = |known: &&mut PluginVersion| known.plugin.digest == plugin.digest && known.params == params;
        if let Some(known) = self.versions.iter_mut().find(is_same) {
            known.copy = copy.or(known.copy.take());
            return known.number;
        }
        let number = self.versions.last().map_or(1, |last| last.number + 1);
        self.versions.push(PluginVersion { number, plugin: plugin.clone(), params, metrics: Arc::default(), copy });
        number
    }

    /// Has a version take over from the serving one.
    pub(super) fn serve(&mut self, number: u32) {
        self.previous.extend(Some(std::mem::replace(&mut self.serving, number)).filter(|&old| old != number));
        self.previous.drain(..self.previous.len().saturating_sub(MAX_PREVIOUS));
    }

    pub(super) fn note_offer(&mut self, digest: &str) {
        if self.offered.len() > MAX_VERSIONS {
            self.offered.remove(1);
        }
        self.offered.push(digest.into());
    }

    pub(super) fn event(&self, action: Action, by: Cause, version: u32, detail: &str) -> Event {
        let (time, plugin) = (time::display(Clock::default().now()).to_string(), self.version(version).plugin.clone());
        Event { time, action, by, version, plugin, detail: format!("{detail:.MAX_DETAIL$}") }
    }

    /// Adds an event, and lets go of what is no longer needed after it.
    pub(super) fn record(&mut self, action: Action, by: Cause, version: u32, detail: &str) -> Event {
        let event = self.event(action, by, version, detail);
        self.events.push_back(event.clone());
        self.events.drain(..self.events.len().saturating_sub(MAX_EVENTS));

        let (in_use, mut excess): (Vec<u32>, _) =
            (self.in_use().collect(), self.versions.len().saturating_sub(MAX_VERSIONS));
        self.versions.retain_mut(|version| {
            let is_idle = !in_use.contains(&version.number);
            version.copy.take_if(|_| is_idle);
            let is_forgotten = is_idle && excess > 0;
            excess -= usize::from(is_forgotten);
            !is_forgotten
        });
        event
    }

    /// These slots of the step's tables, and after them those that versions have added.
    pub(crate) fn with_added(&self, slots: &[Slot]) -> Vec<Slot> {
        slots.iter().chain(self.added.iter().filter(|slot| !slots.contains(slot))).cloned().collect()
    }

    /// Lets a checkpoint be of a plugin with another name than the plan's, if the step has had both.
    pub(crate) fn excuse(&self, stored: &mut Shape, planned: &Shape) {
        let is_known = |name: &&String| self.versions.iter().any(|version| Shape::show(&version.plugin.name) == **name);
        if let (Some(was), Some(now)) =
            (stored.settings.get_mut(NAME_SETTING), planned.settings.get(NAME_SETTING).filter(is_known))
        {
            was.clone_from(now);
        }
    }
}
