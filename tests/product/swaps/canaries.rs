//! Versions on trial.

use std::collections::{BTreeMap, BTreeSet};

use dofn_tests::*;

use super::{keyed, runs, with_keys};
use crate::calls::server::{Reply, Server};

const HALF: &[&str] = &["--canary", "50%", "--manual"];

/// The keys that version 2 had, of lines that `with_keys` gave for 1,000 keys.
fn keys_of_the_canary(lines: &[String]) -> BTreeSet<usize> {
    let mut versions = BTreeMap::new();
    for (number, line) in lines.iter().enumerate() {
        let (version, value) = line.split_once(' ').unwrap();
        assert_eq!(value, number.to_string());
        assert_eq!(*versions.entry(number % 1_000).or_insert(version), version, "key {number} changed sides");
    }
    versions.into_iter().filter(|(_, version)| *version == "2").map(|(key, _)| key).collect()
}

#[test]
fn a_canary_has_a_stable_share_of_the_keys_and_the_order_is_kept() {
    let (project, input) = (Project::new(), with_keys(0..10_000, 1_000));
    let mut job = project.serve(keyed(&project, project.first_version("v=1")));
    job.command("promote").exits(1).says("the step has no canary");
    job.deploy("v=2").args(&["--canary", "10"]).exits(2).says("with the sign");
    job.deploy("v=2").args(&["--canary", "10%", "--manual"]).succeeds().says("it takes 10% of the keys");
    let tenth = keys_of_the_canary(&job.exchange(&input));
    assert_eq!(job.figures("elements")[1], 10 * tenth.len());
    assert_eq!(job.figures("status"), json!(["serving", "canary"]));
    job.deploy("v=2").args(HALF).succeeds();
    let half = keys_of_the_canary(&job.exchange(&input));
    assert!((70..130).contains(&tenth.len()) && (450..550).contains(&half.len()) && tenth.is_subset(&half));

    job.command("rollback").succeeds().says("the canary #2");
    assert_eq!(keys_of_the_canary(&job.exchange(&input)).len(), 0);
    job.deploy("v=2").args(HALF).succeeds();
    job.command("promote").succeeds().says("promoted #2");
    assert_eq!(keys_of_the_canary(&job.exchange(&input)).len(), 1_000);
    job.command("rollback").succeeds().says("rolled back to #1");
}

#[test]
fn what_a_canary_fails_is_run_by_the_old_version_as_if_it_had_been_first() {
    let project = Project::new();
    let step = project.first_version("v=1 need=value:n fail=77").catching();
    let mut job = project.serve(keyed(&project, step));
    job.deploy("v=2 need=value:n fail=7 trap=13").args(HALF).succeeds();
    job.send(&with_keys(0..3_000, 21));

    let (mut counts, mut last, mut rescued) = ([0; 21], [None; 21], 0);
    let lines = job.receive(3_000 - 30);
    let parsed = lines.iter().map(|line| line.split(' ').collect::<Vec<_>>());
    let canary_keys: BTreeSet<usize> =
        parsed.clone().filter(|it| it[0] == "2").map(|it| it[1].parse::<usize>().unwrap() % 21).collect();
    for words in parsed {
        let number: usize = words[1].parse().unwrap();
        counts[number % 21] += 1;
        assert_eq!(words[2], format!("n={}", counts[number % 21]), "{words:?}");
        assert!(last[number % 21].replace(number) < Some(number), "{words:?} is out of its key's order");
        rescued += usize::from(words[0] == "1" && canary_keys.contains(&(number % 21)));
    }
    let figure = job.figures("rescued")[1].as_u64().unwrap() as usize;
    assert!(rescued > 0 && figure >= rescued, "{rescued} and {figure}");
    job.finish().counts("Step", [3_000, 2_970, 30]);
    assert!(project.rejects().iter().all(|reject| reject["error"]["message"] == "1 was told to fail"));
}

#[test]
fn tagged_outputs_and_failures_keep_their_order_in_a_trial() {
    let project = Project::new();
    let step = project.first_version("v=1 output=a output=b fail=99").catching().reads(&["In"]);
    let steps = [read_text("-"), step, write_text("-").reads(&["Step.b"])];
    let mut job = project.serve(project.graph(steps));
    job.deploy("v=2 output=b fail=3 fail=99 trap=123").args(HALF).succeeds();
    job.send(&numbered(5_000));
    let outcome = job.finish();
    let (failed, passed): (Vec<_>, Vec<_>) = numbered(5_000).into_iter().partition(|number| number.ends_with("99"));
    assert_eq!(outcome.stdout.lines().map(|line| &line[4..]).collect::<Vec<_>>(), passed);
    assert!(outcome.stdout.lines().all(|line| line.starts_with("b 1") || !line.ends_with('3')));
    project.assert_rejected(&failed.iter().map(|number| (&**number, "1 was told to fail")).collect::<Vec<_>>());
}

