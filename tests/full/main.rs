//! The tests of every language, real servers and Apache Beam, which `cargo xtask test full` provides and names in variables.
//!
//! Also those that spend long on building plugins of their own, for which the first suite has no time.

mod agent;
mod authoring;
mod beam;
mod changes;
mod collector;
mod commands;
mod conformance;
mod console;
mod export;
mod fuzzing;
mod install;
mod kafka;
mod manual;
mod portable;
mod pubsub;
mod registry;
#[expect(dead_code)]
#[path = "../product/calls/server.rs"]
mod server;
mod service;
mod signals;
mod sql;
mod streaming;
