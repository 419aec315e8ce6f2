//! `score` as one step of a Beam pipeline, on our worker and on those of Beam's Python and Java SDKs.
//!
//! The runner, the pipeline and the steps that read and write are the same for all. Each worker is a process that serves
//! the step alone, and what is measured is that process's CPU time during a job, after one job to warm it up.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use xtask::{cannot_start, java, output, python, root};

use crate::Options;
use crate::dofn::Runner;
use crate::measure::{Cost, Trial};
use crate::peers::checked;
use crate::report::{RATIO, Report, Target, first_line};
use crate::scratch::Scratch;
use crate::transactions::Input;

/// The runner is in Python, and so takes only a part of the records.
const SHARE: u64 = 20;
/// The unit of the times in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;

/// An expansion service with its workers, which ends with its standard input.
struct Worker {
    process: Child,
    address: String,
}

impl Worker {
    fn start(command: &mut Command, log: File) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        let process = command.spawn().map_err(|error| cannot_start(command, error))?;
        let (mut worker, mut line) = (Self { process, address: String::new() }, String::new());
        BufReader::new(worker.process.stdout.as_mut().context("it has no output")?).read_line(&mut line)?;
        worker.address = line.trim().strip_prefix("ready ").context("a worker did not start")?.into();
        Ok(worker)
    }

    fn read(&self, file: &str) -> Result<String> {
        fs::read_to_string(format!("/proc/{}/{file}", self.process.id())).context("this benchmark needs Linux")
    }

    fn cpu_seconds(&self) -> Result<f64> {
        let stat = self.read("stat")?;
        let user_and_system = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
        Ok(user_and_system.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }

    fn peak_megabytes(&self) -> Result<f64> {
        let status = self.read("status")?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(kib.context("a worker has ended")?.parse::<f64>()? * 1024.0 / 1e6)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (scratch, scripts) = (Scratch::create()?, root().join("bench/beam"));
    let (dofn, interpreter) = (Runner::new(options, &scratch)?, python::interpreter(&root().join("tests/beam"))?);
    let input = Input::generate(scratch.path("transactions.jsonl"), options.records / SHARE)?;
    let plugin = output(dofn.command(&["build"]).arg(root().join("plugins/investigate")))?;
    let python = |script: &str| {
        let mut python = Command::new(&interpreter);
        python.arg("-B").arg(scripts.join(script));
        python
    };
    let class_path = format!("@{}", java::compile(&scripts.join("java"))?.display());
    report.note(format!("Beam's Java worker ran on {}.", first_line("java", &["--version"]).unwrap_or_default()));
    report.note("CPU and memory are the worker's alone.".into());

    let log = |name: &str| File::create(scratch.path(name));
    let ours = Worker::start(&mut dofn.command(&["beam", "serve", "--listen=0", "--until-eof"]), log("dofn.log")?)?;
    let pythons = Worker::start(&mut python("worker.py"), log("python.log")?)?;
    let javas = Worker::start(
        Command::new("java").args(["-XX:+UseParallelGC", "-Xmn256m", &class_path, "Worker"]),
        log("java.log")?,
    )?;
    let job = |worker: &Worker, step: &str| {
        let (folder, before, mut pipeline) = (scratch.fresh_output()?, worker.cpu_seconds()?, python("portable.py"));
        pipeline.args([step, &worker.address]).arg(&input.path).arg(&folder);
        let cost = checked(&mut pipeline, &scratch, &folder, &input.scored)?;
        Ok(Cost { cpu_seconds: worker.cpu_seconds()? - before, peak_megabytes: worker.peak_megabytes()?, ..cost })
    };
    let trials: [Trial; 3] = [
        ("dofn's worker", &|| job(&ours, plugin.trim_end())),
        ("Beam's Python worker", &|| job(&pythons, "python")),
        ("Beam's Java worker", &|| job(&javas, "java")),
    ];
    trials.iter().try_for_each(|(name, warm_up)| warm_up().map(drop).context(name.to_string()))?;
    let costs = report.compare(input.records(), std::slice::from_ref(&input.path), &trials)?;
    for (peer, cost, most) in [("Python", costs[1], 0.2), ("Java", costs[2], 0.5)] {
        let name = format!("A worker's CPU for `score`, against Beam's {peer} worker");
        report.figure(&name, costs[0].cpu_seconds / cost.cpu_seconds, RATIO, Target::AtMost(most));
    }
    Ok(())
}
