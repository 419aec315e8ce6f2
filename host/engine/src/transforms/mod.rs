//! The engine's own transforms. To add one, give it a file here and a line in `register`.

mod create;
mod do_fn;
mod flatten;
mod group;
mod log_for_testing;
mod side_input;
mod window_into;

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use dofn_model::Bundle;
use dofn_model::pipeline::Error;
use dofn_sandbox::Seat;
use dofn_telemetry::{Logs, Tracing};
use serde::Deserialize;
use tokio::runtime::Handle;

pub use self::do_fn::DoFnConfig;
pub(crate) use self::do_fn::{Relayed, deliver};
pub(crate) use self::group::{Groups, Parts};
pub(crate) use self::side_input::{SideInput, View};
use crate::deploy::{Deployment, PluginUse};
use crate::plan::{Collection, PlannedStep};
use crate::registry::Role;
use crate::run::{Halt, Outlet};
use crate::{Plan, Registry, Setup};

pub(crate) fn register(registry: &mut Registry) {
    registry.source("Create", create::Create::new).takes::<create::Config>();
    registry.add("DoFn", do_fn::plan).takes::<do_fn::DoFnConfig>().takes::<SideInputs>();
    registry.transform("Flatten", |setup| no_config(setup).map(|()| flatten::Flatten));
    registry.transform("LogForTesting", log_for_testing::LogForTesting::new).takes::<log_for_testing::Config>();
    registry.add("Redistribute", |setup| no_config(setup).map(|()| Role::Shuffle));
    registry.transform("WindowInto", window_into::WindowInto::new).takes::<window_into::WindowInto>();
    registry.keyed("GroupByKey", group::group_by_key).takes::<group::Common>();
    registry.keyed("CoGroupByKey", group::co_group_by_key).takes::<group::Common>();
    registry.keyed("GroupIntoBatches", group::group_into_batches).takes::<group::Common>().takes::<group::Batches>();
    registry.keyed("Combine", group::combine).takes::<group::Common>().takes::<group::Combine>();
}

#[derive(schemars::JsonSchema)]
#[expect(dead_code, reason = "the pipeline's reader turns them into steps")]
struct SideInputs {
    /// The step behind each of the plugin's names.
    side_inputs: Option<std::collections::BTreeMap<String, dofn_model::pipeline::schema::OneOrMany<String>>>,
}

fn no_config(setup: &Setup<'_>) -> Result<(), Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Nothing {}

    setup.config.read().map(|Nothing {}| ())
}

/// What an operator is made from.
pub(crate) struct Start<'a> {
    pub plan: &'a Plan,
    pub step: &'a PlannedStep,
    pub logs: &'a Logs,
    pub tracing: &'a Arc<Tracing>,
    /// None unless the step has a plugin.
    pub deployment: Option<&'a Deployment>,
    pub pool_threads: &'a Handle,
}

impl Start<'_> {
    /// Sets up an instance of the step's plugin for this worker.
    async fn seat(&self) -> Result<Seat> {
        self.deployment.context("the step has no plugin")?.switch.seat().await
    }
}

/// A step between a source and a sink, as planned.
#[async_trait(?Send)]
pub(crate) trait Transform: Send + Sync {
    fn plugin(&self) -> Option<&Arc<PluginUse>> {
        None
    }

    /// What is known of its output, given what is known of its input.
    fn output(&self, input: Collection) -> Collection {
        input
    }

    /// Whether it iterates its input's groups, and so needs no lists of them in its elements.
    fn iterates_groups(&self) -> bool {
        false
    }

    /// How many elements it runs at once, if it runs them in a pool.
    fn concurrency(&self) -> Option<usize> {
        None
    }

    /// Makes the operator that runs it in one stage on one worker.
    async fn start(&self, start: &Start<'_>) -> Result<Box<dyn Operator>>;
}

/// A step as it runs in one stage on one worker.
#[async_trait(?Send)]
pub(crate) trait Operator {
    async fn process(&mut self, input: &Bundle, out: &mut Outlet<'_>) -> Result<(), Halt>;

    /// Called when a unit of work has been through the stage, or has failed part of the way.
    async fn end_unit(&mut self, _out: &mut Outlet<'_>) -> Result<(), Halt> {
        Ok(())
    }

    /// Passes on what it, or its like on another worker, has kept from earlier units. No other unit of the inlet is
    /// in progress. It is called before a barrier, and before the end of the input.
    async fn flush(&mut self, _out: &mut Outlet<'_>) -> Result<(), Halt> {
        Ok(())
    }
}
