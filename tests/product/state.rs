//! Value, bag and map state, and element ids.

use std::collections::{BTreeMap, BTreeSet};

use dofn_tests::*;
use fastrand::Rng;

/// Envelopes from short forms. `a@5 count` has the key `a`, an event time of 5 s and the value `count`.
///
/// The time may be left out, the key `-` is none, and no value is a tombstone.
pub fn envelopes(lines: &[impl AsRef<str>]) -> String {
    let envelope = |line: &str| {
        let (head, value) = line.split_once(' ').map_or((line, None), |(head, value)| (head, Some(value)));
        let (key, seconds) = head.split_once('@').map_or((head, None), |(key, seconds)| (key, Some(seconds)));
        let millis = seconds.map(|seconds| (seconds.parse::<f64>().unwrap() * 1e3).round() as i64);
        let fields =
            [("key", json!((key != "-").then_some(key))), ("timestamp", json!(millis)), ("value", json!(value))];
        format!("{}\n", fields.into_iter().filter(|(_, value)| !value.is_null()).collect::<Value>())
    };
    lines.iter().map(|line| envelope(line.as_ref())).collect()
}

/// The guest that runs each element as commands on its state and timers.
pub fn stateful() -> Step {
    do_fn("stateful").catching()
}

/// A run of one step, from these [`envelopes`] to standard output.
pub fn scripted(project: &Project, step: Step, lines: &[impl AsRef<str>]) -> Run {
    project.write("in", envelopes(lines)).chain([read_envelopes("in"), step, write_text("-")])
}

/// Asserts the lines of standard output. Only those that start with the same key must be in order.
#[track_caller]
pub fn assert_by_key(outcome: &Outcome, expected: &[impl AsRef<str>]) {
    fn by_key<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let mut lines: Vec<&str> = lines.collect();
        lines.sort_by_key(|line| line.split(' ').next());
        lines
    }
    let found: String = by_key(outcome.stdout.lines()).iter().flat_map(|line| [line, "\n"]).collect();
    assert_lines(&found, &by_key(expected.iter().map(AsRef::as_ref)));
}

#[test]
fn each_key_has_its_own_value_bag_and_map() {
    let lines = [
        "a count; list; entries; get x",
        "b count; push b1; put x b",
        "a count; push 1; push; push 1; put x 1; put y 2; put x 3",
        "a list; entries; remove y; remove z; get y; get x",
        "a reset; empty; wipe; push 2; put z 4",
        "b count; list; entries",
        "a count; list; entries",
    ];
    let a =
        ["a 1", "a []", "a {}", "a none", "a 2", "a [1,,1]", "a {x=3,y=2}", "a none", "a 3", "a 1", "a [2]", "a {z=4}"];
    let expected = [&a[..], &["b 1", "b 2", "b [b1]", "b {x=b}"]].concat();
    assert_by_key(&scripted(&Project::new(), stateful(), &lines).succeeds(), &expected);
}

#[test]
fn an_element_with_no_key_fails_but_an_empty_key_is_a_key() {
    let project = Project::new();
    assert_by_key(&scripted(&project, stateful(), &[" count", "- count", " count"]).succeeds(), &[" 1", " 2"]);
    project.assert_rejected(&[("count", "key")]);
}

#[test]
fn a_key_that_a_plugin_has_set_counts() {
    // `shout` keys a question by its own text, and emits it in capitals.
    let lines: Vec<String> = (0..3_000).map(|index| format!("count;#{}?", index % 3)).collect();
    let project = Project::new();
    let run = project.write_lines("in", &lines).graph([
        read_text("in"),
        do_fn("shout").named("Rekey").reads(&["In"]),
        stateful().reads(&["Rekey.questions"]),
        write_text("-").reads(&["Step"]),
    ]);
    let expected: Vec<String> = (0..3_000).map(|index| format!("{} {}", lines[index], index / 3 + 1)).collect();
    assert_by_key(&run.workers(3).succeeds(), &expected);
}

