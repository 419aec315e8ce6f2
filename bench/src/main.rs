//! The benchmarks, run as `cargo xtask bench`. Figures go to standard output as Markdown, progress to standard error.

mod beam;
mod calls;
mod console;
mod digest;
mod dofn;
mod job;
mod kafka;
mod keyed;
mod languages;
mod measure;
mod peers;
mod receiver;
mod report;
mod score;
mod scratch;
mod service;
mod steps;
mod swap;
mod transactions;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand, value_parser};

use report::Report;

/// Measures dofn against its targets and its peers. With no command, runs every benchmark.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
    /// The size of the input
    #[arg(long, global = true, value_name = "N", default_value_t = 20_000_000)]
    #[arg(value_parser = value_parser!(u64).range(1000..))]
    records: u64,
    /// How many runs each figure is the median of
    #[arg(long, global = true, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// The binary to measure [default: the release build]
    #[arg(long, global = true, value_name = "PATH")]
    dofn: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Scoring JSON transactions from a file to a file
    Score(score::Selection),
    /// The same over records of other shapes and sizes
    Shapes,
    /// Each other source, sink, transform and capability, at two sizes
    Steps(steps::Selection),
    /// Windows, groupings, state and checkpoints
    Keyed(keyed::Selection),
    /// HTTP calls from a plugin, to a slow server and to a fast one
    Calls,
    /// `passthrough` and `score` in each language
    Languages(languages::Selection),
    /// Replacing the plugin of a job at full load
    Swap(swap::Selection),
    /// Scoring from one Kafka topic to another
    Kafka,
    /// Scoring with the console open and without
    Console,
    /// Scoring as a step of a Beam pipeline, beside the workers of Beam's SDKs
    Beam,
}

fn main() -> ExitCode {
    let result = run(&Options::parse());
    if let Err(error) = &result {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(u8::from(result.is_err()))
}

fn run(options: &Options) -> Result<()> {
    let all = [
        Benchmark::Score(Default::default()),
        Benchmark::Shapes,
        Benchmark::Steps(Default::default()),
        Benchmark::Keyed(Default::default()),
        Benchmark::Calls,
        Benchmark::Languages(Default::default()),
        Benchmark::Swap(Default::default()),
        Benchmark::Kafka,
        Benchmark::Console,
        Benchmark::Beam,
    ];
    for benchmark in options.benchmark.as_ref().map_or(&all[..], std::slice::from_ref) {
        let mut report = Report::new(options.runs);
        let result = match benchmark {
            Benchmark::Score(selection) => score::run(options, selection, &mut report),
            Benchmark::Shapes => score::shapes::run(options, &mut report),
            Benchmark::Steps(selection) => steps::run(options, selection, &mut report),
            Benchmark::Keyed(selection) => keyed::run(options, selection, &mut report),
            Benchmark::Beam => beam::run(options, &mut report),
            Benchmark::Calls => calls::run(options, &mut report),
            Benchmark::Languages(selection) => languages::run(options, selection, &mut report),
            Benchmark::Console => console::run(options, &mut report),
            Benchmark::Kafka => kafka::run(options, &mut report),
            Benchmark::Swap(selection) => swap::run(options, selection, &mut report),
        };
        // What was measured before a failure took minutes, and still holds.
        print!("{report}");
        result?;
    }
    Ok(())
}