#[test]
fn a_trial_of_the_same_code_changes_no_result_of_state_and_timers() {
    let mut random = fastrand::Rng::with_seed(6);
    let mut element = |at: u64| {
        let due = at as f64 / 100.0 + random.f64() * 2.0 - 0.2;
        let commands = match random.u8(..40) {
            0 => "count; fail".into(),
            1 => "count; panic".into(),
            2..10 => format!("timer alarm {due:.3}; then count"),
            _ => "count".into(),
        };
        json!({"key": format!("k{}", random.u8(..30)), "value": commands, "timestamp": at * 10})
    };
    let input: Vec<Value> = (0..3_000).map(&mut element).collect();
    for disorder in ["0s", "1h"] {
        let results = [false, true].map(|has_trial| {
            let (project, source) = (Project::new(), read_envelopes("-").with("max_disorder", disorder));
            let mut job = project.serve(project.chain([source, do_fn("stateful").catching(), write_text("-")]));
            if has_trial {
                job.command("deploy").args(&["--params", r#"{"second":true}"#]).args(HALF).succeeds();
            }
            job.send(&input);
            let mut lines: Vec<String> = job.finish().stdout.lines().map(Into::into).collect();
            lines.sort_by_key(|line| line.split(' ').next().map(String::from));
            (lines, project.rejects().len())
        });
        assert_eq!(results[0].1, results[1].1);
        assert_lines(&(results[1].0.join("\n") + "\n"), &results[0].0);
    }
}

#[test]
fn an_element_that_has_called_out_is_not_run_again() {
    let (project, server) = (Project::new(), Server::start(Reply::echo));
    let call = format!("call={}", server.url("/"));
    let step = project.first_version(&format!("v=1 {call}")).with("allow", json!({"http": [server.origin]}));
    let mut job = project.live(step.catching());
    let traits = format!("v=2 {call} fail=early fail-after-call=late");
    job.deploy(&traits).args(&["--canary", "100%", "--manual"]).succeeds();
    job.send(&["early", "late", "fine"]);
    job.finish().prints(&["1 early", "2 fine"]);
    project.assert_rejected(&[("late", "2 was told to fail")]);
    assert_eq!(sorted(server.seen().iter().map(|seen| seen.text())), ["1 early", "2 fine", "2 late"]);
}

#[test]
fn a_canary_that_fails_or_is_slow_is_rolled_back_and_a_sound_one_is_promoted() {
    let project = Project::new();
    let mut job = project.live(project.first_version("v=1 fail=bad").catching());
    let mut try_out = |traits: &str, terms: &[&str], lines: &[String], verdict: &str| {
        job.deploy(traits).args(&["--canary", "20%"]).args(terms).succeeds();
        job.send(&vec!["bad"; 50]);
        assert_eq!(job.exchange(lines).iter().map(|line| &line[2..]).collect::<Vec<_>>(), lines);
        job.process.await_stderr(verdict);
        runs(job.exchange(&numbered(100)).iter().map(String::as_str)).concat()
    };
    assert_eq!(try_out("v=2 fail=7 fail=bad", &[], &numbered(1_000), "its first failure: 2 was told to fail"), "1");
    assert_eq!(try_out("v=3 sleep=20 fail=bad", &[], &numbered(1_000), "its median latency was 2"), "1");
    let terms = ["--promote-after", "0s", "--min-elements", "150", "--max-slowdown", "1000"];
    assert_eq!(try_out("v=4 fail=bad", &terms, &numbered(1_000), "Step: promoted #4"), "4");
    let history = job.versions()["history"].clone();
    let events: Vec<String> =
        history.as_array().unwrap().iter().map(|it| format!("{} {}", it["action"], it["by"])).collect();
    let expected = "started pipeline, canary command, rolled_back trial, canary command, rolled_back trial, canary command, promoted trial";
    assert_eq!(events.join(", ").replace('"', ""), expected);
}

#[test]
fn a_step_with_no_error_output_promotes_no_canary_that_it_had_to_rescue() {
    let project = Project::new();
    let mut job = project.live(project.first_version("v=1"));
    let terms = ["--canary", "100%", "--promote-after", "0s", "--min-elements", "2000", "--max-failures", "50%"];
    job.deploy("v=2 fail=123").args(&terms).succeeds();
    job.exchange(&numbered(2_000));
    job.process.await_stderr("is gone: it failed 2 of 2000 elements");
}

#[test]
fn one_element_that_hangs_ends_a_trial_and_a_canarys_teardown_cannot_fail_the_job() {
    let project = Project::new();
    let mut job = project.live(project.first_version("v=1").with("limits", json!({"timeout": "200ms"})));
    job.deploy("v=2 sleep=60000").args(&["--canary", "100%"]).succeeds();
    assert_eq!(job.exchange(&["x"]), ["1 x"]);
    job.process.await_stderr("its first failure: the plugin ran past its time limit");
    job.deploy("v=3 teardown=fail").args(HALF).succeeds();
    job.finish().says("teardown failed");
}
