//! Replacing a plugin while its job runs.

mod admin;
mod canaries;
mod restarts;
mod watch;

use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use dofn_tests::*;

use crate::calls::server::{Reply, Server};

/// A job over `KEY VALUE` lines, which come as envelopes.
fn keyed(project: &Project, step: Step) -> Run {
    project.chain([read_envelopes("-"), step, write_text("-")])
}

/// The numbers in `range`, over this many keys.
fn with_keys(range: std::ops::Range<usize>, keys: usize) -> Vec<Value> {
    range.map(|number| json!({"key": format!("k{}", number % keys), "value": number})).collect()
}

/// Each run of lines that start with the same version.
fn runs<'a>(lines: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut versions: Vec<&str> = lines.into_iter().map(|line| line.split(' ').next().unwrap()).collect();
    versions.dedup();
    versions
}

#[test]
fn under_load_each_swap_is_one_cut_and_every_element_comes_out_once_in_order() {
    let (project, (stdin, input), is_done) = (Project::new(), io::pipe().unwrap(), AtomicBool::new(false));
    let run = project.chain([read_text("-"), project.first_version("v=1"), write_text("-")]);
    let job = project.serve(run.with(|command| command.stdin(stdin)));
    let sent = std::thread::scope(|scope| {
        let feeder = scope.spawn(|| {
            let mut input = BufWriter::new(input);
            (1..).take_while(|number| !is_done.load(Ordering::Relaxed) && writeln!(input, "{number}").is_ok()).count()
        });
        let swapped = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for (version, change) in [("1", job.deploy("v=2")), ("2", job.command("rollback"))] {
                job.process.await_stdout(&format!("\n{version} "));
                change.succeeds();
            }
        }));
        is_done.store(true, Ordering::Relaxed);
        swapped.and(feeder.join()).unwrap()
    });
    let mut outcome = job.finish().says_times("torn down", 6);
    outcome.stdout += "1 ";
    assert_eq!(runs(outcome.stdout.lines()), ["1", "2", "1"]);
    let numbers: String = outcome.stdout.split_inclusive('\n').map(|line| &line[2..]).collect();
    assert_lines(&numbers, &numbered(sent));
}

