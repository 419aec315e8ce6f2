//! The OpenTelemetry Collector, built from its Go modules.

use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};
use xtask::root;

use super::{Launch, Service, build_go, free_addresses};

pub(super) const SERVICE: Service = Service { name: "collector", options: Options::augment_args, build, launch };

const SOURCE: &str = "tests/services/collector";

/// An OpenTelemetry Collector that writes the spans it receives to a file
#[derive(Args)]
struct Options {
    /// The port for OTLP over gRPC; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 4317)]
    grpc_port: u16,
    /// The port for OTLP over HTTP; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 4318)]
    http_port: u16,
    /// The file to replace with the spans, one OTLP/JSON request a line [default: target/services/spans.jsonl]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn build() -> Result<PathBuf> {
    build_go("collector", ".")
}

fn launch(program: &Path, options: &ArgMatches) -> Result<Launch> {
    let options = Options::from_arg_matches(options)?;
    let [grpc, http] = free_addresses([options.grpc_port, options.http_port])?;
    let spans = path::absolute(options.output.unwrap_or_else(|| program.with_file_name("spans.jsonl")))?;
    eprintln!("OTLP over gRPC: http://{grpc}\nOTLP over HTTP: http://{http}\nSpans go to {}", spans.display());

    let mut command = Command::new(program);
    command.arg("--config").arg(root().join(SOURCE).join("config.yaml"));
    command.env("COLLECTOR_GRPC_PORT", grpc.port().to_string()).env("COLLECTOR_HTTP_PORT", http.port().to_string());
    command.env("COLLECTOR_OUTPUT", spans);
    Ok(Launch { command, addresses: vec![grpc, http], scratch: None })
}
