//! A job that reads standard input and has a console, and the versions to deploy to it.

use std::fmt::Display;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::{Outcome, Process, Project, Run, Step, eventually, plugin, read_text, step, write_text};

impl Project {
    /// Writes a version of the guest `chameleon` with these traits, in place.
    pub fn chameleon(&self, file: &str, traits: &str) -> &Self {
        let (mut wasm, blank) = (fs::read(plugin("chameleon")).unwrap(), b"traits: ....");
        let at = wasm.windows(blank.len()).position(|bytes| bytes == blank).unwrap() + "traits: ".len();
        wasm[at..at + 200].copy_from_slice(format!("{traits:200}").as_bytes());
        self.write(file, wasm)
    }

    /// A step called `Step`, which runs that version from `plugin.wasm`.
    pub fn first_version(&self, traits: &str) -> Step {
        self.chameleon("plugin.wasm", traits);
        step("DoFn", "Step").with("plugin", "plugin.wasm")
    }

    /// Starts one step from standard input to standard output.
    pub fn live(&self, step: Step) -> Live<'_> {
        self.serve(self.chain([read_text("-"), step, write_text("-")]))
    }

    /// Starts a run with a console on a free port, and two workers.
    pub fn serve(&self, run: Run) -> Live<'_> {
        self.serve_on(run.workers(2))
    }

    /// As [`Project::serve`], on the run's own number of workers.
    pub fn serve_on(&self, run: Run) -> Live<'_> {
        let process = run.args(&["--console", "0"]).spawn();
        let address = || Some(process.stderr().split_once("Console: http://")?.1.split_once('\n')?.0.to_owned());
        process.await_that("a console", || address().is_some());
        Live { address: address().unwrap(), project: self, process, taken: 0 }
    }
}

/// A running job whose step `Step` has a plugin.
pub struct Live<'a> {
    /// Its console's.
    pub address: String,
    /// Its process.
    pub process: Process,
    project: &'a Project,
    taken: usize,
}

impl Live<'_> {
    /// A command that is addressed to its step.
    pub fn command(&self, name: &str) -> Run {
        self.project.dofn(&[name, "Step", "--console", &self.address])
    }

    /// `dofn deploy` of a version of `chameleon`.
    pub fn deploy(&self, traits: &str) -> Run {
        self.project.chameleon("next.wasm", traits);
        self.command("deploy").args(&["next.wasm"])
    }

    /// The status and the body of its console's reply.
    pub fn get(&self, path: &str) -> (u16, String) {
        let (mut stream, mut reply) = (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\nHost: {}\r\n\r\n", self.address).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    /// What its API has at a path under `/api/`, once that passes a test.
    #[track_caller]
    pub fn await_api(&self, path: &str, passes: impl Fn(&Value) -> bool) -> Value {
        let mut latest = Value::Null;
        let has_passed = eventually(|| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            latest = serde_json::from_str(&self.get(&format!("/api/{path}")).1).unwrap();
            passes(&latest)
        });
        assert!(has_passed, "waited in vain for a change in {latest}");
        latest
    }

    /// Its step's versions and history.
    pub fn versions(&self) -> Value {
        self.command("versions").args(&["--json"]).succeeds().json().remove(0)
    }

    /// One field of each version.
    pub fn figures(&self, field: &str) -> Value {
        self.versions()["versions"].as_array().unwrap().iter().map(|version| version[field].clone()).collect()
    }

    /// Sends these lines.
    pub fn send(&mut self, lines: &[impl Display]) {
        self.process.send(lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    }

    /// The next lines of its output.
    #[track_caller]
    pub fn receive(&mut self, count: usize) -> Vec<String> {
        self.taken += count;
        self.process.await_lines(self.taken);
        self.process.stdout().lines().skip(self.taken - count).take(count).map(Into::into).collect()
    }

    /// Sends these lines, and gives as many of its output.
    #[track_caller]
    pub fn exchange(&mut self, lines: &[impl Display]) -> Vec<String> {
        self.send(lines);
        self.receive(lines.len())
    }

    /// Ends its input, and asserts that it succeeds.
    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.process.finish().exited(0)
    }
}
