//! Developer commands, run as `cargo xtask`.

mod dist;
mod licences;
mod lint;
mod services;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use xtask::{binary, cannot_start, cargo, python, root, run};

/// Tests, lints, benchmarks and real servers.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the tests that need only Rust, or another suite
    Test { suite: Option<Suite> },
    /// Check the formatting and lints of every language
    Lint,
    /// Run the benchmarks; `bench --help` lists them and their options
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Make the release archive and the Python wheel
    Dist {
        /// Pack this binary, in place of a release build
        #[arg(long, value_name = "FILE")]
        binary: Option<PathBuf>,
        /// [default: target/dist]
        #[arg(long, value_name = "DIR")]
        into: Option<PathBuf>,
    },
    /// Run a real server on loopback, and print `ready HOST:PORT` once it listens
    #[command(subcommand_value_name = "NAME")]
    Service(services::Arguments),
    #[command(hide = true)]
    Announce(services::Announcement),
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// The lints, the tests of the benchmarks and the Rust SDK, every guest language, real servers and Apache Beam
    Full,
    /// The tests that take long, also with real servers
    Slow,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Test { suite } => test(suite),
        Task::Lint => lint::all(),
        Task::Bench { arguments } => bench(arguments),
        Task::Dist { binary, into } => dist(binary, into),
        Task::Service(arguments) => services::serve(&arguments),
        Task::Announce(announcement) => announcement.make(),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// The profile of all suites, so that they share one optimised wasmtime.
const TESTED: &str = "checked";
const MEASURED: &str = "release";

fn cargo_with(profile: &str, subcommand: &str) -> Result<Command> {
    cargo(&[subcommand, "--profile", profile, "--locked"])
}

fn test(suite: Option<Suite>) -> Result<()> {
    // No suite selects packages: a different selection unifies features differently, and so rebuilds dependencies.
    let features: &[&str] = if suite.is_none() { &["--no-default-features"] } else { &[] };
    let mut tests = cargo_with(TESTED, "test")?;
    tests.args(features);
    match suite {
        // Many of these tests wait for a clock or for a guest's build, and would leave a small machine idle.
        None => _ = tests.env("RUST_TEST_THREADS", std::thread::available_parallelism()?.get().max(4).to_string()),
        Some(Suite::Full) => {
            lint::all()?;
            run(cargo_with(TESTED, "test")?.args(["--package", "dofn-bench", "--package", "dofn"]))?;
            // Some unit tests are of features that the first suite leaves out.
            tests.args(["--lib", "--test", "full"]).envs(services::build_all(&["prism"])?);
        }
        Some(Suite::Slow) => {
            tests.args(["--test", "slow"]).envs(services::build_all(&[])?);
        }
    }
    if suite.is_some() {
        tests.env("DOFN_XTASK_BIN", std::env::current_exe()?);
        tests.env("DOFN_BEAM_PYTHON", python::interpreter(&root().join("tests/beam"))?);
    }
    // With the tests, so that the binary is built with the features that their dependencies add.
    run(cargo_with(TESTED, "build")?.args(["--bins", "--tests"]).args(features))?;
    run(tests.env("DOFN_BIN", binary(TESTED, "dofn")?))
}

fn dist(given: Option<PathBuf>, into: Option<PathBuf>) -> Result<()> {
    let built = || run(&mut cargo_with(MEASURED, "build")?).and_then(|()| binary(MEASURED, "dofn"));
    dist::pack(&given.map_or_else(built, Ok)?, &into.unwrap_or(xtask::target_dir()?.join("dist")))
}

fn bench(arguments: Vec<OsString>) -> Result<()> {
    // Two builds, so that what is measured has the features of the binary that users get.
    run(&mut cargo_with(MEASURED, "build")?)?;
    run(cargo_with(MEASURED, "build")?.args(["--package", "dofn-bench"]))?;
    let mut bench = Command::new(binary(MEASURED, "dofn-bench")?);
    let error = bench.args(arguments).exec();
    Err(cannot_start(&bench, error))
}
