//! `--watch`.

use std::fs;
use std::os::unix::fs::symlink;

use dofn_tests::*;

fn watching<'a>(project: &'a Project, plugin: &str) -> Live<'a> {
    let step = step("DoFn", "Step").with("plugin", plugin);
    project.serve(project.chain([read_text("-"), step, write_text("-")]).args(&["--watch"]).patience(BUILD_PATIENCE))
}

#[track_caller]
fn assert_becomes(job: &mut Live<'_>, version: usize) {
    job.process.await_stderr(&format!("deployed #{version} chameleon {version}"));
    assert_eq!(job.exchange(&["x"]), [format!("{version} x")]);
}

#[test]
fn a_file_is_followed_however_it_is_replaced() {
    let project = Project::new();
    let link = |target: &str, name: &str| {
        symlink(target, project.path("new-link")).unwrap();
        fs::rename(project.path("new-link"), project.path(name)).unwrap();
    };
    project.chameleon("first/plugin.wasm", "v=1");
    link("first", "current");
    link("current/plugin.wasm", "plugin.wasm");
    let mut job = watching(&project, "plugin.wasm");
    assert_eq!(job.exchange(&["x"]), ["1 x"]);

    project.chameleon("first/plugin.wasm", "v=2");
    assert_becomes(&mut job, 2);
    project.chameleon("renamed", "v=3");
    fs::rename(project.path("renamed"), project.path("first/plugin.wasm")).unwrap();
    assert_becomes(&mut job, 3);
    project.chameleon("second/plugin.wasm", "v=4");
    link("second", "current");
    assert_becomes(&mut job, 4);

    fs::remove_file(project.path("plugin.wasm")).unwrap();
    job.process.await_stderr("No such file");
    let whole = fs::read(project.chameleon("whole", "v=5").path("whole")).unwrap();
    project.write("plugin.wasm", &whole[..whole.len() / 2]);
    job.process.await_stderr("not a valid WebAssembly component");
    assert_eq!(job.exchange(&["x"]), ["4 x"]);
    project.write("plugin.wasm", whole);
    assert_becomes(&mut job, 5);
    assert_eq!(job.versions()["history"].as_array().unwrap().last().unwrap()["by"], "watch");
}

#[test]
fn a_file_is_not_followed_without_the_flag() {
    let project = Project::new();
    let mut unwatched = project.live(project.first_version("v=1"));
    let mut watched = watching(&project, "plugin.wasm");
    watched.exchange(&["x"]);
    for version in 2..=3 {
        project.chameleon("plugin.wasm", &format!("v={version}"));
        assert_becomes(&mut watched, version);
    }
    assert_eq!(unwatched.exchange(&["x"]), ["1 x"]);
}

#[test]
fn a_source_folder_is_rebuilt_when_it_is_saved_and_a_mistake_stops_nothing() {
    let project = Project::new();
    let source = fs::read_to_string(root().join("tests/guests/shout/src/lib.rs")).unwrap();
    let source = source.replace("../../../wit", root().join("wit").to_str().unwrap());
    let manifest = fs::read_to_string(root().join("tests/guests/shout/Cargo.toml")).unwrap();
    project.write("plugin/Cargo.toml", manifest.replace("shout", "watched") + "[workspace]\n");
    project
        .write("plugin/Cargo.lock", fs::read(root().join("Cargo.lock")).unwrap())
        .write("plugin/src/lib.rs", &source);
    // The test guests have compiled its dependencies there already.
    symlink(root().join("target"), project.path("plugin/target")).unwrap();
    project.dofn(&["build", "plugin"]).patience(BUILD_PATIENCE).succeeds();
    let mut job = watching(&project, "plugin");
    assert_eq!(job.exchange(&["Quiet"]), ["QUIET"]);

    // Another test's build may hold the target folder's lock, so these wait as long as a build may take.
    let await_stderr = |job: &Live<'_>, text: &str| {
        while !eventually(|| job.process.stderr().contains(text)) {
            assert!(!job.process.has_ended(), "{}", job.process.stderr());
        }
    };
    project.write("plugin/src/lib.rs", source.replace("to_ascii_uppercase", "misspelt"));
    await_stderr(&job, "refused the new version");
    assert_eq!(job.exchange(&["Quiet"]), ["QUIET"]);
    project.write("plugin/src/lib.rs", source.replace("uppercase", "lowercase"));
    await_stderr(&job, "deployed #2");
    assert_eq!(job.exchange(&["Quiet"]), ["quiet"]);
    job.finish().says("misspelt").says_times("refused the new version", 1);
}
