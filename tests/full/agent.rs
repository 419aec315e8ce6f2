//! `plugins/agent` and the example that uses it, against a scripted chat-completions endpoint.

use std::collections::BTreeSet;
use std::fs;

use dofn_tests::*;

use crate::server::{Reply, Seen, Server};

/// It calls the tool that a prompt's first word names, if that ends in `!`, and otherwise repeats what it last read.
fn model(seen: &Seen) -> Reply {
    if seen.path != "/v1/chat/completions" {
        return Reply::new(
            if seen.path == "/broken" { 500 } else { 200 },
            format!("{} got {}", seen.path, seen.text()),
        );
    }
    let request: Value = serde_json::from_slice(&seen.body).unwrap();
    let messages = request["messages"].as_array().unwrap();
    let (prompt, last) = (messages.iter().find(|it| it["role"] == "user").unwrap(), messages.last().unwrap());
    let tool = prompt["content"].as_str().unwrap().split_once('!').map(|(tool, _)| tool);
    let (message, reason) = match tool.filter(|&tool| last == prompt || tool == "again") {
        Some(tool) => {
            let call =
                json!({"id": "call-1", "type": "function", "function": {"name": tool, "arguments": r#"{"a": 1}"#}});
            (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls")
        }
        None => (json!({"role": "assistant", "content": last["content"]}), "stop"),
    };
    let usage = json!({"prompt_tokens": 10 * messages.len(), "completion_tokens": 3});
    let choices = [json!({"message": message, "finish_reason": reason})];
    Reply::new(200, json!({"id": "chat-1", "model": "small-2", "choices": choices, "usage": usage}).to_string())
}

fn agent(server: &Server) -> Step {
    let tools = ["find", "again", "broken"].map(|name| json!({"name": name, "url": server.url(&format!("/{name}"))}));
    let params = json!({"url": server.url("/v1/chat/completions"), "model": "small", "system": "Be brief.",
        "prompt": "{{ask}} for {{ who.id }}", "tools": tools, "max_turns": 3, "options": {"temperature": 0}});
    do_fn("agent").with("params", params).with("allow", json!({"http": server.origin})).catching()
}

#[test]
fn each_turn_and_tool_call_has_a_span_with_its_model_and_tokens_and_no_text() {
    let (server, project) = (Server::start(model), Project::new());
    let (outcome, spans) =
        project.through(agent(&server), &[r#"{"ask": "find! private", "who": {"id": 7}}"#]).traced("always_on");
    let outcome = outcome.prints(&[r#"{"ask": "find! private", "who": {"id": 7},"answer":"/find got {\"a\":1}"}"#]);
    outcome.says("counter gen_ai.usage.input_tokens = 60");
    let paths = [
        ("", 1),
        (" > chat small", 2),
        (" > chat small > POST", 2),
        (" > execute_tool find", 1),
        (" > execute_tool find > POST", 1),
        (" > Write Out", 1),
    ];
    let paths = paths.map(|(path, count)| (format!("Read In > ProcessElement Step > invoke_agent{path}"), count));
    let above = [("Read In", 1), ("Read In > ProcessElement Step", 1)];
    assert_tree(&spans, &Vec::from_iter(paths.iter().map(|(path, count)| (path.as_str(), *count)).chain(above)));

    let keys =
        ["request.model", "response.model", "usage.input_tokens", "usage.output_tokens", "response.finish_reasons"];
    let about = |span: &Span| json!(keys.map(|key| &span.attributes[format!("gen_ai.{key}")]));
    let turns = Value::from_iter(spans.iter().filter(|span| span.name == "chat small").map(about));
    assert_eq!(turns, json!([["small", "small-2", 20, 3, ["tool_calls"]], ["small", "small-2", 40, 3, ["stop"]]]));
    assert_eq!(about(named(&spans, "invoke_agent")), json!(["small", null, 60, 6, null]));
    assert_eq!(named(&spans, "execute_tool find").attributes["gen_ai.tool.call.id"], "call-1");
    assert!(!format!("{spans:?}").contains("private"));

    let last: Value = serde_json::from_slice(&server.seen()[2].body).unwrap();
    assert_eq!(
        json!([last["temperature"], last["tools"][0]["function"]["name"], last["messages"][3]["tool_call_id"]]),
        json!([0, "find", "call-1"])
    );
}

#[test]
fn the_model_hears_of_its_own_mistakes_and_other_trouble_fails_the_element() {
    let (server, project) = (Server::start(model), Project::new());
    let ask = |ask: &str| json!({"ask": ask, "who": {"id": "a"}}).to_string();
    let lines = [ask("{{who}} \"x\""), ask("unknown!"), ask("again!"), ask("broken!"), r#"{"ask":"x"}"#.into()];
    let answers =
        project.through(agent(&server), &lines).succeeds().json().into_iter().map(|line| line["answer"].clone());
    assert_eq!(Value::from_iter(answers), json!(["{{who}} \"x\" for a", "Error: there is no tool called `unknown`"]));
    project.assert_rejected(&[(&lines[2], "max_turns"), (&lines[3], "answered 500"), (&lines[4], "no field `who.id`")]);
    assert_eq!(server.seen().iter().filter(|seen| seen.path == "/again").count(), 2);
}

#[test]
fn the_example_joins_its_branches_in_one_trace_for_each_ticket() {
    let (server, project) = (Server::start(model), Project::new());
    for file in ["examples/triage.yaml", "examples/tickets.jsonl"] {
        project.write(file, fs::read(root().join(file)).unwrap());
    }
    std::os::unix::fs::symlink(root().join("plugins"), project.path("plugins")).unwrap();
    let run = project.dofn(&["run", "examples/triage.yaml"]).env("LLM", &server.origin).env("MODEL", "small");
    let (_, spans) = run.patience(BUILD_PATIENCE).traced("always_on");
    let (results, tickets) =
        (json_lines(&project.read("examples/out/triage.jsonl")), json_lines(&project.read("examples/tickets.jsonl")));
    assert_eq!(results.len(), tickets.len());
    for ticket in &tickets {
        let result = results.iter().find(|result| result["id"] == ticket["id"]).unwrap();
        let is_about_it =
            |branch| result[branch][0]["answer"].as_str().unwrap().contains(ticket["text"].as_str().unwrap());
        assert!(["topic", "urgency", "reply"].map(is_about_it) == [true; 3], "{result}");
    }
    let traces: BTreeSet<_> = spans.iter().map(|span| &span.trace_id).collect();
    assert_eq!(traces.len(), tickets.len());
    for join in spans.iter().filter(|span| span.name == "CoGroupByKey Join") {
        assert!(join.links.len() == 2 && join.links.iter().all(|(target, _)| target.starts_with(&join.trace_id)));
    }
    assert_eq!(spans.iter().filter(|span| span.name == "CoGroupByKey Join").count(), tickets.len());
}
