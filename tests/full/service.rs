//! Real servers.

use dofn_tests::*;

/// Longer than the longest test.
pub const LIFE: std::time::Duration = std::time::Duration::from_secs(3_600);

/// The program of a service, or `xtask` itself.
pub fn built(name: &str) -> String {
    std::env::var(format!("DOFN_{name}_BIN")).expect("run `cargo xtask test full`")
}

/// A server that `cargo xtask service` runs, which ends when this is dropped.
pub struct Service {
    pub address: String,
    process: Option<Process>,
    /// The port stays ours from before the server starts.
    port: ClosedPort,
    project: Project,
}

impl Service {
    pub fn start(name: &str, arguments: &[&str]) -> Self {
        let mut service =
            Self { address: String::new(), process: None, port: ClosedPort::default(), project: Project::new() };
        service.address = service.port.address().to_string();
        service.restart(name, arguments);
        service
    }

    /// Starts it on its port.
    pub fn restart(&mut self, name: &str, arguments: &[&str]) {
        let xtask = self.project.command(built("XTASK"));
        let run = xtask.args(&["service", name, "--port", &self.port.address().port().to_string()]).args(arguments);
        self.process.insert(run.patience(LIFE).spawn()).await_stdout(&format!("ready {}\n", self.address));
    }

    /// As `kill -STOP` and `kill -CONT` do.
    pub fn freeze(&self, is_frozen: bool) {
        self.process.iter().for_each(|process| process.signal(if is_frozen { Signal::STOP } else { Signal::CONT }));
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
