//! The tests of every language, real servers and Apache Beam, which `cargo xtask test full` provides and names in variables.

mod authoring;
mod beam;
mod changes;
mod collector;
mod conformance;
mod console;
mod export;
mod install;
mod kafka;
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
