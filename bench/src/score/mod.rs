//! The score benchmark: one function for each figure or group of figures, with its target.

pub mod dofn;
mod native;
pub mod shapes;

use std::cell::OnceCell;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::slice::from_ref;

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::Options;
use crate::digest::Digest;
use crate::dofn::{Runner, Sampling};
use crate::measure::{Cost, Trial};
use crate::peers::Flink;
use crate::report::Target::{Above, AtLeast, AtMost, Under};
use crate::report::{PERCENT, RATIO, Report, Unit};
use crate::scratch::Scratch;
use crate::transactions::{Input, Transaction};
use dofn::{Dofn, INVESTIGATE, MISBEHAVE, PASSTHROUGH, SPANS_PER_ELEMENT};
use native::Native;

const MEGABYTES: Unit = Unit(" MB", 0);
const NOWHERE: &str = "/dev/null";

#[derive(Args, Default)]
pub struct Selection {
    /// Measure only these parts
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    only: Vec<Part>,
    /// Write the input to standard output, and measure nothing
    #[arg(long)]
    print_input: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// dofn's time and memory, from a file to a file
    Dofn,
    /// The same job in plain Rust
    Native,
    /// The same job in Flink, which needs Java and Maven
    Flink,
    /// The same job through the Rust library, against the command
    Library,
    /// Memory at ten times the input
    Memory,
    /// The CPU time for an element of a plugin that does nothing
    Passthrough,
    /// The CPU time that 1% tracing adds
    Tracing,
    /// Spans a second with every element traced
    Spans,
    /// A job of ten lines
    Startup,
    /// Throughput when 1% of the records make the plugin panic
    Panics,
}

pub fn run(options: &Options, selection: &Selection, report: &mut Report) -> Result<()> {
    if selection.print_input {
        return print_input(options.records);
    }
    let scratch = Scratch::create()?;
    let dofn = Dofn::new(&scratch, Runner::new(options, &scratch)?);
    let bench =
        Bench { records: options.records, only: &selection.only, scratch: &scratch, dofn, input: OnceCell::new() };
    bench.race(report)?;
    for &part in Part::value_variants().iter().filter(|&&part| bench.wants(part)) {
        match part {
            Part::Dofn | Part::Native | Part::Flink => {}
            Part::Library => bench.library(report)?,
            Part::Memory => bench.memory(report)?,
            Part::Passthrough => bench.passthrough(report)?,
            Part::Tracing => bench.tracing(report)?,
            Part::Spans => bench.spans(report)?,
            Part::Startup => bench.startup(report)?,
            Part::Panics => bench.panics(report)?,
        }
    }
    Ok(())
}

fn print_input(records: u64) -> Result<()> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    (0..records).try_for_each(|index| writeln!(out, "{}", Transaction::nth(index)))?;
    Ok(out.flush()?)
}

struct Bench<'a> {
    records: u64,
    only: &'a [Part],
    scratch: &'a Scratch,
    dofn: Dofn<'a>,
    input: OnceCell<Input>,
}

