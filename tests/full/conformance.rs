//! The cases in `tests/conformance/cases`, against each language's plugins beside them.

use std::collections::BTreeSet;

use dofn_tests::*;

use crate::server::{Reply, Server};
use crate::service::Service;

/// Each language's folder, and the file that its `elements` plugin crashes in.
const LANGUAGES: [(&str, &str); 5] =
    [("rust", "lib.rs"), ("python", "plugin.py"), ("js", "plugin.ts"), ("go", "plugin.go"), ("c", "plugin.c")];

fn built(language: &str, plugin: &str) -> String {
    let folder = root().join("tests/conformance").join(language).join(plugin);
    let build = Project::new().dofn(&["build", folder.to_str().unwrap()]).with(|it| it.current_dir(root()));
    build.patience(BUILD_PATIENCE).succeeds().stdout.trim_end().into()
}

/// Removes what a language says in its own words: its errors, their stacks, and the name of its package.
fn neutral(result: &mut Value) {
    match result {
        Value::Array(items) => items.iter_mut().for_each(neutral),
        Value::Object(fields) => {
            let is_log = fields.contains_key("level");
            fields
                .retain(|name, _| !name.starts_with("exception.") && name != "fails" && (name != "message" || is_log));
            fields.values_mut().for_each(neutral);
        }
        _ => {}
    }
}

/// Every language must pass the cases, and give the same results even where they say nothing.
fn conform(plugin: &str, cases: &str, languages: &[(&str, &str)], variables: &[(&str, &str)]) {
    let (cases, mut first) = (root().join("tests/conformance/cases").join(cases), None);
    for &(language, source) in languages {
        let project = Project::new();
        let test = project.dofn(&["test", &built(language, plugin), "--print", "--cases", cases.to_str().unwrap()]);
        let outcome = test.env("SOURCE", source).with(|it| it.envs(variables.iter().copied())).finish();
        assert_eq!(outcome.status, 0, "in {language}:\n{}", outcome.stderr);
        let mut results = outcome.json();
        results.iter_mut().for_each(neutral);
        for (own, rusts) in results.iter().zip(first.get_or_insert_with(|| results.clone())) {
            assert!(own == rusts, "{language} gave\n{own}\nand Rust\n{rusts}");
        }
    }
}

#[test]
fn elements_outputs_and_telemetry() {
    conform("elements", "elements.yaml", &LANGUAGES, &[]);
}

#[test]
fn libraries_spans() {
    conform("elements", "library.yaml", &LANGUAGES[..4], &[]);
}

#[test]
fn state_timers_and_side_inputs() {
    conform("keyed", "keyed.yaml", &LANGUAGES, &[]);
}

#[test]
fn groups() {
    conform("groups", "groups.yaml", &LANGUAGES, &[]);
}

#[test]
fn combiners() {
    conform("combiner", "combiner.yaml", &LANGUAGES, &[]);
}

pub fn server() -> Server {
    Server::start(|seen| match seen.path.as_str() {
        "/echo" => Reply::new(200, format!("{} {}", seen.header("x-own"), seen.text()))
            .header("x-seen", &seen.header("content-type")),
        "/a.B/Echo" => Reply::grpc(&[[seen.message(), b" ", seen.header("x-own").as_bytes()].concat()], 0, ""),
        "/a.B/Three" => Reply::grpc(&["one", "", "three"], 0, ""),
        "/a.B/Cut" => Reply::grpc(&["one"], 14, "gone"),
        "/a.B/Missing" => Reply::grpc(&[""; 0], 5, "no"),
        other => Reply::new(404, format!("no such {}", other.split_once('?').unwrap_or_default().1)),
    })
}

#[test]
fn calls() {
    let (server, postgres) = (server(), Service::start("postgres", &[]));
    let url = format!("postgres://postgres@{}/postgres", postgres.address);
    conform("elements", "calls.yaml", &LANGUAGES, &[("ORIGIN", &server.origin), ("POSTGRES", &url)]);
}

fn passes(language: &str, case: Value) {
    let project = Project::new();
    project
        .write("case.yaml", case.to_string())
        .dofn(&["test", &built(language, "elements"), "--cases", "case.yaml"])
        .succeeds();
}

