//! Running a program under a watchdog.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::{ClosedPort, Outcome, PATIENCE, eventually};

/// A command that has not started. Its standard input is a pipe, and its output is captured.
#[must_use]
pub struct Run {
    command: Command,
    input: Vec<u8>,
    patience: Duration,
}

impl Run {
    pub(crate) fn new(program: &OsStr, folder: &Path) -> Self {
        static NO_METADATA_SERVER: LazyLock<ClosedPort> = LazyLock::new(ClosedPort::default);
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if ["OTEL_", "GOOGLE_", "PUBSUB_", "SPANNER_", "DOFN_TOKEN"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        // No test may find the machine's own credentials.
        command.env("DOCKER_CONFIG", folder.join("docker"));
        command.env("GOOGLE_APPLICATION_CREDENTIALS", folder.join("no-credentials.json"));
        command.env("GCE_METADATA_HOST", NO_METADATA_SERVER.address().to_string());
        // A group of its own lets the watchdog end the program's children too.
        command.current_dir(folder).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, input: Vec::new(), patience: PATIENCE }
    }

    /// Changes the underlying command, as to set its folder or redirect a stream.
    pub fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.command);
        self
    }

    /// Adds arguments.
    pub fn args(self, arguments: &[&str]) -> Self {
        self.with(|command| command.args(arguments))
    }

    /// Sets a variable.
    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.with(|command| command.env(name, value))
    }

    /// Adds `--workers`.
    pub fn workers(self, count: usize) -> Self {
        self.args(&["--workers", &count.to_string()])
    }

    /// Adds `--otel-properties`.
    pub fn otel(self, properties: &str) -> Self {
        self.args(&["--otel-properties", properties])
    }

    /// Sets what is first written to its standard input.
    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Sets the time after which it is killed and the test fails.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Starts it, and leaves its standard input open.
    pub fn spawn(mut self) -> Process {
        let mut child = self.command.spawn().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.command));
        let (stdout, stderr) = (Capture::of(child.stdout.take()), Capture::of(child.stderr.take()));
        let (pid, (running, ended)) = (Pid::from_child(&child), mpsc::channel::<()>());
        thread::spawn(move || {
            if ended.recv_timeout(self.patience) == Err(RecvTimeoutError::Timeout) {
                let _ = kill_process_group(pid, Signal::KILL);
            }
        });
        let mut process = Process { child, stdout, stderr, _running: running };
        process.send(self.input);
        process
    }

    /// Runs it to its end.
    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.spawn().finish()
    }

    /// Runs it to its end, and asserts its exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Outcome {
        self.finish().exited(status)
    }

    /// Runs it to its end, and asserts the exit status 0.
    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        self.exits(0)
    }
}

/// Gathers a stream as it arrives.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    fn of(stream: Option<impl Read + Send + 'static>) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let gathered = bytes.clone();
        let reader = stream.map(|mut stream| {
            thread::spawn(move || {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(length @ 1..) = stream.read(&mut buffer) {
                    gathered.lock().unwrap().extend_from_slice(&buffer[..length]);
                }
            })
        });
        Self { bytes, reader }
    }

    fn so_far(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    fn all(&mut self) -> String {
        if let Some(reader) = self.reader.take() {
            reader.join().unwrap();
        }
        self.so_far()
    }
}

/// A running program, which is killed if this is dropped first.
pub struct Process {
    child: Child,
    stdout: Capture,
    stderr: Capture,
    /// Dropping it calls off the watchdog.
    _running: mpsc::Sender<()>,
}

impl Process {
    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes to its standard input. A program that has ended ignores it.
    pub fn send(&mut self, input: impl AsRef<[u8]>) {
        if let Some(stdin) = &mut self.child.stdin {
            let _ = stdin.write_all(input.as_ref());
        }
    }

    /// Writes all of its standard input from another thread, for as long as that takes.
    pub fn flood(&mut self, lines: impl Iterator<Item = String> + Send + 'static) {
        let mut stdin = std::io::BufWriter::new(self.child.stdin.take().unwrap());
        thread::spawn(move || { lines }.try_for_each(|line| writeln!(stdin, "{line}")));
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        self.stdout.so_far()
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.so_far()
    }

    /// Whether it has ended, as far as its captured streams show.
    pub fn has_ended(&self) -> bool {
        [&self.stdout, &self.stderr].iter().all(|it| it.reader.as_ref().is_some_and(JoinHandle::is_finished))
    }

    /// Ends it as `kill -9` does, and gives its standard error. It may have ended already, but only with status 0.
    #[track_caller]
    pub fn kill(mut self) -> String {
        self.signal(Signal::KILL);
        let (status, stderr) = (self.child.wait().unwrap(), self.stderr.all());
        assert!(status.success() || status.signal() == Some(Signal::KILL.as_raw()), "{status}:\n{stderr}");
        stderr
    }

    /// Waits until its standard output holds this text.
    #[track_caller]
    pub fn await_stdout(&self, text: &str) {
        self.await_that(text, || self.stdout.so_far().contains(text));
    }

    /// Waits until its standard output has this many lines.
    #[track_caller]
    pub fn await_lines(&self, count: usize) {
        self.await_that(&format!("{count} lines"), || self.stdout().matches('\n').count() >= count);
    }

    /// Waits until its standard error holds this text.
    #[track_caller]
    pub fn await_stderr(&self, text: &str) {
        self.await_that(text, || self.stderr.so_far().contains(text));
    }

    /// Waits until a condition holds, and shows its standard error if that never happens.
    #[track_caller]
    pub fn await_that(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let mut holds = false;
        let is_settled = eventually(|| {
            let has_ended = self.has_ended();
            holds = condition();
            holds || has_ended
        });
        assert!(is_settled && holds, "waited in vain for {what:?}; standard error:\n{}", self.stderr.so_far());
    }

    /// Sends it SIGTERM, and asserts that it then succeeds.
    #[track_caller]
    pub fn stop(self) -> Outcome {
        self.signal(Signal::TERM);
        self.wait().exited(0)
    }

    /// Closes its standard input, and waits for its end.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.child.stdin = None;
        self.wait()
    }

    /// Waits for its end, with its standard input still open.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let _open = self.child.stdin.take();
        let status = self.child.wait().unwrap();
        let (stdout, stderr) = (self.stdout.all(), self.stderr.all());
        let Some(status) = status.code() else {
            panic!("it crashed, or hung until the watchdog killed it ({status}); standard error:\n{stderr}")
        };
        Outcome { status, stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
