//! Replaces the plugins of a running job.

mod canary;
mod deployment;
mod fit;
mod history;
mod plugin_use;
mod saved;
mod trial;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use dofn_model::pipeline::suggest;
use serde_json::{Map, Value};

pub use self::canary::Canary;
pub(crate) use self::deployment::{Deployment, Workshop};
pub use self::history::{Action, Cause, Event, History, OnTrial, PluginVersion};
pub(crate) use self::plugin_use::{Params, PluginUse};
pub(crate) use self::saved::Saved;
use crate::StepInfo;
use crate::run::{Phase, Shared};

/// A new version for a step.
#[derive(Default)]
pub struct Change {
    /// Its `.wasm` file. Without one, the serving plugin stays.
    pub wasm: Option<Vec<u8>>,
    /// All its params. Without them, the serving version's stay.
    pub params: Option<Map<String, Value>>,
    /// The terms of its trial. Without them, it takes all the elements at once.
    pub canary: Option<Canary>,
    /// Whether to stop short of giving it any element.
    pub check_only: bool,
}

/// Why a step's plugin is as it was.
#[derive(Debug, thiserror::Error)]
pub enum DeployError {
    /// The job has no step of that name with a plugin.
    #[error("{0}")]
    NoSuchStep(String),
    /// The change could not be made. The message may hold a guest's text.
    #[error("{0:#}")]
    Refused(anyhow::Error),
}

/// Replaces a job's plugins from other threads. A change waits for the job to start.
#[derive(Clone)]
pub struct Deployer(pub(crate) Arc<Shared>);

impl Deployer {
    /// The job's steps.
    pub fn steps(&self) -> impl Iterator<Item = &Arc<StepInfo>> {
        self.0.plan.steps()
    }

    fn deployments(&self) -> impl Iterator<Item = &Arc<Deployment>> + Clone {
        self.0.deployments.iter().flatten()
    }

    fn is_running(&self) -> bool {
        while self.0.control.phase() == Phase::Starting {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.0.control.phase() == Phase::Running
    }

    fn find(&self, step: &str) -> Result<&Arc<Deployment>, DeployError> {
        self.deployments().find(|it| &*it.step().name == step).ok_or_else(|| {
            let advice = suggest(step, self.deployments().map(|it| &*it.step().name));
            DeployError::NoSuchStep(format!("the job has no step `{step:.200}` with a plugin; {advice}"))
        })
    }

    /// The versions of a step's plugin, with their figures, and its deploys.
    pub fn history(&self, step: &str) -> Result<History, DeployError> {
        Ok(self.find(step)?.workshop.planned.history().clone())
    }

    fn change(&self, step: &str, change: impl FnOnce(&Arc<Deployment>) -> Result<Event>) -> Result<Event, DeployError> {
        let deployment = self.find(step)?;
        let running = self.is_running().then_some(deployment).context("the job has ended");
        running.and_then(change).map_err(DeployError::Refused)
    }

    /// Returns when all the work that begins from now on goes to the new version, or its share does. It ends a trial.
    pub fn deploy(&self, step: &str, change: Change) -> Result<Event, DeployError> {
        self.change(step, |step| step.deploy(change, Cause::Command))
    }

    /// Gives the step's canary all its elements.
    pub fn promote(&self, step: &str) -> Result<Event, DeployError> {
        self.change(step, |step| step.promote(Cause::Command, "", |_| true))
    }

    /// Ends the step's trial or, if it has none, goes back to the version that served before. It is refused
    /// unless the version that would go is `from`, since a canary may just have been rolled back by itself.
    pub fn roll_back(&self, step: &str, from: Option<u32>) -> Result<Event, DeployError> {
        self.change(step, |step| step.roll_back(from))
    }

    /// Has each step follow its plugin's file or source folder until the job ends.
    pub fn watch(&self) -> Result<()> {
        let mut by_path = BTreeMap::<_, Vec<_>>::new();
        for deployment in self.deployments() {
            by_path.entry(deployment.workshop.planned.path.clone()).or_default().push(deployment.clone());
        }
        for (path, steps) in by_path.into_iter().filter(|(path, _)| !path.to_str().is_some_and(dofn_oci::is_reference))
        {
            let (job, thread) = (self.clone(), std::thread::Builder::new().name("dofn-watch".into()));
            thread.spawn(move || watch::follow(&path, &steps, || job.is_running())).context("cannot start a thread")?;
        }
        Ok(())
    }
}
