//! Deploys in a job with `--state`.

use std::fs;

use dofn_tests::*;

use super::{keyed, with_keys};

fn start(project: &Project, step: Step) -> Live<'_> {
    project.serve(keyed(project, step).args(&["--state", "state"]))
}

/// The output for one more element of the one key.
fn next(job: &mut Live<'_>) -> String {
    job.exchange(&with_keys(0..1, 1)).remove(0)
}

#[test]
fn a_restart_resumes_on_the_deployed_version_with_its_params_and_its_states() {
    let project = Project::new();
    let step = project.first_version("v=1 need=value:n");
    let job = start(&project, step.clone());
    job.deploy("v=2 need=value:added need=value:n").args(&["--params", r#"{"p":1}"#]).succeeds();
    job.deploy("v=3 need=value:added need=value:n").args(&["--canary", "100%"]).succeeds();
    fs::remove_file(project.path("next.wasm")).unwrap();
    job.process.kill();

    let without_console = keyed(&project, step.clone()).args(&["--state", "state"]).stdin(r#"{"key":"k0","value":0}"#);
    without_console.succeeds().prints(&[r#"2{"p":1} 0 added=1 n=1"#]).says("Step: resumed on #2 chameleon 2");

    let mut job = start(&project, step.clone());
    assert_eq!(next(&mut job), r#"2{"p":1} 0 added=2 n=2"#);
    job.command("rollback").succeeds();
    assert_eq!(next(&mut job), "1 0 n=3");
    job.finish();

    let mut job = start(&project, step);
    assert_eq!(next(&mut job), "1 0 n=4");
    job.deploy("v=4 need=value:other need=value:n need=value:added").succeeds();
    assert_eq!(next(&mut job), "4 0 added=3 n=5 other=1");
    assert_eq!(job.versions()["history"].as_array().unwrap().len(), 8);
}

#[test]
fn a_pipeline_that_was_changed_since_the_deploy_wins() {
    let project = Project::new();
    let step = project.first_version("v=1 need=value:n");
    let job = start(&project, step.clone());
    job.deploy("v=2 need=value:n name=renamed").succeeds();
    job.deploy("v=3 need=value:n setup=fail").exits(1);
    job.finish();

    // What the job has refused is no change, though it is now the pipeline's.
    project.chameleon("plugin.wasm", "v=3 need=value:n setup=fail");
    let mut job = start(&project, step.clone());
    assert_eq!(next(&mut job), "2 0 n=1");
    job.finish();

    project.chameleon("plugin.wasm", "v=4 need=value:n name=renamed");
    let mut job = start(&project, step.clone());
    assert_eq!(next(&mut job), "4 0 n=2");
    job.command("rollback").succeeds();
    assert_eq!(next(&mut job), "2 0 n=3");
    job.finish().says("the pipeline's plugin or params have changed since #2 was deployed");

    let mut job = start(&project, step.with("params", json!({"p": 1})));
    assert_eq!(next(&mut job), r#"4{"p":1} 0 n=4"#);
}

#[test]
fn damage_to_the_saved_deploys_is_an_error_that_says_what_to_remove() {
    let project = Project::new();
    let step = project.first_version("v=1");
    let job = start(&project, step.clone());
    job.deploy("v=2").succeeds();
    let digest = job.figures("plugin")[1]["digest"].as_str().unwrap().replace("sha256:", "");
    job.finish();

    let folder = project.path("state/deploys").read_dir().unwrap().next().unwrap().unwrap().path();
    let resume = || keyed(&project, step.clone()).args(&["--state", "state"]).stdin(r#"{"value":0}"#);
    fs::copy(project.path("plugin.wasm"), folder.join(digest + ".wasm")).unwrap();
    resume().exits(2).says("the copy of its file is damaged").says("remove state/deploys/");
    let history = fs::read_to_string(folder.join("history.json")).unwrap();
    let damages = [
        (history[..history.len() / 2].to_owned(), "it is damaged"),
        (history.replace(r#""serving":2"#, r#""serving":9"#), "it is damaged"),
        (history.replace(r#""format":1"#, r#""format":2"#), "a later version of dofn"),
    ];
    for (text, reason) in damages {
        fs::write(folder.join("history.json"), text).unwrap();
        resume().exits(2).says(reason);
    }
    fs::remove_dir_all(folder).unwrap();
    resume().succeeds().prints(&["1 0"]);
}

#[test]
fn a_restart_takes_the_version_that_was_refused_for_needing_one() {
    let project = Project::new();
    let step = project.first_version("v=1");
    let job = start(&project, step.clone());
    job.deploy("v=2").succeeds();
    job.deploy("v=3 need=value:n").exits(1).says("that takes a restart");
    job.finish();
    project.chameleon("plugin.wasm", "v=3 need=value:n");
    assert_eq!(next(&mut start(&project, step)), "3 0 n=1");
}
