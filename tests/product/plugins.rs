//! What a well-behaved plugin can do, through either export.

use std::collections::HashSet;

use dofn_tests::*;

#[test]
fn an_element_gives_any_number_of_outputs() {
    let outcome = Project::new().through(do_fn("showcase"), &["split a b c", "split", "d"]).succeeds();
    outcome.prints(&["a", "b", "c", "d"]).counts("Step", [3, 4, 0]);
}

#[test]
fn params_reach_setup_and_bad_ones_fail_the_job() {
    let project = Project::new();
    let run = |params| project.through(do_fn("showcase").with("params", params), &["greet you"]);
    run(json!({"greeting": "héllo"})).succeeds().prints(&["héllo you"]);
    run(json!({"greting": "hello"})).exits(1).prints_nothing().says("step `Step`").says("unknown field `greting`");
}

#[test]
fn the_lifecycle_runs_in_order() {
    let project = Project::new();
    let run = project.through(do_fn("showcase"), &numbered(500)).workers(1).args(&["--log-level=debug"]);
    let outcome = run.otel("otel.traces.sampler=always_off").succeeds().unattributed().says_times("] process\n", 500);
    let mut calls = outcome.messages("DEBUG  [Step] ");
    calls.dedup_by(|call, previous| call == previous && *call == "process");
    let ["setup", bundles @ .., "teardown"] = &calls[..] else { panic!("{calls:?}") };
    assert!(bundles.chunks(3).all(|bundle| bundle == ["start_bundle", "process", "finish_bundle"]), "{calls:?}");
    assert!(bundles.len() / 3 < 500, "no bundle had more than one element");
}

#[test]
fn every_worker_sets_up_and_tears_down_even_with_no_input() {
    let project = Project::new();
    let outcome = project.through(do_fn("showcase"), &numbered(0)).workers(3).args(&["--log-level=debug"]).succeeds();
    assert_eq!(sorted(outcome.unattributed().messages("DEBUG  [Step] ")), [["setup"; 3], ["teardown"; 3]].concat());
}

#[test]
fn what_is_held_comes_out_when_the_bundle_finishes() {
    let lines: Vec<String> = numbered(3_000).iter().map(|number| format!("hold {number}")).collect();
    Project::new().through(do_fn("showcase"), &lines).workers(3).succeeds().prints(&numbered(3_000));
}

#[test]
fn a_plugin_sees_every_part_of_an_element_and_its_outputs_inherit_what_it_leaves_alone() {
    let project = Project::new();
    let element = |value: &str| {
        json!({
            "key": "k", "value": value, "timestamp": "1970-01-01T00:00:01Z", "headers": [["h", "1"], ["h", null]],
            "window": {"start": "1970-01-01T00:00:00Z", "end": "1970-01-01T00:00:02Z"},
            "pane": {"timing": "late", "index": 2, "last": true},
        })
    };
    let changed = |value: &str, changes: Value| {
        let mut fields = element(value).as_object().unwrap().clone();
        fields.extend(changes.as_object().unwrap().clone());
        fields.into_iter().filter(|(_, value)| !value.is_null()).collect::<Value>()
    };
    project.write_lines("in", &["describe", "relabel", "strip", "delete", "hold it"].map(element));
    let (outcome, _) =
        project.chain([read_envelopes("in"), do_fn("showcase"), write_envelopes("-")]).traced("always_off");
    let seen = r#"Some("k") Some(1000000) [("h", Some("1")), ("h", None)] Some(Window { start: 0, end: 2000000 }) Pane { timing: Late, index: 2, last: true }"#;
    let headers = json!([["h", "1"], ["h", null], ["added", "yes"]]);
    let expected = [
        element(seen),
        changed("relabel", json!({"key": "new", "timestamp": "1970-01-01T00:00:01.5Z", "headers": headers})),
        changed("strip", json!({"key": null, "headers": null})),
        changed("delete", json!({"value": null})),
        changed("it", json!({"key": null, "headers": null})),
    ];
    assert_eq!(outcome.json(), expected);
}

