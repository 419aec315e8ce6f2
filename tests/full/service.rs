//! Real servers.

use dofn_tests::*;

/// A server that `cargo xtask service` runs, which ends when this is dropped.
pub struct Service {
    pub address: String,
    process: Option<Process>,
    /// The port stays ours from before the server starts.
    _held: (ClosedPort, Project),
}

impl Service {
    pub fn start(name: &str, arguments: &[&str]) -> Self {
        let (port, project) = (ClosedPort::default(), Project::new());
        let xtask = project.command(std::env::var("DOFN_XTASK_BIN").expect("run `cargo xtask test full`"));
        let run = xtask.args(&["service", name, "--port", &port.address().port().to_string()]).args(arguments);
        let process = run.patience(BUILD_PATIENCE).spawn();
        process.await_stdout(&format!("ready {}\n", port.address()));
        Self { address: port.address().to_string(), process: Some(process), _held: (port, project) }
    }

    /// Ends it, and leaves its port closed.
    pub fn stop(&mut self) {
        // PostgreSQL frees its shared memory only if it is asked to stop.
        if let Some(process) = self.process.take().filter(|_| !std::thread::panicking()) {
            process.signal(Signal::INT);
            process.await_that("its end", || process.has_ended());
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.stop();
    }
}
