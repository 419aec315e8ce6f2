//! What users install: the archive, the wheel, and the schema for their editors.

use dofn_tests::*;

use crate::service::built;

#[test]
fn the_archive_and_the_wheel_each_give_a_dofn_that_makes_builds_tests_and_runs_a_plugin() {
    let project = Project::new();
    let pack = ["dist", "--into", ".", "--binary", &dofn_binary().display().to_string()].map(String::from);
    project.command(built("XTASK")).with(|it| it.args(pack)).patience(BUILD_PATIENCE).succeeds();
    let script = "
        tar -xzf dofn-*.tar.gz --strip-components=1 --one-top-level=archive
        python3 -m venv wheel && wheel/bin/pip install --quiet --no-index dofn-*.whl
        for dofn in $PWD/archive/dofn $PWD/wheel/bin/dofn; do
            rm -rf made && $dofn new made --lang c && $dofn build made && $dofn test made && $dofn run made/pipeline.yaml
        done";
    let outcome = project.command("bash").args(&["-euc", script]).patience(BUILD_PATIENCE).succeeds();
    outcome.says_times(" ran for ", 2);
    assert!(project.read("archive/CRATES").contains("wasmtime v"));
}

#[test]
fn the_schema_takes_every_pipeline_of_the_manual_and_no_misspelt_one() {
    let project = Project::new();
    project.write("schema.json", project.dofn(&["schema"]).succeeds().stdout);
    let texts = |folder| {
        root().join(folder).read_dir().unwrap().filter_map(|it| std::fs::read_to_string(it.unwrap().path()).ok())
    };
    let blocks = texts("docs").flat_map(|page| {
        Vec::from_iter(page.split("```").filter_map(|it| Some(it.strip_prefix("yaml\n")?.to_owned())))
    });
    let good = blocks.chain(texts("examples")).chain(texts("tests/browser"));
    let good = Vec::from_iter(
        good.filter(|text| text.lines().any(|line| line == "pipeline:") && !text.contains("providers:")),
    );
    assert!(good.len() > 12, "{}", good.len());
    let mistakes = [
        ("path:", "paht:"),
        ("type: DoFn", "type: Dofn"),
        ("type: sliding", "type: slide"),
        ("fn: sum", "fn: total"),
        ("concurrency: 16", "concurrency: many"),
        ("input: Score\n", "inputs: Score\n"),
        ("http:", "https:"),
    ];
    let bad = mistakes.map(|(right, wrong)| include_str!("../browser/fraud.yaml").replace(right, wrong));
    let names = numbered(bad.len() + good.len());
    names.iter().zip(bad.iter().chain(&good)).for_each(|(name, text)| _ = project.write(name, text));
    let validate = project
        .command("node")
        .with(|it| it.arg(root().join("tests/full/validate.mjs")).arg("schema.json").args(&names));
    let outcome = validate.succeeds();
    assert_eq!(Vec::from_iter(outcome.stdout.lines()), names[..bad.len()], "{}", outcome.stderr);
}
