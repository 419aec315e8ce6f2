//! The examples of the manual, except those for other languages and for Beam.

use std::fs;
use std::path::Path;

use dofn_tests::*;

use crate::calls::server::{Reply, Server};

#[test]
fn the_examples_print_what_the_manual_shows() {
    let pages =
        root().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|page| page.is_file());
    // The folders are kept, so that plugins are not built again for each run.
    let (echo, folder) = (Server::start(Reply::echo), Path::new(env!("CARGO_TARGET_TMPDIR")).join("docs"));
    let run = |page: std::path::PathBuf| {
        let own = folder.join(page.file_stem().unwrap());
        fs::create_dir_all(&own).unwrap();
        run_examples(&page, &own, &echo.origin)
    };
    let commands: usize = pages.filter(|page| !page.ends_with("beam.md")).map(run).sum();
    assert!(commands >= 10, "only {commands} examples were found");
}