#[test]
fn a_failed_element_leaves_no_state_and_state_outlives_a_trap() {
    let limited = stateful().with("limits", json!({"timeout": "1s"}));
    let ends = [("fail", "told to fail"), ("panic", "told to panic"), ("abort", "trap"), ("sleep", "time limit")];
    let spoil = |end: &str| format!("count; empty; push bad; wipe; put y bad; timer alarm 1; {end}");
    let mut lines = vec!["a count; push good; put x good".to_owned()];
    lines.extend(ends.iter().flat_map(|(end, _)| [format!("a {}", spoil(end)), "a count; list; entries".into()]));

    let project = Project::new();
    let after = (2..6).flat_map(|count| [format!("a {count}"), "a [good]".into(), "a {x=good}".into()]);
    scripted(&project, limited, &lines).succeeds().prints(&["a 1".into()].into_iter().chain(after).collect::<Vec<_>>());
    let spoiled = ends.map(|(end, _)| spoil(end));
    project.assert_rejected(&[0, 1, 2, 3].map(|index| (spoiled[index].as_str(), ends[index].1)));
}

#[derive(Clone, Default)]
struct Model {
    count: u64,
    bag: Vec<String>,
    map: BTreeMap<String, String>,
}

impl Model {
    /// Picks a command and runs it. Gives its text and its answer.
    fn step(&mut self, random: &mut Rng) -> (String, Option<String>) {
        let (key, value) = (random.u8(..4).to_string(), random.u16(..).to_string());
        let mut answer = None;
        let command = match random.u8(..16) {
            0 => {
                *self = Self::default();
                "reset; empty; wipe".into()
            }
            1..4 => {
                self.bag.push(value.clone());
                format!("push {value}")
            }
            4..7 => {
                self.map.insert(key.clone(), value.clone());
                format!("put {key} {value}")
            }
            7 => {
                self.map.remove(&key);
                format!("remove {key}")
            }
            8..10 => {
                answer = Some(format!("[{}]", self.bag.join(",")));
                "list".into()
            }
            10..12 => {
                let entries: Vec<String> = self.map.iter().map(|(key, value)| format!("{key}={value}")).collect();
                answer = Some(format!("{{{}}}", entries.join(",")));
                "entries".into()
            }
            _ => {
                self.count += 1;
                answer = Some(self.count.to_string());
                "count".into()
            }
        };
        (command, answer)
    }
}

#[test]
fn random_commands_and_failures_agree_with_a_model_on_any_number_of_workers() {
    let mut random = Rng::with_seed(1);
    let (mut models, mut lines, mut expected) = (vec![Model::default(); 40], Vec::new(), Vec::new());
    for _ in 0..10_000 {
        let key = random.usize(..models.len()).min(random.usize(..models.len()));
        let mut changed = models[key].clone();
        let (mut commands, answers): (Vec<_>, Vec<_>) = (0..3).map(|_| changed.step(&mut random)).unzip();
        match random.u16(..1_000) {
            0 => commands.push("abort".into()),
            1..3 => commands.push("panic".into()),
            3..100 => commands.push("fail".into()),
            _ => {
                models[key] = changed;
                expected.extend(answers.iter().flatten().map(|answer| format!("k{key} {answer}")));
            }
        }
        lines.push(format!("k{key} {}", commands.join("; ")));
    }
    for (workers, memory, concurrency) in [(1, "1GiB", None), (3, "1MiB", None), (2, "1MiB", Some(8))] {
        let project = Project::new();
        let run = scripted(&project, stateful().with("concurrency", concurrency), &lines)
            .workers(workers)
            .args(&["--state-memory", memory]);
        assert_by_key(&run.succeeds(), &expected);
    }
}

#[test]
fn values_of_any_size_that_every_element_uses_agree_with_a_model() {
    let mut random = Rng::with_seed(2);
    let (mut models, mut lines, mut expected) = (BTreeMap::new(), Vec::new(), Vec::new());
    for _ in 0..20_000 {
        let bits = random.u32(..9);
        let (key, second) = (random.u32(..1 << bits), random.u8(..20));
        let (count, held) = models.entry((key, second / 10)).or_insert((0, None));
        let length = random.choice([None, Some(0), Some(9), Some(3_000), Some(5_000)]).unwrap();
        let change = length.map_or("drop".into(), |length| format!("hold {length}"));
        let end = if random.u8(..10) == 0 { "fail" } else { "" };
        if end.is_empty() {
            *count += 2;
            let answers = [format!("{held:?}"), format!("{}", *count - 1), count.to_string(), format!("{length:?}")];
            expected.extend(answers.map(|answer| format!("k{key} {answer}")));
            *held = length;
        }
        lines.push(format!("k{key}@{second} held; count; {change}; count; held; {end}"));
    }
    let project = Project::new();
    assert_by_key(&scripted(&project, stateful().windowed(fixed("10s")), &lines).workers(2).succeeds(), &expected);
}

