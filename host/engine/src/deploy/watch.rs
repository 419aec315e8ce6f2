//! Follows a plugin's file or source folder.
//!
//! It polls their metadata. The kernel's notices would miss a symlink that is pointed elsewhere, as Kubernetes does to
//! update a volume, and changes on a network file system.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use dofn_builder::Fingerprint;
use dofn_sandbox::digest_of;

use super::{Cause, Change, Deployment};

/// A change counts once it has been still for this long, so that a file is seldom read while it is written.
const POLL: Duration = Duration::from_millis(10);
const FOLDER_POLL: Duration = Duration::from_millis(100);

/// Deploys what is at `path` to these steps each time that it changes, for as long as `goes_on`.
pub(super) fn follow(path: &Path, steps: &[Arc<Deployment>], goes_on: impl Fn() -> bool) {
    let Some(first) = steps.first() else { return };
    // The file may have changed since the job loaded it, so the first look reads it too.
    let (mut handled, mut last) = (None, None);
    let mut taken: Vec<String> = steps.iter().map(|step| step.workshop.planned.history().offered[0].clone()).collect();
    while goes_on() {
        let now = Some(Fingerprint::of(path));
        if now == last && now != handled {
            let wasm = first.workshop.plugins.read(path);
            for (step, taken) in steps.iter().zip(&mut taken).filter(|_| goes_on()) {
                match &wasm {
                    Ok(wasm) if digest_of(wasm) == *taken => {}
                    Ok(wasm) => {
                        let change = Change { wasm: Some(wasm.clone()), ..Change::default() };
                        *taken = step.deploy(change, Cause::Watch).map_or(String::new(), |_| digest_of(wasm));
                    }
                    Err(error) => step.refuse(Cause::Watch, error),
                }
            }
            handled = now.clone();
        }
        last = now;
        std::thread::sleep(if path.is_dir() { FOLDER_POLL } else { POLL });
    }
}
