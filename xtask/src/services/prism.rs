//! Prism, Beam's local runner, built from its Go module.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};

use super::{Launch, Service, build_go, free_addresses};

pub(super) const SERVICE: Service = Service { name: "prism", options: Options::augment_args, build, launch };

/// Prism, Beam's local runner
#[derive(Args)]
struct Options {
    /// The port, for --job_endpoint; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 8073)]
    port: u16,
}

fn build() -> Result<PathBuf> {
    build_go("prism", "github.com/apache/beam/sdks/v2/go/cmd/prism")
}

fn launch(program: &Path, options: &ArgMatches) -> Result<Launch> {
    let ([address], mut command) = (free_addresses([Options::from_arg_matches(options)?.port])?, Command::new(program));
    command.args(["--serve_http=false", "--log_level=warn", &format!("--job_port={}", address.port())]);
    Ok(Launch { command, addresses: vec![address], scratch: None })
}