#[test]
fn a_deploy_changes_the_plugin_or_its_params_and_rollbacks_walk_back() {
    let project = Project::new();
    let mut job = project.live(project.first_version("v=1").with("params", json!({"a": 1})));
    job.command("rollback").exits(1).says("no earlier version");
    job.deploy("v=2").args(&["--check"]).succeeds().says("could replace #1 chameleon 1");
    assert_eq!(job.exchange(&["x"]), [r#"1{"a":1} x"#]);

    job.deploy("v=2").succeeds().says("deployed #2 chameleon 2 (sha256:");
    job.deploy("v=2").succeeds().says("is already on #2");
    assert_eq!(job.exchange(&["x"]), [r#"2{"a":1} x"#]);
    job.command("deploy").args(&["--params", r#"{"secret":2}"#]).succeeds();
    job.deploy("v=3").succeeds();
    assert_eq!(job.exchange(&["x"]), [r#"3{"secret":2} x"#]);
    assert!(!job.versions().to_string().contains("secret"));

    std::fs::remove_file(project.path("plugin.wasm")).unwrap();
    for expected in [r#"2{"secret":2} x"#, r#"2{"a":1} x"#, r#"1{"a":1} x"#] {
        job.command("rollback").succeeds();
        assert_eq!(job.exchange(&["x"]), [expected]);
    }
    assert_eq!(job.figures("elements"), json!([2, 2, 1, 1]));
    assert_eq!(job.figures("status"), json!(["serving", "retired", "retired", "retired"]));
    let shown = job.command("versions").succeeds().stdout;
    assert!(shown.contains("), own params") && shown.contains("rolled back to #1 chameleon 1"), "{shown}");
    job.finish().says("Versions of Step").says("Step #4: counter seen = 1");
}

#[test]
fn an_idle_job_tears_the_old_version_down_and_goes_on_if_that_fails() {
    let project = Project::new();
    let mut job = project.live(project.first_version("v=1 teardown=fail"));
    job.deploy("v=2").succeeds();
    job.process.await_that("both teardowns", || job.process.stderr().matches("teardown failed").count() == 2);
    assert!(eventually(|| job.figures("memory_bytes")[0] == 0));
    assert!(
        job.figures("memory_bytes")[1].as_u64() > Some(0) && job.figures("peak_memory_bytes")[0].as_u64() > Some(0)
    );
    assert_eq!(job.exchange(&["x"]), ["2 x"]);
    job.finish();
}

#[test]
fn a_version_that_does_not_fit_is_refused_with_the_reason() {
    let project = Project::new();
    let step = project.first_version("v=1 need=value:n output=wired output=spare").catching();
    let wired = write_text("wired").named("Wired").reads(&["Step.wired"]);
    let steps = [read_envelopes("-"), step.reads(&["In"]), write_text("-").reads(&["Step"]), wired];
    let mut job = project.serve(project.graph(steps));
    let cases = [
        ("need=value:n output=wired setup=fail", "setup failed: told not to start"),
        ("need=value:n output=spare", "it lacks the output `wired`, which another step reads"),
        ("need=value:n output=wired output=errors", "it has an output `errors`"),
        ("need=value:n output=wired state=1", "it declares state version 1, and the step's is 0"),
        ("need=bag:n output=wired", "it no longer has the value `n`"),
        ("need=value:n output=wired need=http:https://example.com", "it wants more grants: `https://example.com`"),
        ("need=value:n output=wired need=side-map:rates", "it needs the side-map `rates`"),
    ];
    for (traits, reason) in cases {
        job.deploy(traits).exits(1).says(reason);
    }
    let whole = std::fs::read(project.path("next.wasm")).unwrap();
    for (bytes, reason) in [(&whole[..whole.len() / 2], "not a valid WebAssembly component"), (&[], "it is empty")] {
        project.write("half.wasm", bytes);
        job.command("deploy").args(&["half.wasm"]).exits(1).says(reason);
    }
    job.command("deploy").args(&["--params", r#"{"refuse":1}"#]).exits(1).says("told not to start");
    assert_eq!(job.exchange(&with_keys(0..1, 1)), ["1 0 n=1"]);

    // Outputs and states go by their names, and an output that nothing reads may come and go.
    job.deploy("v=2 name=other need=value:added need=value:n output=new output=wired").succeeds();
    assert_eq!(job.exchange(&with_keys(1..2, 1)), ["2 1 added=1 n=2"]);
    let history = job.versions()["history"].clone();
    assert_eq!(history.as_array().unwrap().iter().filter(|event| event["action"] == "refused").count(), 10);
    job.finish().says("Step: refused the new version, and goes on with #1 chameleon 1");
    assert_lines(&project.read("wired"), &["wired 1 0 n=1", "wired 2 1 added=1 n=2"]);
}

#[test]
fn a_step_with_no_state_cannot_gain_any() {
    let project = Project::new();
    let job = project.live(do_fn("chameleon"));
    job.deploy("need=value:n").exits(1).says("it needs the value `n`, which the step has not; that takes a restart");
    project.dofn(&["rollback", "Stpe", "--console", &job.address]).exits(2).says("did you mean `Step`");
}

#[test]
fn what_is_not_json_still_fails_under_a_version_that_takes_any_bytes() {
    let project = Project::new();
    let step = project.first_version("v=1 input=application/json").catching();
    let mut job = project.serve(project.chain([read_json("-"), step, write_text("-")]));
    job.deploy("v=2").succeeds();
    job.send(&["1", "{", "2"]);
    job.finish().prints(&["2 1", "2 2"]);
    project.assert_rejected(&[("{", "not JSON")]);
}

#[test]
fn timers_and_bags_carry_over() {
    let project = Project::new();
    let source = read_envelopes("-").with("max_disorder", "0s");
    let mut job = project.serve(project.chain([source, do_fn("stateful"), write_text("-")]));
    let at = |seconds: u64, commands: &str| json!({"key": "k", "value": commands, "timestamp": seconds * 1_000});
    assert_eq!(job.exchange(&[at(1, "push a; timer alarm 5; count; then list")]), ["k 1"]);
    job.command("deploy").args(&["--params", r#"{"second":true}"#]).succeeds();
    job.deploy("need=value:count").exits(1).says("it no longer has the event-timer `alarm`");
    job.send(&[at(2, "push b"), at(9, "count")]);
    assert_eq!(sorted(job.receive(3)), ["k 2", "k [a,b]", "k alarm 5"]);
    assert_eq!(job.figures("elements"), json!([1, 3]));
}

#[test]
fn a_combiners_open_windows_carry_over() {
    let project = Project::new();
    let gather = combine(json!({"all": {"fn": {"plugin": plugin("gather")}, "value": "v"}}));
    let steps = [read_events("-"), gather.named("Step").windowed(fixed("1m")).with("drop_late", true), write_json("-")];
    let mut job = project.serve(project.chain(steps));
    job.send(&[json!({"k": "a", "v": 1, "ts": 1_000})]);
    assert!(eventually(|| job.figures("elements")[0] != 0));
    let deploy = || job.command("deploy").args(&["--params", r#"{"second":true}"#]);
    deploy().args(&["--canary", "10%"]).exits(1).says("a combiner cannot have a canary");
    job.deploy("v=2").exits(1).says("it no longer has `combiner`");
    deploy().succeeds();
    job.send(&[json!({"k": "a", "v": 2, "ts": 2_000})]);
    assert_eq!(job.finish().json(), [json!({"k": "a", "all": "1+2"})]);
}

#[test]
fn calls_in_flight_finish_and_the_versions_share_the_concurrency() {
    static IS_RELEASED: AtomicBool = AtomicBool::new(false);
    let server =
        Server::start(|seen| Reply::echo(seen).after(if IS_RELEASED.load(Ordering::Relaxed) { 1 } else { 400 }));
    let (project, call) = (Project::new(), format!("call={}", server.url("/")));
    let step = project.first_version(&format!("v=1 {call}")).with("allow", json!({"http": [server.origin]}));
    let mut job = project.live(step.with("concurrency", 4));
    job.send(&numbered(600));
    assert!(eventually(|| !server.seen().is_empty()));
    job.deploy(&format!("v=2 {call}")).succeeds();
    IS_RELEASED.store(true, Ordering::Relaxed);

    let lines = job.receive(600);
    assert_eq!(runs(lines.iter().map(String::as_str)), ["1", "2"]);
    assert_eq!(lines.iter().map(|line| &line[2..]).collect::<Vec<_>>(), numbered(600));
    assert_eq!(sorted(server.seen().iter().map(|seen| seen.text())), sorted(lines));
    assert_eq!(server.most_open(), 4);
    assert_eq!(job.figures("calls"), job.figures("elements"));
    let [in_calls, in_guest] = ["seconds_in_calls", "seconds_in_guest"].map(|it| job.figures(it)[0].as_f64().unwrap());
    assert!(in_calls > 1.5 && in_guest < in_calls / 2.0, "{in_calls} s in calls, {in_guest} s in the guest");
}

#[test]
fn a_version_that_hangs_does_not_keep_the_elements_that_it_has_begun() {
    let project = Project::new();
    let mut job = project.live(project.first_version("v=1"));
    // Quick elements first, so that the slow ones come in one large unit.
    job.exchange(&numbered(20_000));
    job.deploy("v=2 sleep=200 log=").succeeds();
    job.send(&numbered(2_000));
    job.process.await_stderr("2 has");
    job.deploy("v=3").succeeds();
    job.finish().counts("Step", [22_000, 22_000, 0]);
}

#[test]
fn spans_logs_and_failures_name_the_version_that_did_the_work() {
    let (project, receiver) = (Project::new(), Receiver::start());
    let run = project.chain([read_text("-"), project.first_version("v=1 log= fail=bad"), write_text("-")]);
    let mut job = project.serve(run.exporting_to(&receiver).otel("otel.traces.sampler=always_on"));
    job.deploy("v=2]=x log= fail=bad").args(&["--canary", "50%", "--manual"]).succeeds();
    let lines = job.exchange(&numbered(200));
    let plugins = job.figures("plugin");
    job.send(&["bad"]);
    let outcome = job.process.finish().exited(1).says("step `Step` (plugin chameleon 1) failed on");

    let spans = receiver.take();
    for (plugin, shown) in plugins.as_array().unwrap().iter().zip(["1", "2%5D%3Dx"]) {
        let (version, digest) = (plugin["version"].as_str().unwrap(), plugin["digest"].as_str().unwrap());
        let done = lines.iter().filter(|line| line.starts_with(version)).count();
        let tags = format!("INFO   [Step] plugin=chameleon@{shown} digest={digest:.19} ");
        let logs = outcome.messages(&tags);
        assert!(logs.len() >= done && done > 60 && logs.iter().all(|line| line.contains(&format!(" {version} has "))));
        let own: Vec<_> = spans.iter().filter(|span| span.attributes["dofn.plugin.digest"] == digest).collect();
        assert_eq!(own.len(), 2 * logs.len());
        assert!(own.iter().all(|span| span.attributes["dofn.plugin.version"] == version
            && ["ProcessElement Step", &format!("In {version}")].contains(&&*span.name)));
    }
}
