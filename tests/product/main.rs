//! The tests of the `dofn` command that need nothing but Rust.

mod calls;
mod cases;
mod checkpoints;
mod combine;
mod combiners;
mod commands;
mod console;
mod contract;
mod csv;
mod envelopes;
mod examples;
mod export;
mod failures;
mod files;
mod graph;
mod group_spans;
mod groups;
mod limits;
mod outputs;
mod plugin_groups;
mod plugins;
mod propagation;
mod sandbox;
mod side_inputs;
mod spans;
mod state;
mod streams;
mod swaps;
mod timers;
mod triggers;
mod watermarks;
mod windows;

use dofn_tests::root;

#[test]
fn every_guest_has_a_test() {
    let entries = |folder| root().join(folder).read_dir().unwrap().map(Result::unwrap);
    let files = entries("tests/product").chain(entries("tests/full"));
    let tests: String = files.filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect();
    for guest in entries("tests/guests") {
        assert!(tests.contains(&format!("do_fn({:?})", guest.file_name())), "no test runs {}", guest.path().display());
    }
}
