//! SIGINT and SIGTERM. The first stops the job in good order, and the second ends the process.

use anyhow::Result;
use dofn_engine::Handle;
use tokio::signal::unix::{SignalKind, signal};

use crate::terminal;

pub fn watch<T>(job: Handle, before_exit: impl FnOnce() -> T + Send + 'static) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut interrupt, mut terminate) =
        runtime.block_on(async { anyhow::Ok((signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)) })?;
    std::thread::Builder::new().name("dofn-signals".into()).spawn(move || {
        let mut next = || {
            runtime.block_on(async {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            })
        };
        next();
        job.stop();
        terminal::say("Stopping. Send the signal again to exit at once.");
        next();
        job.discard();
        before_exit();
        std::process::exit(crate::FAILED.into());
    })?;
    Ok(())
}
