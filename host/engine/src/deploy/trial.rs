//! The thread that follows a canary's figures, and promotes it or rolls it back.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use dofn_sandbox::Trial;

use super::canary::{Judge, Verdict};
use super::{Cause, Deployment};

const POLL: Duration = Duration::from_millis(25);

/// It ends with the trial, which it does not keep alive.
pub(super) fn follow(deployment: &Arc<Deployment>, trial: &Arc<Trial>, judge: Judge) -> Result<()> {
    let (deployment, trial) = (deployment.clone(), Arc::downgrade(trial));
    let follow = move || {
        while let Some(trial) = trial.upgrade() {
            match judge.verdict() {
                Some(Verdict::RollBack(reason)) => {
                    let example = trial.first_failure().map(|first| format!("\nits first failure: {first}"));
                    trial.withdraw(reason + &example.unwrap_or_default());
                }
                Some(Verdict::Promote(reason)) => {
                    match deployment.promote(Cause::Trial, &reason, |current| Arc::ptr_eq(current, &trial)) {
                        Ok(_) => return,
                        Err(error) => trial.withdraw(format!("it could not be promoted: {error:#}")),
                    }
                }
                None => {}
            }
            if trial.withdrawn().is_some() {
                // It fails only if the job has ended.
                return drop(deployment.conclude(&trial));
            }
            drop(trial);
            std::thread::sleep(POLL);
        }
    };
    std::thread::Builder::new().name("dofn-canary".into()).spawn(follow).map(drop).context("cannot start a thread")
}
