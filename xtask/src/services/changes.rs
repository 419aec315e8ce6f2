//! Our stand-in for Spanner's change streams, on Google's protos. No emulator that has them is in a package registry.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};

use super::{Launch, Service, build_go, free_addresses};

pub(super) const SERVICE: Service = Service { name: "changes", options: Options::augment_args, build, launch };

/// A server of one Spanner change stream, which a script gives
#[derive(Args)]
struct Options {
    /// The port; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 9011)]
    port: u16,
    /// The stream's partitions and records, as `tests/services/changes` reads them
    #[arg(long, value_name = "FILE.json")]
    script: PathBuf,
}

fn build() -> Result<PathBuf> {
    build_go("changes", ".")
}

fn launch(program: &Path, options: &ArgMatches) -> Result<Launch> {
    let Options { port, script } = Options::from_arg_matches(options)?;
    let ([address], mut command) = (free_addresses([port])?, Command::new(program));
    eprintln!("SPANNER_EMULATOR_HOST={address}");
    command.arg("serve").arg(address.to_string()).arg(script);
    Ok(Launch { command, addresses: vec![address], scratch: None })
}
