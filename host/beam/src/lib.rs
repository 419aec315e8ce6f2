//! Runs plugins on Apache Beam's runners, through its portability API.
//!
//! While a pipeline is built, its SDK asks the expansion service, which turns a step's config into `ParDo`s that carry
//! the plugin. When it runs, the runner starts a worker and gives it bundles for a stage, which is some of those `ParDo`s
//! fused. A [`Host`] is what one process needs for both.

#![cfg(feature = "portability")]
#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod allowance;
pub mod coders;
mod environment;
mod expansion;
mod host;
pub mod proto;
mod rpc;
mod server;
mod spec;
mod stage;
mod windows;
mod worker;

pub use allowance::Allowance;
pub use environment::Environment;
pub use host::Host;
pub use worker::Endpoints;
