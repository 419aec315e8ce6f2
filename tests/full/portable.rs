//! `dofn beam` on the portable runner in Beam's Python SDK.

mod runner;

use dofn_tests::*;

use self::runner::{Runner, interpreter};
use crate::service::Service;

const PYTHON: Runner = Runner(String::new());

#[test]
fn elements_outputs_windows_and_metrics() {
    PYTHON.passes("elements", 6);
}

#[test]
fn state_timers_and_side_inputs() {
    PYTHON.passes("keyed", 5);
}

#[test]
fn refusals_grants_logs_and_a_plugin_from_a_registry() {
    let (project, registry) = (Project::new(), Service::start("registry", &[]));
    let pushed =
        project.dofn(&["push", &plugin("passthrough"), &format!("oci://{}/copy:1", registry.address)]).succeeds();
    let python = PYTHON.python(&project, "service").env("PUSHED", pushed.stdout.trim());
    python.env("DOFN_CACHE_DIR", project.path("cache")).succeeds().says("Ran 5 tests");
}

#[test]
fn the_conformance_cases_give_the_embedded_engines_outputs_and_spans() {
    let (server, postgres) = (crate::conformance::server(), Service::start("postgres", &[]));
    let url = format!("postgres://postgres@{}/postgres", postgres.address);
    assert_eq!(PYTHON.conforms(&[("ORIGIN", &server.origin), ("POSTGRES", &url)]), 22);
}

#[test]
fn a_trace_crosses_the_shuffle_between_two_processes() {
    PYTHON.keeps_traces_across_its_shuffle();
}

#[test]
fn a_worker_says_what_is_wrong_with_its_flags_or_its_runner() {
    let (project, closed) = (Project::new(), ClosedPort::default());
    project.dofn(&["beam", "worker", "--id=1"]).exits(2).says("--provision_endpoint");
    let flags =
        ["provision", "control", "logging", "artifact"].map(|it| format!("--{it}_endpoint={}", closed.address()));
    let worker = project.dofn(&["beam", "worker", "--id=1", "--semi_persist_dir=/tmp"]).with(|it| it.args(flags));
    worker.exits(1).says(&format!("cannot reach the runner at {}", closed.address()));
    project
        .write("allow.yaml", "\nhtpp: []")
        .dofn(&["beam", "serve", "--allow=allow.yaml"])
        .exits(2)
        .says("allow.yaml:2:");
}

#[test]
fn the_manuals_examples_print_what_it_shows() {
    let (project, port) = (Project::new(), ClosedPort::default());
    let address = port.address().to_string();
    let service = project.dofn(&["beam", "serve", "--listen", &address]).patience(BUILD_PATIENCE).spawn();
    service.await_stdout(&format!("ready {address}\n"));
    let page = std::fs::read_to_string(root().join("docs/beam.md")).unwrap().replace("127.0.0.1:8097", &address);
    let page = page.replace("/tmp/", project.path("").to_str().unwrap());
    let page = page.replace("$ python ", &format!("$ PYTHONPATH=$DOFN/beam/python {} -B ", interpreter()));
    assert_eq!(run_examples(&project.write("page.md", page).path("page.md"), &project.path(""), ""), 3);
    service.stop().exited(0);
}
