//! Jaeger, built from its Go module, with its traces in memory.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};

use super::{Launch, Service, build_go, free_addresses};

pub(super) const SERVICE: Service = Service { name: "jaeger", options: Options::augment_args, build, launch };

/// Jaeger: its query API, and OTLP over gRPC and HTTP
#[derive(Args)]
struct Options {
    /// The port; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 16686)]
    port: u16,
    /// That of OTLP over gRPC
    #[arg(long, value_name = "PORT", default_value_t = 4317)]
    grpc_port: u16,
    /// That of OTLP over HTTP
    #[arg(long, value_name = "PORT", default_value_t = 4318)]
    http_port: u16,
}

fn build() -> Result<PathBuf> {
    build_go("jaeger", "github.com/jaegertracing/jaeger/cmd/all-in-one")
}

fn launch(program: &Path, options: &ArgMatches) -> Result<Launch> {
    let Options { port, grpc_port, http_port } = Options::from_arg_matches(options)?;
    let addresses @ [_, grpc, _] = free_addresses([port, grpc_port, http_port])?;
    let mut command = Command::new(program);
    for (listener, address) in ["query.http-server", "collector.otlp.grpc", "collector.otlp.http"].iter().zip(addresses)
    {
        command.arg(format!("--{listener}.host-port={address}"));
    }
    for unused in ["query.grpc-server", "collector.grpc-server", "collector.http-server", "admin.http"] {
        command.arg(format!("--{unused}.host-port=127.0.0.1:0"));
    }
    // It would send traces of its own to the default port, whoever has that.
    command.env("OTEL_TRACES_SAMPLER", "always_off").env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{grpc}"));
    command.arg("--log-level=warn");
    Ok(Launch { command, addresses: addresses.into(), scratch: None })
}
