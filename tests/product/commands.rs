//! The commands, their arguments and their exit statuses.

use std::fs;

use dofn_tests::*;
use sha2::{Digest, Sha256};

#[test]
fn the_fraud_example_scores_every_transaction_and_shows_a_table_and_a_trace() {
    let project = Project::new();
    for file in ["examples/fraud.yaml", "examples/transactions.jsonl"] {
        project.write(file, fs::read(root().join(file)).unwrap());
    }
    std::os::unix::fs::symlink(root().join("plugins"), project.path("plugins")).unwrap();
    let outcome = project.dofn(&["run", "examples/fraud.yaml"]).patience(BUILD_PATIENCE).succeeds().prints_nothing();

    let input = project.read("examples/transactions.jsonl");
    let score = |line: &str| {
        let tx: Value = serde_json::from_str(line).ok()?;
        let score =
            (tx["amount"].as_f64()? / 100.0).floor() as i64 + if tx["country"].as_str()? == "US" { 0 } else { 20 };
        Some(json!({"id": tx["id"], "account": tx["account"], "score": score, "ts": tx["ts"]}).to_string())
    };
    let (all, scores) = (input.lines().count(), input.lines().filter_map(score).collect::<Vec<_>>());
    assert_lines(&project.read("examples/out/scores.jsonl"), &scores);
    assert_eq!(project.read("examples/out/rejects.jsonl").lines().count(), all - scores.len());
    let outcome = outcome.says("fraud ran for").counts("Score", [all, scores.len(), all - scores.len()]);
    outcome.says("\nRead Transactions").says("\n└─ ProcessElement Score").says("InvestigateTransactionDoFn:Analyze");
}