#[test]
fn a_value_that_is_too_large_fails_alone_among_busy_neighbours() {
    let mut lines = vec!["a held; count"; 2_000];
    lines[1_500] = "a count; hold 2000";
    let expected: Vec<String> = (1..2_000).flat_map(|count| ["a None".into(), format!("a {count}")]).collect();
    let project = Project::new();
    scripted(&project, stateful().with("limits", json!({"element_size": "1KiB"})), &lines).succeeds().prints(&expected);
    project.assert_rejected(&[("count; hold 2000", "element_size")]);
}

#[test]
fn state_may_outgrow_the_guest_and_the_state_memory() {
    let keys = || (0..2_000).map(|key| format!("k{key}"));
    let mut lines = vec!["big push-many 100 10000".to_owned(); 12];
    lines.push("big put-many 3000 2000".into());
    lines.extend(keys().map(|key| format!("{key} count; push-many 2 1000")));
    lines.extend(keys().map(|key| format!("{key} count; sum")));
    lines.extend(["big empty; wipe; fail", "big sum; sum-map", "big drain-map; empty; sum; sum-map"].map(Into::into));
    let mut expected: Vec<String> = keys().flat_map(|key| ["1", "2", "2 1"].map(|it| format!("{key} {it}"))).collect();
    expected.extend(["big 1200 59400", "big 3000 4498500", "big 0 0", "big 0 0"].map(Into::into));

    for memory in ["1GiB", "1MiB"] {
        let project = Project::new();
        let small = stateful().with("limits", json!({"memory": "4MiB"}));
        assert_by_key(&scripted(&project, small, &lines).args(&["--state-memory", memory]).succeeds(), &expected);
        project.assert_rejected(&[("empty; wipe; fail", "told to fail")]);
    }
}

#[test]
fn an_element_that_writes_too_much_fails_alone() {
    let project = Project::new();
    let limited = stateful().with("limits", json!({"element_size": "1KiB", "output_size": "64KiB"}));
    let mut lines = vec!["a push-many 1 2000", "a push-many 100000 100"];
    // Together, but not alone, these pass the limit.
    lines.extend(["a push-many 20 1000"; 200]);
    lines.push("a sum");
    scripted(&project, limited, &lines).succeeds().prints(&["a 4000 38000"]);
    project.assert_rejected(&[("push-many 1 2000", "element_size"), ("push-many 100000 100", "output_size")]);
}

#[test]
fn each_window_has_its_own_state() {
    let lines = ["a@1 push 1; list", "a@11 push 11; list", "b@2 push 2; list", "a@6 push 6; list"];
    let project = Project::new();
    let outcome = scripted(&project, stateful().windowed(fixed("10s")), &lines).succeeds();
    assert_by_key(&outcome, &["a [1]", "a [11]", "a [1,6]", "b [2]"]);

    let outcome = scripted(&project, stateful().windowed(sliding("10s", "5s")), &lines).succeeds();
    let expected = ["a [1]", "a [1]", "a [11]", "a [11]", "a [1,6]", "a [11,6]", "b [2]", "b [2]"];
    assert_eq!(sorted(outcome.stdout.lines()), sorted(expected));

    scripted(&project, stateful().windowed(sessions("10s")), &lines).exits(2).says("session");
}

#[test]
fn state_lasts_for_the_allowed_lateness_and_later_elements_are_late() {
    let project = Project::new();
    project.write("in", envelopes(&["a@1 count", "b@12 count", "a@2 count", "b@16 count", "a@3 count; say late"]));
    let windowing = json!({"type": "fixed", "size": "10s", "allowed_lateness": "5s"});
    let source = read_envelopes("in").with("max_disorder", "0s");
    let (step, sink) = (stateful().windowed(windowing).reads(&["In"]), write_text("-").reads(&["Step"]));
    let expected = ["a 1", "a 2", "b 1", "b 2"];

    project.graph([source.clone(), step.clone(), sink.clone()]).exits(2).says("drop_late");
    let dropping = step.clone().with("drop_late", true);
    assert_by_key(&project.graph([source.clone(), dropping, sink.clone()]).succeeds(), &expected);
    let late = write_text("late").named("Late").reads(&["Step.late"]);
    assert_by_key(&project.graph([source, step, sink, late]).workers(3).succeeds(), &expected);
    assert_lines(&project.read("late"), &["count; say late"]);
}

