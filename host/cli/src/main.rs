//! The `dofn` command. It only wires the other crates together.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod commands;
mod jobs;
mod progress;
mod signals;
mod summary;
mod terminal;
mod trace_tree;
mod version_table;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs stream and batch transforms, compiled to WebAssembly, with each element traced.
#[derive(Parser)]
#[command(
    name = "dofn",
    version,
    after_help = "Exit status: 0 done, 1 the job failed or refused a change, 2 the command or the pipeline is wrong."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(commands::run::Run),
    Check(commands::check::Check),
    Schema(commands::schema::Schema),
    Completions(commands::completions::Completions),
    New(commands::new::New),
    Build(commands::build::Build),
    Test(commands::test::Test),
    Inspect(commands::inspect::Inspect),
    Profile(commands::profile::Profile),
    Deploy(commands::deploy::Deploy),
    Promote(commands::promote::Promote),
    Rollback(commands::rollback::Rollback),
    Versions(commands::versions::Versions),
    Push(commands::push::Push),
    #[cfg(feature = "beam")]
    #[command(subcommand)]
    Beam(commands::beam::Beam),
}

const FAILED: u8 = 1;
const WRONG: u8 = 2;

fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Run(run) => run.execute(),
        Command::Check(check) => check.execute(),
        Command::Schema(schema) => schema.execute(),
        Command::Completions(completions) => completions.execute(),
        Command::Build(build) => build.execute(),
        Command::New(new) => new.execute(),
        Command::Test(test) => test.execute(),
        Command::Inspect(inspect) => inspect.execute(),
        Command::Profile(profile) => profile.execute(),
        Command::Deploy(deploy) => deploy.execute(),
        Command::Promote(promote) => promote.execute(),
        Command::Rollback(rollback) => rollback.execute(),
        Command::Versions(versions) => versions.execute(),
        Command::Push(push) => push.execute(),
        #[cfg(feature = "beam")]
        Command::Beam(beam) => beam.execute(),
    };
    result.unwrap_or_else(|error| {
        terminal::error(&format!("{error:#}"));
        WRONG.into()
    })
}
