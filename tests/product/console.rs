//! The console's figures, findings, traces and reports. `tests/full` drives its pages.

mod figures;
mod findings;
mod reports;

use dofn_tests::*;

/// Runs a job to its end, and gives its report.
#[track_caller]
fn reported(project: &Project, run: Run) -> (Outcome, Value) {
    (run.workers(2).args(&["--report", "report.json"]).succeeds(), json_lines(&project.read("report.json")).remove(0))
}

/// The item of a list that has this name.
#[track_caller]
fn item<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap_or_else(|| panic!("no {name} in {list}"))
}

/// A step of `misbehave` that is called by its name, as in `@Slow sleep 5`.
fn trickster(name: &str) -> Step {
    do_fn("misbehave").named(name).with("params", json!({"name": name}))
}