#[test]
fn logs_carry_the_step_and_the_trace_and_prints_carry_the_step() {
    let project = Project::new();
    let (outcome, spans) = project.through(do_fn("showcase"), &["log this"]).traced("always_on");
    let tags = format!("[Step] trace_id={}", spans[0].trace_id);
    let logs = format!("INFO   {tags} info this\nWARN   {tags} warn this\nERROR  {tags} error this\n");
    let outcome = outcome.unattributed().prints_nothing().says(&logs).says_times("DEBUG", 0);
    outcome.says("stdout [Step] printed this\n").says("stderr [Step] complained this\n");
    let warnings = project.through(do_fn("showcase"), &["log this"]).args(&["--log-level=warn"]).succeeds();
    warnings.says("warn this").says_times("info this", 0);
}

#[test]
fn metrics_are_merged_across_workers() {
    let project = Project::new();
    let lines: Vec<String> = numbered(10_000).iter().map(|number| format!("measure {number}")).collect();
    let outcome = project.through(do_fn("showcase"), &lines).workers(4).succeeds();
    let outcome = outcome.says("Step: counter total = 50,005,000\n");
    outcome.says("Step: histogram sizes: count 10,000, sum 50005000, min 1, median ~").says("max 10000\n");
    project.through(do_fn("showcase"), &lines).workers(1).succeeds().says("Step: gauge latest = 10000\n");
}

#[test]
fn no_two_instances_draw_the_same_random_numbers() {
    let project = Project::new();
    let draw = || project.through(do_fn("showcase"), &["random"; 500]).workers(4).succeeds().stdout;
    assert_eq!((draw() + &draw()).lines().collect::<HashSet<_>>().len(), 1_000);
}

#[test]
fn investigate_scores_transactions_and_fails_all_else() {
    let project = Project::new();
    let tx =
        |amount: Value, country| json!({"id": "t\"1", "account": "a", "amount": amount, "country": country, "ts": 5});
    let scored = |score: i32| json!({"id": "t\"1", "account": "a", "score": score, "ts": 5});
    let amounts = [(json!(99.99), "US"), (json!(100), "US"), (json!(250.5), "FR"), (json!(-0.5), "US")];
    let bad = [tx(json!("12"), "US").to_string(), tx(json!(1e300), "US").to_string(), "{}".into(), "hello".into()];
    let lines = [amounts.map(|(amount, country)| tx(amount, country).to_string()), bad.clone()].concat();
    let outcome = project.through(do_fn("investigate").catching(), &lines).succeeds();
    assert_eq!(outcome.json(), [0, 1, 22, -1].map(scored));
    let reasons = ["invalid type", "too large", "missing field `id`", "not the expected JSON"];
    project.assert_rejected(&bad.iter().map(String::as_str).zip(reasons).collect::<Vec<_>>());
}

#[test]
fn an_element_plugin_emits_tags_fails_and_traps_like_a_packed_one() {
    let project = Project::new();
    project.write_lines("in", &numbered_with(2_000, &[(3, "a"), (900, "trap"), (901, "regret"), (902, "why?")]));
    let run = project.graph([
        read_text("in"),
        do_fn("shout").catching().reads(&["In"]),
        write_text("-").reads(&["Step"]),
        write_envelopes("questions").named("Questions").reads(&["Step.questions"]),
    ]);
    let mut expected = numbered_with(2_000, &[(3, "A")]);
    expected.drain(899..902);
    run.traced("always_off").0.prints(&expected).says("restarts of the plugin: 1\n");
    assert_eq!(json_lines(&project.read("questions")), [json!({"key": "why?", "value": "WHY?"})]);
    project.assert_rejected(&[("trap", "the plugin trapped"), ("regret", "should not have said that")]);
}