#[test]
fn a_misused_handle_is_a_clear_error() {
    let project = Project::new();
    let lines = ["a undeclared", "a count; mistyped", "a push 1; keep", "a resume", "a later"];
    let outcome = scripted(&project, stateful(), &lines).workers(1).succeeds();
    outcome.prints(&["the state `count` can be used only in `process` and `on_timer`"]);
    project.assert_rejected(&[
        ("undeclared", "the state `other` is not in the plugin's `NEEDS`"),
        ("count; mistyped", "cannot read the state `count`: it was stored as another type"),
        ("resume", "the bag `bag` is being read by an iterator of an earlier element"),
    ]);
}

#[test]
fn a_log_line_has_the_trace_of_its_own_element_and_not_of_the_last_that_used_state() {
    let trace_id = "ab".repeat(16);
    let unsampled = json!({"traceparent": format!("00-{trace_id}-{}-00", "cd".repeat(8))});
    let pair = [
        json!({"key": "a", "value": "push 1; log with", "headers": unsampled}),
        json!({"key": "a", "value": "push 1", "headers": unsampled}),
        json!({"key": "a", "value": "log without"}),
    ];
    let project = Project::new();
    project.write_lines("in", &pair.iter().cycle().take(300).collect::<Vec<_>>());
    let run = project.chain([read_envelopes("in"), stateful(), write_text("-")]);
    let outcome = run.env("OTEL_TRACES_SAMPLER", "parentbased_always_off").succeeds().says_times(" without", 100);
    let traced: Vec<&str> = outcome.stderr.lines().filter(|line| line.contains(&trace_id)).collect();
    assert!(traced.len() == 100 && traced.iter().all(|line| line.ends_with(" with")), "{traced:?}");
}

#[test]
fn element_ids_differ_between_elements_and_are_the_same_in_every_run() {
    let mut lines: Vec<String> =
        (0..3_000).map(|index| format!("k{}@1 id; timer alarm 2; then id", index % 7)).collect();
    lines[1_500] = "k0@1 panic".into();
    let project = Project::new();
    let run =
        |workers| scripted(&project, stateful().windowed(sliding("10s", "5s")), &lines).workers(workers).succeeds();
    let first = run(1);
    let ids: BTreeSet<&str> = first.stdout.lines().map(|line| &line[3..]).filter(|id| *id != "alarm 2").collect();
    assert_eq!(ids.len(), 2 * (2_999 + 7));
    assert!(ids.iter().all(|id| id.len() == 32 && id.bytes().all(|digit| digit.is_ascii_hexdigit())), "{ids:?}");
    assert_eq!(sorted(run(3).stdout.lines()), sorted(first.stdout.lines()));
}

#[test]
fn a_plugin_with_no_sdk_has_state_timers_and_side_inputs() {
    let breaches = ["wrong kind", "wrong slot", "write a view"].map(|value| (value, "broke the contract"));
    let bad = [&[("fail", "told to fail"), ("trap", "trap")], &breaches[..]].concat();
    let mut lines = vec!["a@1 x".to_owned(), "b@2 y".into()];
    lines.extend(bad.iter().map(|(value, _)| format!("a@3 {value}")));
    lines.extend(["a@4 z", "c@15 w", "a@16 again"].map(Into::into));

    let project = Project::new();
    let outcome = project.write("in", envelopes(&lines)).graph([
        read_envelopes("in").with("max_disorder", "0s"),
        step("Create", "Plus").with("elements", json!(["+"])),
        do_fn("tally").catching().with("side_inputs", json!({"separator": "Plus"})).reads(&["In"]),
        write_text("-").reads(&["Step"]),
    ]);
    assert_by_key(&outcome.succeeds(), &["a quiet x+z +", "a quiet again +", "b quiet y +", "c quiet w +"]);
    project.assert_rejected(&bad);
}
