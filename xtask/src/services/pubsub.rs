//! Google's `pstest`, built from its Go module. The real emulator is in no package registry.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};

use super::{Launch, Service, build_go, free_addresses};

pub(super) const SERVICE: Service = Service { name: "pubsub", options: Options::augment_args, build, launch };

/// Google's in-memory Pub/Sub, with no topics
#[derive(Args)]
struct Options {
    /// The port; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 8085)]
    port: u16,
}

fn build() -> Result<PathBuf> {
    build_go("pubsub", ".")
}

fn launch(program: &Path, options: &ArgMatches) -> Result<Launch> {
    let ([address], mut command) = (free_addresses([Options::from_arg_matches(options)?.port])?, Command::new(program));
    eprintln!("PUBSUB_EMULATOR_HOST={address}");
    command.arg("serve").arg(address.to_string());
    Ok(Launch { command, addresses: vec![address], scratch: None })
}
