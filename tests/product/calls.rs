//! Calls out of a plugin, to scripted servers on loopback.

mod concurrency;
mod grants;
mod grpc;
mod http;
pub mod server;
mod spanner;

use dofn_tests::*;

use self::server::Server;

/// The guest that makes the calls that each element lists, with these grants.
pub fn caller(mut allow: Value) -> Step {
    allow["env"] = json!(["GRANTED"]);
    do_fn("caller").with("allow", allow).catching()
}

/// A run of one step, from these lines to standard output.
fn calling(project: &Project, step: Step, lines: &[impl std::fmt::Display]) -> Run {
    project.through(step, lines).env("GRANTED", "yes")
}

pub fn enrich(server: &Server) -> Step {
    do_fn("enrich").with("params", json!({"url": server.url("/")})).with("allow", json!({"http": [server.origin]}))
}
