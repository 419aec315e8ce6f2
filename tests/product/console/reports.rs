//! `--report`.

use dofn_tests::*;

use super::item;
use crate::calls::caller;
use crate::calls::server::{Reply, Server};

#[test]
fn a_report_holds_no_element_however_it_failed() {
    let project = Project::new();
    let payment =
        |amount: &str| format!(r#"{{"id":"1","account":"secret-1","amount":{amount},"country":"US","ts":1}}"#);
    project
        .write_lines("in", &[payment("1"), payment(r#""s\u0065cret-2""#), "!secret-3".into(), "secret-4".repeat(999)]);
    for (name, catches) in [("caught.json", true), ("deep/fatal.HTML", false)] {
        let score = do_fn("misbehave").with("params", json!({"score": true}));
        let logged = step("LogForTesting", "Log");
        let run =
            project.chain([read_text("in"), logged, if catches { score.catching() } else { score }, write_text("out")]);
        run.otel("otel.traces.sampler=always_on").args(&["--report", name]).exits(i32::from(!catches));
        let report = project.read(name);
        assert!(!report.contains("cret-"), "{}", &report[report.find("cret-").unwrap() - 200..][..300]);
        assert_eq!(report.contains(r#""status":"failed""#), !catches);
    }
    let report = json_lines(&project.read("caught.json")).remove(0);
    assert!(project.read("rejects.jsonl").contains("secret-2"));
    let failures = report["steps"]["Step"]["failures"].as_array().unwrap();
    assert_eq!((failures.len(), &item(&report["job"]["steps"], "Step")["failures"]), (3, &json!(3)));
    assert!(
        failures.iter().any(|it| it["origin"] == "in:2" && it["message"].as_str().unwrap().contains("expected f64"))
    );
}

#[test]
fn nor_does_it_hold_one_by_way_of_state_or_a_call_and_it_keeps_the_jobs_own_error() {
    let (project, server) = (Project::new(), Server::start(Reply::echo));
    project.write_lines("in", &[format!("http GET {}", server.url("/secret"))]);
    project.write_lines("keyed", &[json!({"key": "k", "timestamp": 0, "value": "timer alarm 1; then secret"})]);
    let run = project.graph([
        read_text("in"),
        caller(json!({"http": [server.origin]})).reads(&["In"]),
        write_text("out").reads(&["Step"]),
        read_envelopes("keyed").named("Keyed"),
        do_fn("stateful")
            .named("Timed")
            .reads(&["Keyed"])
            .with("error_handling", json!({"output": "errors", "threshold": 0})),
    ]);
    let run = run.env("GRANTED", "yes").otel("otel.traces.sampler=always_on").args(&["--report", "report.json"]);
    run.exits(1).says("secret");
    let report = project.read("report.json");
    assert!(
        server.seen().len() == 1 && report.contains("server.port") && report.contains("more than its `error_handling")
    );
    assert!(!report.contains("secret"));
}

#[test]
fn a_job_that_is_killed_by_a_second_signal_still_leaves_its_report() {
    let project = Project::new();
    let run = project.chain([read_text("-"), do_fn("misbehave"), write_text("-")]);
    let mut job = project.serve(run.args(&["--report", "report.json"]));
    job.send(&["!sleep 20000"]);
    job.await_api("job", |job| job["steps"][1]["elements_in"] == 1);
    job.process.signal(Signal::INT);
    job.process.await_stderr("Stopping");
    job.process.signal(Signal::INT);
    job.process.wait().exited(1);
    assert_eq!(json_lines(&project.read("report.json"))[0]["job"]["status"], "stopping");
}

#[test]
fn a_place_that_cannot_take_a_report_is_refused_before_the_job_runs() {
    let project = Project::new();
    let run = |name| project.through(do_fn("passthrough"), &["1"]).args(&["--report", name]).exits(2).prints_nothing();
    run("report.pdf").says("ends in .html or .json");
    run("in/report.html").says("cannot write the report in/report.html");
}

#[test]
fn the_largest_graphs_are_laid_out() {
    let (project, name) = (Project::new(), |at: usize| format!("S{at}"));
    let mut random = fastrand::Rng::with_seed(2);
    let mut steps = vec![step("Create", "S0").with("elements", json!([]))];
    let mut inputs =
        |at: usize| [name(at - 1), name(random.usize(..at))].into_iter().collect::<std::collections::BTreeSet<_>>();
    steps.extend((1..999).map(|at| step("Flatten", &name(at)).reads(&Vec::from_iter(inputs(at)))));
    let report = super::reported(&project, project.graph(steps)).1;
    let places = report["graph"]["scopes"][0]["boxes"].as_array().unwrap().iter().map(|it| it[1].to_string());
    assert_eq!(std::collections::BTreeSet::from_iter(places).len(), 999);
}
