//! The system's build of Prometheus, with its data in a temporary folder.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::{ArgMatches, Args, FromArgMatches};

use super::{Launch, Service, find_program, free_addresses};

pub(super) const SERVICE: Service = Service { name: "prometheus", options: Options::augment_args, build, launch };

/// Prometheus, which scrapes one console every second
#[derive(Args)]
struct Options {
    /// The port; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 9_090)]
    port: u16,
    /// The console
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7171")]
    scrape: SocketAddr,
}

fn build() -> Result<PathBuf> {
    find_program("prometheus", []).context("Prometheus is not installed; its package is called `prometheus`")
}

fn launch(program: &Path, options: &ArgMatches) -> Result<Launch> {
    let Options { port, scrape } = Options::from_arg_matches(options)?;
    let ([address], scratch) = (free_addresses([port])?, tempfile::tempdir()?);
    let job = format!("{{job_name: dofn, scrape_interval: 1s, static_configs: [{{targets: ['{scrape}']}}]}}");
    std::fs::write(scratch.path().join("prometheus.yml"), format!("scrape_configs: [{job}]\n"))?;
    let mut command = Command::new(program);
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]);
    command.arg(format!("--web.listen-address={address}")).current_dir(scratch.path());
    Ok(Launch { command, addresses: vec![address], scratch: Some(scratch.keep()) })
}
