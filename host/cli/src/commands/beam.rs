//! `dofn beam`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use dofn_beam::{Allowance, Endpoints, Environment, Host};
use dofn_telemetry::{Exporter, Level, LogLine, Logs, Settings, Tracing};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::terminal;

/// Run plugins on Apache Beam's runners
#[derive(clap::Subcommand)]
pub enum Beam {
    /// Serve the expansion service and a pool of workers, and print `ready HOST:PORT`
    #[command(after_help = "Example:\n  dofn beam serve --allow grants.yaml --environment process=/opt/dofn/boot")]
    Serve {
        /// Where to listen, as a PORT or a HOST:PORT. Whoever can connect can run plugins
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8097", value_parser = parse_address)]
        listen: SocketAddr,

        /// How runners get workers: external=HOST:PORT, process=PROGRAM or docker=IMAGE [default: from this service]
        #[arg(long, value_name = "KIND=VALUE")]
        environment: Option<Environment>,

        /// Stop when standard input is closed, as when the program that started this has ended
        #[arg(long)]
        until_eof: bool,

        #[command(flatten)]
        options: Options,
    },
    /// Be one worker, with the flags that a runner gives a process or a container
    Worker(Worker),
}

#[derive(clap::Args)]
pub struct Worker {
    /// What the runner calls this worker
    #[arg(long)]
    id: String,

    /// The runner's provision service, which may name the others
    #[arg(long = "provision_endpoint", value_name = "HOST:PORT", required_unless_present = "control")]
    provision: Option<String>,

    /// Its control service
    #[arg(long = "control_endpoint", value_name = "HOST:PORT")]
    control: Option<String>,

    /// Its logging service
    #[arg(long = "logging_endpoint", value_name = "HOST:PORT")]
    logging: Option<String>,

    /// Not used: a plugin comes with its step, or from a registry
    #[arg(long = "artifact_endpoint", value_name = "HOST:PORT")]
    _artifact: Option<String>,

    /// Not used
    #[arg(long = "semi_persist_dir", value_name = "DIR")]
    _scratch: Option<String>,

    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Options {
    /// A YAML file in the shape of a step's `allow`, from which steps can pick [default: no grants]
    #[arg(long, value_name = "FILE")]
    allow: Option<PathBuf>,

    /// The default OpenTelemetry service name
    #[arg(long, value_name = "NAME", default_value = "dofn")]
    app_name: String,

    /// OpenTelemetry settings, as for `dofn run`
    #[arg(long, value_name = "k=v;k=v")]
    otel_properties: Vec<String>,

    /// Dataflow's experiments, as for `dofn run`
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    experiments: Vec<String>,

    /// The lowest level of the plugins' logs to give the runner
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    log_level: Level,
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    dofn_console::parse_address(text).map_err(|_| format!("`{text}` is not a PORT or a HOST:PORT"))
}

impl Beam {
    pub fn execute(self) -> Result<ExitCode> {
        let (Self::Serve { options, .. } | Self::Worker(Worker { options, .. })) = &self;
        let process = format!("otel.resource.attributes=process.pid={}", std::process::id());
        let properties = [&[process][..], &options.otel_properties].concat();
        let settings = Settings::resolve(&options.app_name, &properties, &options.experiments)?;
        settings.warnings().iter().for_each(|warning| terminal::warning(warning));
        let exporter = Exporter::start(&settings, Box::new(|message| terminal::warning(&message)))?;
        let tracing = Tracing::new(settings.sampler, exporter.as_ref().map(Exporter::queue));
        let write = Arc::new(|lines: &[LogLine]| lines.iter().for_each(|line| terminal::write(&line.to_string())));
        let token = std::env::var("DOFN_BEAM_TOKEN").ok();
        let allowance =
            options.allow.as_deref().map(|file| Allowance::read(file, token)).transpose()?.unwrap_or_default();
        let host = Host::new(super::plugins()?, allowance, tracing, Logs { threshold: options.log_level, write })?;

        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        let status = runtime.block_on(self.run(host));
        // A guest may still be running for a runner that has gone.
        runtime.shutdown_background();
        exporter.map(Exporter::finish);
        status
    }

    async fn run(self, host: Arc<Host>) -> Result<ExitCode> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (input_is_open, mut input) = mpsc::channel::<()>(1);
        let stop = async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = input.recv() => {} }
        };
        let result = match self {
            Self::Serve { listen, environment, until_eof, .. } => {
                let listener = tokio::net::TcpListener::bind(listen).await;
                let listener = listener.with_context(|| format!("cannot listen on {listen}"))?;
                if !listen.ip().is_loopback() {
                    terminal::warning(&format!(
                        "anyone who can reach {listen} can run plugins with this worker's grants"
                    ));
                }
                if until_eof {
                    let wait =
                        move || drop((std::io::copy(&mut std::io::stdin(), &mut std::io::sink()), input_is_open));
                    std::thread::Builder::new().spawn(wait)?;
                }
                terminal::print(&format!("ready {}\n", listener.local_addr()?))?;
                host.serve(listener, environment, stop).await
            }
            Self::Worker(Worker { id, control, logging, provision, .. }) => {
                host.work(&id, Endpoints { control, logging, provision }, stop).await
            }
        };
        Ok(result.inspect_err(|error| terminal::error(&format!("{error:#}"))).map_or(crate::FAILED, |()| 0).into())
    }
}
