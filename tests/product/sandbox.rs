//! A guest that misbehaves costs only the element at fault, and reaches nothing outside its sandbox.

use std::io::ErrorKind;

use dofn_tests::*;

/// Puts each bad element deep among good ones, and asserts that it alone fails, for its reason.
#[track_caller]
pub fn assert_only_these_fail(step: Step, bad: &[(&str, &str)]) -> Outcome {
    const GAP: usize = 700;
    let (project, good) = (Project::new(), numbered(GAP * (bad.len() + 1)));
    let mut lines = good.clone();
    for (position, (value, _)) in bad.iter().enumerate() {
        lines.insert(GAP * (position + 1), value.to_string());
    }
    let outcome = project.through(step.catching(), &lines).workers(2).succeeds();
    project.assert_rejected(bad);
    outcome.prints(&good).counts("Step", [lines.len(), good.len(), bad.len()])
}

#[test]
fn an_error_undoes_its_outputs_and_needs_no_restart() {
    let bad = [("!error", "told to fail"), ("!emit-then error", "told to fail")];
    assert_only_these_fail(do_fn("misbehave"), &bad).says_times("restarts", 0);
}

#[test]
fn a_crash_costs_one_element() {
    let bad = [
        ("panic", "told to panic"),
        ("!emit-then panic", "told to panic"),
        ("!abort", "the plugin trapped"),
        ("!recurse", "stack"),
        ("!exit 0", "xit"),
        ("!exit 3", "xit"),
    ];
    assert_only_these_fail(do_fn("misbehave"), &bad);
}

#[test]
fn a_file_of_nothing_but_crashes_comes_to_an_end() {
    let project = Project::new();
    let lines = ["panic", "!abort"].repeat(100);
    project.through(do_fn("misbehave").catching(), &lines).succeeds().prints_nothing();
    project.assert_rejected(&[("panic", "told to panic"), ("!abort", "trapped")].repeat(100));
}

fn chat_around_crashes() -> (Outcome, Vec<Span>, Vec<String>) {
    let lines = numbered_with(1_000, &[(400, "panic"), (800, "!abort")]);
    let step = do_fn("misbehave").with("params", json!({"chatty": true})).catching();
    let (outcome, spans) = Project::new().through(step, &lines).workers(1).traced("always_on");
    (outcome.unattributed(), spans, lines)
}

#[test]
fn a_crash_repeats_no_span_log_or_metric_of_its_neighbours() {
    let (outcome, spans, lines) = chat_around_crashes();
    let logged = outcome.messages("INFO   [Step] ").into_iter().map(|line| line.split_once(" logged ").unwrap().1);
    assert_eq!(logged.collect::<Vec<_>>(), lines);
    outcome.says("Step: counter seen = 998\n");
    let tree = [
        ("Read In", 1_000),
        ("Read In > ProcessElement Step", 1_000),
        ("Read In > ProcessElement Step > Chat", 1_000),
        ("Read In > ProcessElement Step > Write Out", 998),
        ("Read In > ProcessElement Step > Write Rejects", 2),
    ];
    assert_tree(&spans, &tree);
}

#[test]
fn a_crash_repeats_nothing_that_its_neighbours_printed() {
    let (outcome, _, lines) = chat_around_crashes();
    assert_lines(&(outcome.messages("stdout [Step] printed ").join("\n") + "\n"), &lines);
}

#[test]
fn a_guest_has_no_files_environment_or_network() {
    let project = Project::new();
    let (tcp, tcp_address) = listen();
    let attempts = [
        "!read in".into(),
        format!("!read {}", project.path("in").display()),
        format!("!write {}", project.path("escaped").display()),
        "!list .".into(),
        "!environment".into(),
        "!arguments".into(),
        "!stdin".into(),
        format!("!connect {tcp_address}"),
        "!bind-udp".into(),
        "!listen".into(),
        "!resolve".into(),
    ];
    let run = project.through(do_fn("misbehave").catching(), &attempts).env("SECRET", "1").stdin("secret\n");
    // With no restarts, each attempt was made and refused, and none was a trick that the guest lacks.
    run.succeeds().prints_nothing().counts("Step", [attempts.len(), 0, attempts.len()]).says_times("restarts", 0);
    assert_eq!(project.files(), ["in", "pipeline.yaml", "rejects.jsonl"]);
    tcp.set_nonblocking(true).unwrap();
    assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_guest_cannot_pass_its_text_off_as_the_hosts_or_control_the_terminal() {
    let outcome = Project::new().through(do_fn("misbehave"), &["!forge-log"]).succeeds();
    outcome.says("error: forged").says_times("\nerror: forged", 0).says_times("\x1b", 0);
}
