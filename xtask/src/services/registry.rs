//! The system's build of the CNCF's Distribution, which is Docker's registry, with its storage in a temporary folder.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::{ArgMatches, Args, FromArgMatches};

use super::{Launch, Service, find_program, free_addresses};

pub(super) const SERVICE: Service = Service { name: "registry", options: Options::augment_args, build, launch };

/// An empty OCI registry
#[derive(Args)]
struct Options {
    /// The port; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 5_000)]
    port: u16,
    /// Let in only the users in this file, whose passwords are hashed with bcrypt
    #[arg(long, value_name = "FILE")]
    htpasswd: Option<PathBuf>,
    /// Serve TLS, with the certificate and the key in this PEM file
    #[arg(long, value_name = "FILE")]
    tls: Option<PathBuf>,
    /// Keep what is pushed in this folder
    #[arg(long, value_name = "DIR")]
    storage: Option<PathBuf>,
}

fn build() -> Result<PathBuf> {
    find_program("docker-registry", []).context("no registry is installed; its package is called `docker-registry`")
}

fn launch(program: &Path, options: &ArgMatches) -> Result<Launch> {
    let Options { port, htpasswd, tls, storage } = Options::from_arg_matches(options)?;
    let ([address], scratch) = (free_addresses([port])?, tempfile::tempdir()?);
    let config = scratch.path().join("config.yml");
    std::fs::write(
        &config,
        "version: 0.1\nlog: {level: warn, accesslog: {disabled: true}}\nstorage: {filesystem: {}}\n",
    )?;

    let mut command = Command::new(program);
    command.arg("serve").arg(config).env("REGISTRY_HTTP_ADDR", address.to_string());
    command.env("REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY", storage.unwrap_or_else(|| scratch.path().join("storage")));
    if let Some(users) = htpasswd {
        command.env("REGISTRY_AUTH_HTPASSWD_REALM", "dofn").env("REGISTRY_AUTH_HTPASSWD_PATH", users);
    }
    if let Some(pem) = tls {
        command.env("REGISTRY_HTTP_TLS_CERTIFICATE", &pem).env("REGISTRY_HTTP_TLS_KEY", &pem);
    }
    Ok(Launch { command, addresses: vec![address], scratch: Some(scratch.keep()) })
}
