//! `dofn new`, `build` and `profile`, as far as they need no other language's tools.

use dofn_tests::*;

#[test]
fn new_names_the_plugin_after_its_folder_and_replaces_nothing() {
    let project = Project::new();
    project.write("My Plugin 2/notes.txt", "mine").dofn(&["new", "My Plugin 2", "--lang", "python"]).succeeds();
    assert!(project.read("My Plugin 2/pyproject.toml").contains(r#"name = "my-plugin-2""#));
    assert!(project.read("My Plugin 2/.dofn/wit/worlds.wit").contains("package dofn:plugin"));
    project
        .write("My Plugin 2/plugin.py", "mine too")
        .dofn(&["new", "My Plugin 2", "--lang", "c"])
        .exits(2)
        .says("there already");
    assert_eq!([project.read("My Plugin 2/notes.txt"), project.read("My Plugin 2/plugin.py")], ["mine", "mine too"]);
    project.dofn(&["new", "other", "--lang", "cobol"]).exits(2).says("rust, python, js, go, c");
}

#[test]
fn a_build_names_the_tool_that_is_missing() {
    for (language, advice) in [("python", "need Python"), ("js", "need Node.js"), ("go", "need Go"), ("c", "need Zig")]
    {
        let project = Project::new();
        project.dofn(&["new", "it", "--lang", language]).succeeds();
        let build = project.dofn(&["build", "it"]).env("PATH", "").env("DOFN_CACHE_DIR", project.path("cache"));
        build.exits(1).says(advice).says("is not on the PATH");
    }
}

#[test]
fn no_package_is_fetched_by_our_own_name() {
    let cargo = "[package]\nname = \"it\"\n[lib]\npath = \"it.rs\"\ncrate-type = [\"cdylib\"]\n[dependencies]\ndofn = \"1\"\n[workspace]";
    for (source, manifest, text) in [
        ("plugin.js", "package.json", r#"{"dependencies": {"dofn": "1"}}"#),
        ("plugin.py", "pyproject.toml", "[project]\ndependencies = [\"DoFn>=1\"]"),
        ("plugin.py", "requirements.txt", "\u{feff}# ours\r\ndofn[all]\r\n"),
        ("it.rs", "Cargo.toml", cargo),
    ] {
        Project::new().write(source, "").write(manifest, text).dofn(&["build"]).exits(1).says("is not ours");
    }
}

#[test]
fn a_profile_shows_the_guests_functions_under_their_step() {
    let project = Project::new();
    let input = std::fs::read_to_string(root().join("examples/transactions.jsonl")).unwrap().repeat(100);
    let profile = || project.dofn(&["profile", &plugin("investigate"), "-o", "out.svg"]);
    assert_eq!(profile().stdin(input).succeeds().says("Wrote out.svg").stdout.lines().count(), 200_000);
    let svg = project.read("out.svg");
    assert!(svg.contains("<title>investigate (") && svg.contains("<title>dofn:plugin/bundle@0.1.0#process ("), "{svg}");
}