#[test]
fn the_standard_http_clients_of_js_and_go_call_through_the_host() {
    let server = server();
    let expect = json!({
        "output": [{"value": r#"200 application/json own {"n":1}"#}],
        "spans": [{"children": [{"name": "Ask", "children": [{"name": "POST"}]}]}],
    });
    for language in ["js", "go"] {
        let input = json!([{"value": format!("standard {}", server.url("/echo"))}]);
        passes(language, json!({"name": "it", "allow": {"http": server.origin}, "input": input, "expect": expect}));
    }
}

#[test]
fn rusts_tracing_crate_makes_spans_events_and_logs() {
    let events = json!([{"name": "noted", "attributes": {"size": 2}}]);
    let span = json!({"name": "instrumented", "attributes": {"number": 7, "later": true}, "events": events, "children": [{"name": "inner"}]});
    let logs = json!([{"message": "noted size=2"}, {"message": "teardown"}]);
    let expect = json!({"output": [{"span": "inner"}], "spans": [{"children": [span]}], "logs": logs});
    passes("rust", json!({"name": "it", "input": [{"value": "instrumented"}], "expect": expect}));
}

#[test]
fn python_imports_modules_and_reads_packages_data_while_it_runs() {
    let expect = json!({"output": [{"value": "\"2026-07-01T00:00:00+05:45\""}]});
    passes("python", json!({"name": "it", "input": [{"value": "zone Asia/Kathmandu"}], "expect": expect}));
}

#[test]
fn the_c_sdk_reads_json_as_serde_does() {
    let mut random = fastrand::Rng::with_seed(9);
    let pieces =
        ["[", "]", "{", "}", ",", ":", " ", "\"", "\\", "\"k\"", "\"é\\n\"", "\"\\u00e9\\ud83d\\ude42\"", "\\u12"];
    let pieces = [
        &pieces[..],
        &["\"sixteen or more plain bytes\"", "0", "-", "12", ".", ".25", "e3", "123456789012", "true", "nul"],
    ]
    .concat();
    let mut list = || (0..random.usize(1..6)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
    let mut objects: Vec<String> = (0..20_000).map(|_| format!(r#"{{"lis": 1, "li\u0073t": [{}]}}"#, list())).collect();
    // JSON has no such limit.
    objects
        .retain(|it| !serde_json::from_str::<Value>(it).is_err_and(|error| error.to_string().contains("out of range")));

    let project = Project::new();
    let lines: Vec<_> = objects.iter().map(|object| format!("unpack {object}")).collect();
    let step = step("DoFn", "C").with("plugin", built("c", "elements")).catching();
    let outcome = project.write_lines("in", &lines).chain([read_text("in"), step, write_envelopes("-")]).succeeds();
    let parsed: Vec<_> = objects.iter().map(|object| serde_json::from_str::<Value>(object)).collect();
    let refused =
        lines.iter().zip(&parsed).filter(|(_, parsed)| parsed.is_err()).map(|(line, _)| json!(line).to_string());
    let rejected = project.rejects().iter().map(|reject| format!("{}\n", reject["value"])).collect::<String>();
    assert_lines(&rejected, &Vec::from_iter(refused));

    let items = parsed.iter().flatten().flat_map(|object| object["list"].as_array().unwrap());
    let expected: Vec<_> = items.filter(|item| item.is_number() || item.is_string()).collect();
    assert!(expected.len() > 500 && outcome.json().len() == expected.len());
    for (found, expected) in outcome.json().iter().map(|output| &output["value"]).zip(expected) {
        let is_same = match expected {
            Value::String(text) => {
                found == expected || serde_json::from_str::<Value>(text).is_ok_and(|it| it == *found)
            }
            // serde_json's own floats may be off by one bit.
            _ => {
                (found.as_f64().unwrap() - expected.as_f64().unwrap()).abs() <= expected.as_f64().unwrap().abs() * 1e-15
            }
        };
        assert!(is_same, "{found} for {expected}");
    }
}

#[test]
fn instances_differ_in_their_random_numbers_and_clocks_are_live() {
    for (language, _) in LANGUAGES {
        let (file, project) = (built(language, "elements"), Project::new());
        let before = jiff::Timestamp::now().as_second();
        let run = |_| project.dofn(&["run", "--plugin", &file]).stdin("random\nclock\n").succeeds().json();
        let runs: Vec<_> = (0..3).map(run).collect();
        assert_eq!(BTreeSet::from_iter(runs.iter().map(|run| run[0].to_string())).len(), 3, "{language}: {runs:?}");
        let span = before..=jiff::Timestamp::now().as_second();
        assert!(runs.iter().all(|run| span.contains(&run[1].as_i64().unwrap())), "{language}: {runs:?}");
    }
}
