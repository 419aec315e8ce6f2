//! A job for each cause of a bottleneck, and for each diagnosis. Most sleep, so that a busy machine changes little.

use dofn_tests::*;

use super::{item, reported, trickster};
use crate::calls::enrich;
use crate::calls::server::{Reply, Server};

fn titles(job: &Value) -> Vec<String> {
    let title = |it: &Value| format!("{}: {}", it["step"].as_str().unwrap(), it["title"].as_str().unwrap());
    job["findings"].as_array().unwrap().iter().map(title).collect()
}

/// Asserts that the running job comes to have this finding and no other.
#[track_caller]
fn assert_shows(project: &Project, run: Run, finding: &str) {
    project.serve(run).await_api("job", |job| titles(job) == [finding]);
}

fn copy(name: &str) -> Step {
    do_fn("passthrough").named(name)
}

fn keyed(project: &Project, key: impl Fn(usize) -> usize) -> Step {
    project.write_lines("in", &Vec::from_iter((0..100_000).map(|at| json!({"k": key(at)}))));
    read_json("in").with("key_field", "k")
}

#[test]
fn a_slow_plugin_is_blamed_and_not_the_steps_that_it_backs_up() {
    let project = Project::new();
    project.write_lines("in", &["@Slow sleep 5"; 900]);
    let steps = [read_text("in"), copy("Before"), step("Redistribute", "Spread"), trickster("Slow"), copy("After")];
    let (outcome, report) = reported(&project, project.chain(steps.into_iter().chain([write_text("out")])));
    outcome.says("Bottleneck in Slow: slow plugin code (catching up): it takes").says_times("Bottleneck", 1);
    assert_eq!(titles(&report["job"]), ["Slow: slow plugin code (catching up)"]);
}

#[test]
fn a_stream_falls_behind_or_catches_up_by_its_event_time() {
    for (millis, status) in [(Some(0.01), "falling behind"), (None, "steady backlog"), (Some(1_000.0), "catching up")] {
        let (project, source) = (Project::new(), if millis.is_some() { read_events("-") } else { read_json("-") });
        let mut job = project.serve(project.chain([source, project.first_version("sleep=2"), write_text("-")]));
        job.process.flood((0..).map(move |at| json!({"ts": f64::from(at) * millis.unwrap_or(0.0)}).to_string()));
        job.await_api("job", |job| titles(job) == [format!("Step: slow plugin code ({status})")]);
    }
}

#[test]
fn a_slow_call_is_told_from_a_quick_one_before_it() {
    let (project, quick) = (Project::new(), Server::start(Reply::echo));
    let slow = Server::start(|seen| Reply::echo(seen).after(if seen.text() == "300" { 20_000 } else { 50 }));
    let steps = [enrich(&quick).named("Quick"), enrich(&slow).named("Slow").with("concurrency", 4), write_text("out")];
    project.write_lines("in", &numbered(100_000));
    let job = project.serve(project.chain([read_text("in")].into_iter().chain(steps)));
    for status in ["catching up", "stuck"] {
        job.await_api("job", |job| titles(job) == [format!("Slow: slow outside call ({status})")]);
    }
}

#[test]
fn a_slow_step_is_seen_at_work_within_one_large_bundle() {
    let project = Project::new();
    let fan_out = [step("Create", "In").with("elements", json!(["!flood-outputs 20000"])), trickster("Fan")];
    let job =
        project.serve(project.chain(fan_out.into_iter().chain([project.first_version("sleep=5"), write_text("out")])));
    let shown = job.await_api("job", |job| titles(job) == ["Step: slow plugin code (catching up)"]);
    assert!(item(&shown["steps"], "Step")["wall_time"]["processing"].as_f64() > Some(0.5));
}

#[test]
fn a_hung_call_is_stuck_only_if_results_wait_behind_it() {
    let server = Server::start(|seen| Reply::echo(seen).after(if seen.text() == "hang" { 19_000 } else { 0 }));
    let project = Project::new();
    let mut job = project.live(enrich(&server));
    job.send(&["hang"]);
    let shown = job.await_api("job", |job| job["steps"][1]["max_operation_latency"]["elements"].as_f64() > Some(5.5));
    assert_eq!(titles(&shown), [""; 0]);
    job.send(&["next"]);
    job.await_api("job", |job| titles(job) == ["Step: slow outside call (stuck)"]);
}

#[test]
fn a_hot_key_is_told_from_too_few_keys_and_from_slow_code() {
    type Keying = fn(usize) -> usize;
    let cases: [(Keying, _); 3] =
        [(|at| if at % 10 == 0 { at } else { 1 }, "hot key"), (|_| 1, "too few keys"), (|at| at, "slow plugin code")];
    for (key, cause) in cases {
        let project = Project::new();
        let run =
            project.chain([keyed(&project, key), project.first_version("need=value:n sleep=1"), write_text("out")]);
        assert_shows(&project, run, &format!("Step: {cause} (catching up)"));
    }
}