#[test]
fn investigate_passes_on_a_time_in_either_spelling() {
    let transaction = |ts| format!(r#"{{"id":"t","account":"a","amount":-0.5,"country":"FR","ts":{ts}}}"#) + "\n";
    let run = |ts| Project::new().dofn(&["run", "--plugin", &plugin("investigate")]).stdin(transaction(ts)).finish();
    for ts in ["-5", r#""2026-09-21T14:13:20Z""#] {
        run(ts).exited(0).prints(&[format!(r#"{{"id":"t","account":"a","score":19,"ts":{ts}}}"#)]);
    }
    run("null").exited(1).says("expected a time");
}

#[test]
fn one_plugin_runs_from_standard_input_to_standard_output() {
    let project = Project::new();
    let run = |name| project.dofn(&["run", "--plugin", &plugin(name)]);
    run("passthrough").stdin("a\n\nb").succeeds().prints(&["a", "", "b"]).counts("passthrough", [3, 3, 0]);
    run("passthrough").succeeds().prints_nothing();
    run("showcase").args(&["--params", r#"{"greeting": "hi"}"#]).stdin("greet you\n").succeeds().prints(&["hi you"]);
    run("misbehave").stdin("a\n!error\nb\n").exits(1).prints(&["a"]).says("stdin:2: told to fail");
    assert_eq!(run("passthrough").args(&["--quiet"]).stdin("a\n").succeeds().prints(&["a"]).stderr, "");
}

#[test]
fn a_wrong_command_exits_with_2() {
    let (project, plugin) = (Project::new(), plugin("passthrough"));
    for (arguments, cause) in [
        (&[][..], "Usage"),
        (&["runn"], "'run'"),
        (&["run"], "PIPELINE"),
        (&["run", "missing.yaml"], "cannot read missing.yaml"),
        (&["run", &plugin], "is a plugin, not a pipeline"),
        (&["run", "pipeline.yaml", "--plugin", &plugin], "cannot be used with"),
        (&["run", "--plugin", &plugin, "--workers", "0"], "--workers"),
        (&["run", "--plugin", &plugin, "--params", "{"], "--params is not JSON"),
        (&["run", "--plugin", &plugin, "--otel-properties", "otel.traces.sampler=often"], "often"),
        (&["check", "missing.yaml"], "cannot read missing.yaml"),
        (&["build", "missing"], "missing is not a folder"),
        (&["inspect", "missing.wasm"], "cannot use missing.wasm as a plugin"),
    ] {
        project.dofn(arguments).exits(2).prints_nothing().says(cause);
    }
}

#[test]
fn check_validates_and_runs_nothing() {
    let project = Project::new();
    let failing = do_fn("misbehave").with("params", json!({"setup": "panic"}));
    drop(project.write("in", "panic\n").chain([read_text("in"), failing, write_text("out/result")]));
    project.dofn(&["check", "pipeline.yaml"]).succeeds().prints_nothing().says("misbehave 0.1.0").says("is valid");
    assert_eq!(project.files(), ["in", "pipeline.yaml"]);
}

#[test]
fn what_is_no_plugin_is_refused_at_the_start_and_named_for_what_it_is() {
    let project = Project::new();
    let whole = fs::read(plugin("passthrough")).unwrap();
    for (bytes, cause) in [
        (&b"print('hello')"[..], "it is not WebAssembly"),
        (b"", "it is empty"),
        (b"\0asm\x01\0\0\0", "it is a core WebAssembly module"),
        (b"\0asm\x0d\0\x01\0", "it is a component for another contract"),
        (&whole[..whole.len() / 2], "it is not a valid WebAssembly component"),
    ] {
        let step = step("DoFn", "Step").with("plugin", "odd.wasm");
        project.write("odd.wasm", bytes).through(step, &["a"]).exits(2).prints_nothing().says(cause);
        for command in [&["check", "pipeline.yaml"][..], &["inspect", "odd.wasm"], &["run", "--plugin", "odd.wasm"]] {
            project.dofn(command).exits(2).says("odd.wasm").says(cause);
        }
    }
    project.dofn(&["run", "--plugin", "."]).exits(2).says("it has no Cargo.toml");
}

#[test]
fn build_copies_a_component_that_inspect_describes() {
    let project = Project::new();
    let build = project.dofn(&["build", &plugin_source("showcase"), "-o", "dist/it.wasm"]);
    build.patience(BUILD_PATIENCE).succeeds().prints(&["dist/it.wasm"]);
    let digest = hex(&Sha256::digest(fs::read(project.path("dist/it.wasm")).unwrap()));
    let inspect = |path: &str| {
        project.dofn(&["inspect", path]).succeeds().stdout.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let facts = inspect("dist/it.wasm");
    assert!(facts.starts_with(&format!("name showcase version 0.1.0 digest sha256:{digest} ")), "{facts}");
    for fact in ["export bundle", "input text/plain", "outputs (main), left, right", "dofn:plugin/tracing@0.1.0"] {
        assert!(facts.contains(fact), "{fact} is not in {facts}");
    }
    assert_eq!(inspect(&plugin_source("showcase")), facts);
    assert!(inspect(&plugin("shout")).contains("export element"));
}

#[test]
fn a_plugin_that_does_not_compile_fails_with_the_compilers_message() {
    let project = Project::new();
    project.write("Cargo.toml", "package = {name = 'broken', edition = '2024'}\nlib = {crate-type = ['cdylib']}");
    project.write("src/lib.rs", "compile_error!(\"not finished\");");
    project
        .dofn(&["build"])
        .patience(BUILD_PATIENCE)
        .exits(1)
        .prints_nothing()
        .says("not finished")
        .says("src/lib.rs:1");
}

#[test]
fn compiled_code_is_cached_and_a_damaged_cache_does_no_harm() {
    let project = Project::new();
    let run = || {
        let run = project.dofn(&["run", "--plugin", &plugin("shout")]).env("DOFN_CACHE_DIR", project.path("cache"));
        run.stdin("a\n").succeeds().prints(&["A"]);
    };
    run();
    let (mut folders, mut files) = (vec![project.path("cache")], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() { folders.push(path) } else { files.push(path) }
        }
    }
    let code = files.iter().max_by_key(|file| file.metadata().unwrap().len()).expect("nothing was cached");
    let written = || code.metadata().unwrap().modified().unwrap();
    let first = written();
    run();
    assert_eq!(written(), first, "the plugin was compiled again");
    fs::write(code, "damaged").unwrap();
    run();
}

#[test]
fn every_command_has_an_example_and_a_completion() {
    let project = Project::new();
    project.write("completions", project.dofn(&["completions", "bash"]).succeeds().stdout);
    let complete =
        "source completions; COMP_WORDS=(dofn ''); COMP_CWORD=1; _dofn dofn '' dofn; printf '%s\\n' ${COMPREPLY[@]}";
    let offered = project.command("bash").args(&["-c", complete]).succeeds().stdout;
    let commands =
        Vec::from_iter(offered.lines().filter(|word| !word.starts_with('-') && !["help", "beam"].contains(word)));
    assert!(commands.contains(&"rollback"), "{offered}");
    for command in commands {
        let help = project.dofn(&[command, "--help"]).succeeds().stdout;
        assert!(
            help.split_once("Example").is_some_and(|(_, rest)| rest.contains(&format!("dofn {command}"))),
            "{help}"
        );
    }
}
