//! Google's `spannertest`, built from its Go module. The real emulator is in no package registry.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};
use xtask::root;

use super::{ACCOUNTS, Launch, Service, build_go, free_addresses};

pub(super) const SERVICE: Service = Service { name: "spanner", options: Options::augment_args, build, launch };

/// Google's in-memory Spanner, with an AccountTable of two rows, under any database's name
#[derive(Args)]
struct Options {
    /// The port; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 9010)]
    port: u16,
}

fn build() -> Result<PathBuf> {
    build_go("spanner", ".")
}

fn launch(program: &Path, options: &ArgMatches) -> Result<Launch> {
    let [address, ready] = free_addresses([Options::from_arg_matches(options)?.port, 0])?;
    eprintln!("SPANNER_EMULATOR_HOST={address}");
    let mut command = Command::new(program);
    command.args([address, ready].map(|address| address.to_string())).arg(root().join(ACCOUNTS));
    Ok(Launch { command, addresses: vec![address, ready], scratch: None })
}
