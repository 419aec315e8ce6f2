//! `passthrough` and `score` in each language, against Extism and Beam's Python SDK.

mod extism;

use std::process::Command;
use std::slice::from_ref;

use anyhow::Result;
use clap::Args;
use xtask::{python, root};

use crate::Options;
use crate::digest::Digest;
use crate::dofn::{Runner, Sampling};
use crate::measure::{Cost, Trial};
use crate::peers::checked;
use crate::report::Target::{AtLeast, Under};
use crate::report::{RATIO, Report, Unit};
use crate::score::dofn::Dofn;
use crate::scratch::Scratch;
use crate::transactions::Input;
use extism::Extism;

pub struct Language {
    name: &'static str,
    pub folder: &'static str,
    /// It gets this fraction of the records.
    divisor: u64,
    boundary_nanos: f64,
}

pub const LANGUAGES: [Language; 5] = [
    Language { name: "Rust", folder: "plugins", divisor: 4, boundary_nanos: 50.0 },
    Language { name: "C", folder: "bench/languages/c", divisor: 4, boundary_nanos: 50.0 },
    Language { name: "Go", folder: "bench/languages/go", divisor: 10, boundary_nanos: 200.0 },
    Language { name: "Python", folder: "bench/languages/python", divisor: 10, boundary_nanos: 2_000.0 },
    Language { name: "JS", folder: "bench/languages/js", divisor: 10, boundary_nanos: 2_000.0 },
];

#[derive(Args, Default)]
pub struct Selection {
    /// Measure only these languages
    #[arg(long, value_name = "NAME", value_delimiter = ',', ignore_case = true, value_parser = LANGUAGES.map(|it| it.name))]
    only: Vec<String>,
}

pub fn run(options: &Options, selection: &Selection, report: &mut Report) -> Result<()> {
    let scratch = Scratch::create()?;
    let dofn = Dofn::new(&scratch, Runner::new(options, &scratch)?);
    let ten = Input::generate(scratch.path("ten.jsonl"), 10)?;
    let is_wanted = |name| selection.only.is_empty() || selection.only.iter().any(|it| it.eq_ignore_ascii_case(name));
    for language in LANGUAGES.iter().filter(|language| is_wanted(language.name)) {
        let input = Input::generate(scratch.path("transactions.jsonl"), options.records / language.divisor)?;
        let bench = Bench { language, dofn: &dofn, scratch: &scratch, input: &input, ten: &ten };
        bench.boundary(report)?;
        bench.score(report)?;
    }
    Ok(())
}

struct Bench<'a> {
    language: &'a Language,
    dofn: &'a Dofn<'a>,
    scratch: &'a Scratch,
    input: &'a Input,
    ten: &'a Input,
}

impl Bench<'_> {
    /// The CPU time that `passthrough` adds to a job that only copies lines, less its start.
    fn boundary(&self, report: &mut Report) -> Result<()> {
        let (Self { dofn, input, ten, .. }, name) = (self, self.language.name);
        let plugin = format!("{}/passthrough", self.language.folder);
        dofn.warm_up(&plugin)?;
        // The timed runs leave nothing to check, so an untimed one writes a file.
        let output = self.scratch.fresh_output()?.join("copy.jsonl");
        dofn.copy(Some(&plugin), &input.path, &output)?;
        Digest::of_files([output])?.check_in_order(&input.lines)?;
        self.scratch.fresh_output()?;

        let copy = |plugin, input: &Input| dofn.copy(plugin, &input.path, "/dev/null".as_ref());
        let trials: [Trial; 2] =
            [(&format!("{name}, passthrough"), &|| copy(Some(&plugin), input)), ("no plugin", &|| copy(None, input))];
        let costs = report.compare(input.records(), from_ref(&input.path), &trials)?;
        let start = report.compare(10, &[], &[(&format!("{name}, ten lines"), &|| copy(Some(&plugin), ten))])?[0];
        let nanos = (costs[0].cpu_seconds - costs[1].cpu_seconds - start.cpu_seconds) * 1e9 / input.records() as f64;
        report.figure(&format!("{name}: SDK and boundary"), nanos, Unit(" ns", 0), Under(self.language.boundary_nanos));
        report.figure(&format!("{name}: a ten-line job"), start.wall_seconds * 1e3, Unit(" ms", 0), Under(300.0));
        Ok(())
    }

    fn score(&self, report: &mut Report) -> Result<()> {
        let (Self { dofn, input, scratch, .. }, name) = (self, self.language.name);
        let plugin = format!("{}/investigate", self.language.folder);
        dofn.warm_up(&plugin)?;
        let (own_name, own) = (format!("{name}, score"), || dofn.score_with(&plugin, input, Sampling::Default));
        let extism = (name == "Rust").then(Extism::compile).transpose()?.map(|it| move || it.score(scratch, input));
        let cores = std::thread::available_parallelism()?.get();
        let (beam_alone, beam_on_all) = (|| self.beam(1), || self.beam(cores));

        let mut peers: Vec<(Trial, f64)> = Vec::from_iter(extism.as_ref().map(|run| (("Extism", run as _), 10.0)));
        if name == "Python" {
            peers.push((("Beam in one process", &beam_alone), 2.0));
            peers.push((("Beam with a process for each core", &beam_on_all), 1.0));
        }
        let trials: Vec<Trial> =
            [(&*own_name, &own as _)].into_iter().chain(peers.iter().map(|(peer, _)| *peer)).collect();
        let costs = report.compare(input.records(), from_ref(&input.path), &trials)?;
        for (((peer, _), target), cost) in peers.iter().zip(&costs[1..]) {
            let speed = cost.wall_seconds / costs[0].wall_seconds;
            report.figure(&format!("{name}: score against {peer}"), speed, RATIO, AtLeast(*target));
        }
        Ok(())
    }

    fn beam(&self, workers: usize) -> Result<Cost> {
        let (output, mut beam) =
            (self.scratch.fresh_output()?, Command::new(python::interpreter(&root().join("tests/beam"))?));
        beam.arg(root().join("bench/beam/score.py")).arg(workers.to_string()).args([&self.input.path, &output]);
        checked(&mut beam, self.scratch, &output, &self.input.scored)
    }
}
