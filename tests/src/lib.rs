//! What the whole-product tests share. They run the real `dofn` binary in a temporary folder, as a user would.
//!
//! A [`Project`] is that folder. It makes a [`Run`], which ends in an [`Outcome`] or is spawned as a [`Process`].
//! Every helper panics on trouble, and every process is killed if it outlives its test or its time limit.

mod docs;
mod live;
mod outcome;
mod paced;
mod panes;
mod process;
mod project;
mod receiver;
mod spans;
mod steps;

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

pub use docs::run_examples;
pub use live::Live;
pub use outcome::{Outcome, assert_lines, assert_unordered, json_lines};
pub use paced::{Paced, resumed_after};
pub use panes::{Pane, assert_panes, events, payments};
pub use process::{Process, Run};
pub use project::Project;
pub use receiver::{ClosedPort, Receiver, hex, listen};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use spans::{Span, assert_tree, named};
pub use steps::*;

/// How long anything may take before it counts as a hang.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// The first build on a machine may also have to provide the Wasm target.
pub const BUILD_PATIENCE: Duration = Duration::from_secs(900);

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The binary under test: `$DOFN_BIN`, else the one that Cargo built with the tests' own profile.
pub fn dofn_binary() -> PathBuf {
    let beside_tests = || env::current_exe().unwrap().ancestors().nth(2).unwrap().join("dofn");
    let binary = env::var_os("DOFN_BIN").map_or_else(beside_tests, PathBuf::from);
    assert!(binary.is_file(), "{} is missing; run `cargo xtask test`, or build it or set DOFN_BIN", binary.display());
    binary.canonicalize().unwrap()
}

/// The source folder of a shipped plugin or a test guest.
pub fn plugin_source(name: &str) -> String {
    let folders = ["plugins", "tests/guests"].map(|parent| root().join(parent).join(name));
    let found = folders.into_iter().find(|folder| folder.is_dir());
    found.unwrap_or_else(|| panic!("no plugin is called `{name}`")).display().to_string()
}

/// The `.wasm` file of a shipped plugin or a test guest, built on first use.
pub fn plugin(name: &str) -> String {
    static BUILT: Mutex<BTreeMap<String, Arc<OnceLock<String>>>> = Mutex::new(BTreeMap::new());
    let build = || {
        let built = Project::new().dofn(&["build", &plugin_source(name)]).patience(BUILD_PATIENCE).succeeds();
        built.stdout.trim_end().to_owned()
    };
    let built = BUILT.lock().unwrap().entry(name.into()).or_default().clone();
    built.get_or_init(build).clone()
}

/// Polls until `condition` holds, and says whether it did within [`PATIENCE`].
#[must_use]
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

/// The lines `1` to `count`, so that each is its own line number.
pub fn numbered(count: usize) -> Vec<String> {
    (1..=count).map(|number| number.to_string()).collect()
}

/// As [`numbered`], with other text on the given lines.
pub fn numbered_with(count: usize, exceptions: &[(usize, &str)]) -> Vec<String> {
    let mut lines = numbered(count);
    exceptions.iter().for_each(|&(line, text)| lines[line - 1] = text.into());
    lines
}

/// The lines in order, for comparing outputs whose order is free.
pub fn sorted(lines: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    let mut lines: Vec<String> = lines.into_iter().map(Into::into).collect();
    lines.sort_unstable();
    lines
}