impl Bench<'_> {
    /// dofn and its peers on the same job, taking turns.
    fn race(&self, report: &mut Report) -> Result<()> {
        let native = self.wants(Part::Native).then(Native::compile).transpose()?;
        let flink = self.wants(Part::Flink).then(|| Flink::compile(report)).transpose()?;
        let run_dofn = || self.dofn.score(self.input()?, Sampling::Default);
        let run_native = native.map(|native| move || native.score(self.scratch, self.input()?));
        let run_flink = flink.map(|flink| {
            move || {
                let input = self.input()?;
                flink.run("Score", None, &[&input.path], self.scratch, &input.scored)
            }
        });

        let mut trials: Vec<Trial> = Vec::new();
        if self.wants(Part::Dofn) {
            self.dofn.warm_up(INVESTIGATE)?;
            trials.push(("dofn", &run_dofn));
        }
        if let Some(run_native) = &run_native {
            trials.push(("native Rust", run_native));
        }
        if let Some(run_flink) = &run_flink {
            trials.push(("Flink", run_flink));
        }
        let costs = report.compare(self.records, from_ref(&self.input()?.path), &trials)?;

        let cost_of = |name| Some(costs[trials.iter().position(|trial| trial.0 == name)?]);
        let Some(dofn) = cost_of("dofn") else { return Ok(()) };
        for (peer, target) in [("Flink", 3.0), ("native Rust", 0.67)] {
            if let Some(cost) = cost_of(peer) {
                let speed = cost.wall_seconds / dofn.wall_seconds;
                report.figure(&format!("Speed against {peer}"), speed, RATIO, AtLeast(target));
            }
        }
        report.figure("Peak memory", dofn.peak_megabytes, MEGABYTES, Under(150.0));
        Ok(())
    }

    fn library(&self, report: &mut Report) -> Result<()> {
        self.dofn.warm_up(INVESTIGATE)?;
        // With the command's package, so that the two share their dependencies' features.
        xtask::run(&mut xtask::cargo(&[
            "build",
            "--release",
            "--locked",
            "--package=dofn-cli",
            "--package=embedded",
        ])?)?;
        let (input, program) = (self.input()?, xtask::binary("release", "embedded")?);
        let trials: [Trial; 2] = [
            ("dofn, the command", &|| self.dofn.score(input, Sampling::Default)),
            ("dofn, the library", &|| self.dofn.score_in(&program, input)),
        ];
        let costs = report.compare(input.records(), from_ref(&input.path), &trials)?;
        let speed = costs[0].wall_seconds / costs[1].wall_seconds;
        report.figure("The library's speed against the command", speed, RATIO, AtLeast(0.9));
        Ok(())
    }

    fn memory(&self, report: &mut Report) -> Result<()> {
        self.dofn.warm_up(INVESTIGATE)?;
        let input = self.input()?;
        let mut peak = |name, copies| -> Result<f64> {
            let (files, records) = (self.scratch.copies(&input.path, copies)?, copies * input.records());
            let run = || self.dofn.score_files(INVESTIGATE, &files, records, NOWHERE.as_ref(), Sampling::Default);
            Ok(report.compare(records, &[], &[(name, &run)])?[0].peak_megabytes)
        };
        let once = peak("dofn, to /dev/null", 1)?;
        let tenfold = peak("dofn, ten times the input, to /dev/null", 10)?;
        report.figure("Peak memory at ten times the input", tenfold, MEGABYTES, Under(150.0));
        // A longer run meets more of the moments at which every queue is full, so flat memory still peaks a bit higher.
        report.figure("Peak memory at ten times the input, against once", tenfold / once, RATIO, AtMost(1.1));
        Ok(())
    }

    fn passthrough(&self, report: &mut Report) -> Result<()> {
        self.dofn.warm_up(PASSTHROUGH)?;
        let input = self.input()?;
        let mut measure = |name, pass: &dyn Fn(&Path) -> Result<Cost>| -> Result<()> {
            // The timed runs leave nothing to check, so an untimed one writes a file.
            let output = self.scratch.fresh_output()?.join("copy.jsonl");
            pass(&output)?;
            Digest::of_files([output])?.check_in_order(&input.lines)?;
            self.scratch.fresh_output()?;

            let cost =
                report.compare(input.records(), from_ref(&input.path), &[(name, &|| pass(NOWHERE.as_ref()))])?[0];
            let nanos = cost.cpu_seconds * 1e9 / input.records() as f64;
            report.figure(&format!("CPU time for an element of {name}"), nanos, Unit(" ns", 1), Under(60.0));
            Ok(())
        };
        measure("`passthrough` over standard input", &|output| self.dofn.pass_lines(&input.path, output))?;
        measure("`passthrough` in a JSON pipeline", &|output| self.dofn.pass_json(&input.path, output))
    }

    fn tracing(&self, report: &mut Report) -> Result<()> {
        self.dofn.warm_up(INVESTIGATE)?;
        let input = self.input()?;
        // What the kernel takes for a new file varies by more than tracing costs, so only untimed runs write one.
        [Sampling::Off, Sampling::Default].into_iter().try_for_each(|it| self.dofn.score(input, it).map(drop))?;
        self.scratch.fresh_output()?;
        let run = |sampling| self.dofn.score_files(INVESTIGATE, &input.path, self.records, NOWHERE.as_ref(), sampling);
        let trials: [Trial; 2] =
            [("dofn, tracing off", &|| run(Sampling::Off)), ("dofn, 1% traced", &|| run(Sampling::Default))];
        let costs = report.compare(input.records(), from_ref(&input.path), &trials)?;
        let added = 100.0 * (costs[1].cpu_seconds / costs[0].cpu_seconds - 1.0);
        report.figure("CPU time that 1% tracing adds", added, PERCENT, AtMost(5.0));
        Ok(())
    }

    fn spans(&self, report: &mut Report) -> Result<()> {
        self.dofn.warm_up(INVESTIGATE)?;
        let input = Input::generate(self.scratch.path("traced.jsonl"), self.records / 10)?;
        let run = || self.dofn.score(&input, Sampling::All);
        let cost = report.compare(input.records(), from_ref(&input.path), &[("dofn, 100% traced", &run)])?[0];
        let rate = (input.records() * SPANS_PER_ELEMENT) as f64 / cost.wall_seconds;
        report.figure("Spans exported at 100%, with none lost", rate, Unit("/s", 0), AtLeast(500_000.0));
        Ok(())
    }

    fn startup(&self, report: &mut Report) -> Result<()> {
        self.dofn.warm_up(INVESTIGATE)?;
        let input = Input::generate(self.scratch.path("ten.jsonl"), 10)?;
        let run = || self.dofn.score(&input, Sampling::Default);
        let cost = report.compare(input.records(), from_ref(&input.path), &[("dofn, ten lines", &run)])?[0];
        report.figure("A ten-line job with a cached plugin", cost.wall_seconds * 1e3, Unit(" ms", 1), Under(50.0));
        Ok(())
    }

    fn panics(&self, report: &mut Report) -> Result<()> {
        self.dofn.warm_up(MISBEHAVE)?;
        let records = self.records / 10;
        let clean = Input::generate(self.scratch.path("clean.jsonl"), records)?;
        let poisoned = Input::generate_poisoned(self.scratch.path("poisoned.jsonl"), records, |at| at % 100 == 50)?;
        let trials: [Trial; 2] = [
            ("dofn, no panics", &|| self.dofn.score_despite_panics(&clean)),
            ("dofn, 1% panics", &|| self.dofn.score_despite_panics(&poisoned)),
        ];
        let costs = report.compare(records, &[], &trials)?;
        let kept = costs[0].wall_seconds / costs[1].wall_seconds;
        report.figure("Throughput with 1% panics, against none", kept, Unit("×", 3), Above(0.1));
        Ok(())
    }

    fn wants(&self, part: Part) -> bool {
        self.only.is_empty() || self.only.contains(&part)
    }

    /// The full input, which is generated when a part first needs it.
    fn input(&self) -> Result<&Input> {
        if let Some(input) = self.input.get() {
            return Ok(input);
        }
        eprintln!("Generating {} records", self.records);
        let input = Input::generate(self.scratch.path("transactions.jsonl"), self.records)?;
        Ok(self.input.get_or_init(|| input))
    }
}
