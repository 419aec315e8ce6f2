//! `--report`.

use dofn_tests::*;

use super::item;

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