#[test]
fn state_that_is_mostly_on_disk_is_slow() {
    let project = Project::new();
    project.write_lines(
        "in",
        &Vec::from_iter((0..400_000).map(|key| json!({"key": key.to_string(), "value": "hold 500"}))),
    );
    let run = project.chain([read_envelopes("in"), do_fn("stateful"), write_text("out")]);
    assert_shows(&project, run.args(&["--state-memory", "256KiB"]), "Step: slow state (catching up)");
}

#[test]
fn a_sink_that_nobody_reads_is_slow_and_then_stuck() {
    let project = Project::new();
    let _unread = project.write_lines("in", &numbered(1_000_000)).pipe("out");
    let job = project.serve(project.chain([read_text("in"), copy("Copy"), write_text("out")]));
    for status in ["catching up", "stuck"] {
        job.await_api("job", |job| titles(job) == [format!("Out: slow sink ({status})")]);
    }
}

#[test]
fn work_that_no_one_step_has_most_of_needs_more_cores() {
    let project = Project::new();
    let plugin = |millis| project.chameleon(&format!("{millis}.wasm"), &format!("sleep={millis}"));
    let nap =
        |(name, millis): (&str, u8)| (plugin(millis), step("DoFn", name).with("plugin", format!("{millis}.wasm"))).1;
    let naps = [("A", 5), ("B", 5), ("C", 8), ("D", 5), ("E", 5)].map(nap);
    let run = project.chain([keyed(&project, |at| at)].into_iter().chain(naps).chain([write_text("out")]));
    assert_shows(&project, run, "C: too few cores (catching up)");
}

/// `views` over this many entries of 200 bytes, as its `view`.
fn asking(project: &Project, view: &str, entries: usize, questions: &[String]) -> Run {
    let entry = |key: usize| json!({"key": key.to_string(), "value": "x".repeat(200)});
    project.write_lines("side", &Vec::from_iter((0..entries).map(entry))).write_lines("in", questions);
    let mut side_inputs = json!({"one": "Nothing", "list": "Nothing", "map": "Nothing"});
    side_inputs[view] = "Side".into();
    project.graph([
        read_text("in"),
        read_envelopes("side").named("Side"),
        step("Create", "Nothing").with("elements", json!([])),
        do_fn("views").with("side_inputs", side_inputs).reads(&["In"]),
        write_text("out").reads(&["Step"]),
    ])
}

#[test]
fn passes_over_a_side_input_are_reiteration_and_look_ups_from_disk_a_join() {
    let project = Project::new();
    let (outcome, report) = reported(&project, asking(&project, "list", 100, &vec!["sizes".into(); 200]));
    outcome.says("Diagnosis in Step: reiteration: it has read 3.8 MiB of `list`").says("GroupIntoBatches");
    let list = item(&report["job"]["side_inputs"], "list");
    assert_eq!(
        [&list["bytes_written"], &list["bytes_read"], &list["producers"][0]],
        [&json!(20_190), &json!(4_000_000), &json!("Side")]
    );

    let questions = Vec::from_iter((0..40_000).map(|at| format!("has {}", at * 7_919 % 40_000)));
    let run = asking(&project, "map", 40_000, &questions).args(&["--state-memory", "1MiB"]);
    reported(&project, run).0.says("Diagnosis in Step: side-input join: reading `map` takes").says("CoGroupByKey");
}

#[test]
fn healthy_jobs_have_no_finding() {
    let project = Project::new();
    let questions = Vec::from_iter((0..50_000).map(|at| format!("get {}", at % 20)));
    assert_eq!(titles(&reported(&project, asking(&project, "map", 20, &questions)).1["job"]), [""; 0]);

    // A slow plugin that keeps up with its input, beside a quick one at full load.
    let _ = project.write("in", format!("{}\n", "x".repeat(99)).repeat(100_000));
    (1..200).for_each(|link| std::fs::hard_link(project.path("in"), project.path(&format!("in{link}"))).unwrap());
    let mut job = project.serve(project.graph([
        read_text("-").named("Trickle"),
        trickster("Slow").reads(&["Trickle"]),
        write_text("-").reads(&["Slow"]),
        read_text("in*"),
        copy("Quick").reads(&["In"]),
        write_text("/dev/null").named("Nowhere").reads(&["Quick"]),
    ]));
    while job.await_api("job", |job| titles(job).is_empty() || panic!("{}", job["findings"]))["seconds"].as_f64()
        < Some(3.0)
    {
        job.exchange(&["!sleep 5"]);
    }
}
