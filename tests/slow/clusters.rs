//! `dofn beam` on Flink with two task managers, and on Prism.

#[path = "../full/portable/runner.rs"]
mod runner;

use std::sync::Mutex;

use dofn_tests::*;

use self::runner::{Runner, assert_one_trace_for_each, exporting};
use crate::service::{Service, built};

/// A runner's job server, of which a small machine has room for one at a time.
fn with_runner(name: &str, test: impl FnOnce(&Runner, &Service)) {
    static TURN: Mutex<()> = Mutex::new(());
    let (_turn, service) = (TURN.lock(), Service::start(name, &[]));
    let own = if name == "flink" { "--parallelism=2" } else { "" };
    let options = format!("--runner=PortableRunner --job_endpoint={} {own}", service.address);
    test(&Runner(options), &service);
}

fn passes_all(runner: &Runner, _: &Service) {
    runner.passes("elements", 6);
    runner.passes("keyed", 5);
    runner.keeps_traces_across_its_shuffle();
    assert_eq!(runner.conforms(&[]), 19);
}

#[test]
fn prism_runs_plugins_as_the_embedded_engine_does() {
    with_runner("prism", passes_all);
}

#[test]
fn flink_runs_plugins_as_the_embedded_engine_does() {
    with_runner("flink", passes_all);
}

#[test]
fn flink_gives_the_right_result_when_a_worker_is_killed() {
    with_runner("flink", |runner, _| runner.passes("recovery", 1));
}

#[test]
fn a_java_pipeline_discovers_the_transform_and_keeps_its_traces_across_flinks_redistribute() {
    with_runner("flink", |_, flink| {
        let (project, port, receiver) = (Project::new(), ClosedPort::default(), Receiver::start());
        let (address, input) = (port.address().to_string(), root().join("examples/transactions.jsonl"));
        let serve = project.dofn(&["beam", "serve", "--listen", &address]).patience(BUILD_PATIENCE);
        let service = exporting(serve, &receiver.endpoint(), "1").spawn();
        service.await_stdout("ready");

        let java = project.command("java").args(&[&format!("@{}", built("FLINK")), "Score", &address]);
        let java = java
            .args(&[&plugin("investigate"), &plugin("passthrough")])
            .with(|it| it.arg(&input).arg(project.path("out")));
        let options = [
            "--runner=PortableRunner",
            "--defaultEnvironmentType=LOOPBACK",
            &format!("--jobEndpoint={}", flink.address),
        ];
        java.args(&options).patience(BUILD_PATIENCE).succeeds();
        service.stop().exited(0);

        let embedded =
            project.dofn(&["run", "--plugin", &plugin("investigate")]).stdin(std::fs::read(input).unwrap()).succeeds();
        let expected: Vec<&str> = embedded.stdout.lines().collect();
        assert_unordered(&project.read("out"), &expected);
        assert_one_trace_for_each(&receiver.take(), expected.len()..=expected.len());
    });
}
