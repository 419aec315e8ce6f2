//! Real servers, for the full test suite and for trying things by hand.

mod changes;
mod collector;
mod flink;
mod jaeger;
mod kafka;
mod postgres;
mod prism;
mod prometheus;
mod pubsub;
mod registry;
mod spanner;

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, Args, FromArgMatches};
use xtask::{cannot_start, output, root, target_dir};

/// The servers are large, and no test needs them to be quick. The linter shares their build if it has the same flags.
pub const NO_INLINING: &str = "-gcflags=all=-l";

const SERVICES: &[Service] = &[
    changes::SERVICE,
    collector::SERVICE,
    flink::SERVICE,
    jaeger::SERVICE,
    kafka::SERVICE,
    postgres::SERVICE,
    prometheus::SERVICE,
    prism::SERVICE,
    pubsub::SERVICE,
    registry::SERVICE,
    spanner::SERVICE,
];

/// The rows that the databases start with.
const ACCOUNTS: &str = "tests/services/accounts.sql";

struct Service {
    name: &'static str,
    /// Adds the service's description and options to its subcommand.
    options: fn(clap::Command) -> clap::Command,
    /// Fetches and builds the server, and returns its program.
    build: fn() -> Result<PathBuf>,
    launch: fn(program: &Path, options: &ArgMatches) -> Result<Launch>,
}

/// How to start a server.
struct Launch {
    command: Command,
    /// It is ready once all of these accept connections. The first is the one announced.
    addresses: Vec<SocketAddr>,
    /// A folder to remove when it has ended.
    scratch: Option<PathBuf>,
}

/// Builds a package of the Go module in `tests/services/NAME`, where `.` is the module's own.
fn build_go(name: &str, package: &str) -> Result<PathBuf> {
    let (program, mut go) = (target_dir()?.join("services").join(name), Command::new("go"));
    go.current_dir(root().join("tests/services").join(name));
    output(go.args(["build", "-buildvcs=false", NO_INLINING, "-o"]).arg(&program).arg(package))?;
    Ok(program)
}

/// A program on the PATH, or in one of these folders.
fn find_program(name: &str, folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).chain(folders).map(|folder| folder.join(name)).find(|program| program.is_file())
}

/// Builds every service but some. Returns the variables, such as `DOFN_COLLECTOR_BIN`, by which tests find the programs.
pub fn build_all(except: &[&str]) -> Result<Vec<(String, PathBuf)>> {
    let wanted = SERVICES.iter().filter(|it| !except.contains(&it.name));
    wanted.map(|it| Ok((format!("DOFN_{}_BIN", it.name.to_uppercase()), (it.build)()?))).collect()
}

/// A service's name and options.
pub struct Arguments(ArgMatches);

impl Args for Arguments {
    fn augment_args(command: clap::Command) -> clap::Command {
        let services = SERVICES.iter().map(|service| (service.options)(clap::Command::new(service.name)));
        command.subcommands(services).subcommand_required(true)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Arguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

/// Becomes the server, so that whatever ends this process ends the server. A child stays to announce it.
pub fn serve(arguments: &Arguments) -> Result<()> {
    let (service, options) = SERVICES
        .iter()
        .find_map(|service| Some((service, arguments.0.subcommand_matches(service.name)?)))
        .context("name a service")?;
    let Launch { mut command, addresses, scratch } = (service.launch)(&(service.build)()?, options)?;

    let mut announcer = Command::new(std::env::current_exe()?);
    announcer.arg("announce").arg(std::process::id().to_string()).args(addresses.iter().map(ToString::to_string));
    // In a group of its own, it outlives a Ctrl-C to clear up.
    announcer.args(scratch.iter().flat_map(|folder| [Path::new("--scratch"), folder])).process_group(0).spawn()?;
    // Standard output is for the announcement alone.
    let error = command.stdout(std::io::stderr()).exec();
    Err(cannot_start(&command, error))
}

/// The task of the child that waits for a server.
#[derive(Args)]
pub struct Announcement {
    /// The process id of the server, which is our parent for as long as it runs.
    server: u32,
    #[arg(required = true)]
    addresses: Vec<SocketAddr>,
    #[arg(long)]
    scratch: Option<PathBuf>,
}

impl Announcement {
    pub fn make(&self) -> Result<()> {
        let announced = self.announce();
        if let Some(folder) = &self.scratch {
            while parent_id() == self.server {
                std::thread::sleep(Duration::from_millis(100));
            }
            std::fs::remove_dir_all(folder)?;
        }
        announced
    }

    fn announce(&self) -> Result<()> {
        while self.addresses.iter().any(|address| TcpStream::connect(address).is_err()) {
            ensure!(parent_id() == self.server, "the server ended before it listened");
            std::thread::sleep(Duration::from_millis(20));
        }
        println!("ready {}", self.addresses[0]);
        Ok(())
    }
}

/// Loopback addresses for `ports`, where 0 means any. They must be free, or another server would be announced as ours.
fn free_addresses<const N: usize>(ports: [u16; N]) -> Result<[SocketAddr; N]> {
    let mut addresses = ports.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let mut held = Vec::new();
    for address in &mut addresses {
        let listener = TcpListener::bind(*address).with_context(|| format!("cannot listen on {address}"))?;
        *address = listener.local_addr()?;
        held.push(listener);
    }
    Ok(addresses)
}
