//! Plans a pipeline and runs it on worker threads.
//!
//! A [`Registry`] maps each `type` of a pipeline file to a source, a transform or a sink. A [`Plan`] is a checked
//! pipeline with its plugins loaded, and a [`Job`] runs one. A [`Deployer`] replaces its plugins
//! meanwhile. All calls block, so make them off any async runtime.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

pub mod callbacks;
mod checkpoint;
mod connector;
mod deploy;
mod fields;
mod ids;
mod job;
mod keyed;
mod link;
mod monitor;
mod plan;
mod plugins;
mod registry;
mod run;
mod stages;
mod step;
mod transforms;

pub use checkpoint::{Restored, StateOptions};
pub use connector::{Decoded, Deferred, Mark, Opening, Replay, Resource, Resumption, Sink, Source, Writer};
pub use deploy::{Action, Canary, Cause, Change, DeployError, Deployer, Event, History, OnTrial, PluginVersion};
pub use fields::{Fields, Foresight};
pub use job::{Handle, Job, Report};
pub use link::{Link, Outside, SplitInfo};
pub use monitor::{Backlog, CollectionKind, Finding, Problem, Rates, RecentFailure, SideInputFigures, figures};
pub use plan::Plan;
pub use plugins::Plugins;
pub use registry::{Registry, Setup, StepType};
pub use run::{Batch, ClosedPipe, Ending, Feed, JobError};
pub use step::StepInfo;
pub use transforms::DoFnConfig;
