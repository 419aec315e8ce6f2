//! Sources and sinks. Each folder but `broker`, which is what the others share, is one connector with a line in [`registry`].
//!
//! A program runs a pipeline as the `dofn` command does:
//!
//! ```
//! use std::sync::Arc;
//!
//! use dofn_engine::{Ending, Job, Plan, Plugins, StateOptions};
//! use dofn_model::pipeline::Pipeline;
//! use dofn_telemetry::{Level, LogLine, Logs, Settings};
//!
//! # fn main() -> anyhow::Result<()> {
//! let yaml = "
//! pipeline:
//!   type: chain
//!   transforms:
//!     - {type: Create, config: {elements: [{n: 2}, {n: 3}]}}
//!     - {type: Combine, config: {combine: {n: sum}}}
//!     - {type: WriteToJson, config: {path: total.jsonl}}
//! ";
//! let (pipeline, folder) = (Pipeline::parse(yaml, &|name| std::env::var(name).ok())?, tempfile::tempdir()?);
//! let plugins = Plugins::new(Default::default(), |news| eprintln!("{news}"))?;
//! let plan = Plan::new(&pipeline, folder.path(), &dofn_connectors::registry(), &plugins)?;
//!
//! let write = Arc::new(|lines: &[LogLine]| lines.iter().for_each(|line| eprint!("{line}")));
//! let (logs, settings) = (Logs { threshold: Level::Info, write }, Settings::resolve("totals", &[], &[])?);
//! let workers = std::thread::available_parallelism()?;
//! let job = Job::new(plan, workers, &StateOptions::default(), &settings, logs, |warning| eprintln!("{warning}"))?;
//! let handle = job.handle(); // Other threads watch and stop the job with this.
//!
//! assert!(matches!(job.run().ending, Ending::Done));
//! assert_eq!(handle.figures().steps[1].elements_in, 2);
//! assert!(std::fs::read_to_string(folder.path().join("total.jsonl"))?.contains(r#""n":5"#));
//! # Ok(())
//! # }
//! ```

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

#[cfg(feature = "brokers")]
mod broker;
mod file;
#[cfg(feature = "brokers")]
mod kafka;
#[cfg(feature = "brokers")]
mod pubsub;
#[cfg(feature = "brokers")]
mod spanner;

use dofn_engine::Registry;

/// The engine's own transforms and every connector.
pub fn registry() -> Registry {
    let mut registry = Registry::default();
    file::register(&mut registry);
    #[cfg(feature = "brokers")]
    [kafka::register, pubsub::register, spanner::register].iter().for_each(|register| register(&mut registry));
    registry
}
