//! Apache Flink and Beam's job server for it, from Maven Central. Its "program" is a file of arguments for `java`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};
use xtask::{java, root};

use super::{Launch, Service, free_addresses};

pub(super) const SERVICE: Service = Service { name: "flink", options: Options::augment_args, build, launch };

/// Flink's scripts would work out the sizes of a task manager's memory.
const SETTINGS: &str = "\
jobmanager.rpc.address: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
taskmanager.numberOfTaskSlots: 1
taskmanager.cpu.cores: 1
taskmanager.memory.task.heap.size: 512m
taskmanager.memory.task.off-heap.size: 128m
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.managed.size: 256m
taskmanager.memory.network.min: 128m
taskmanager.memory.network.max: 128m
taskmanager.memory.jvm-metaspace.size: 256m
taskmanager.memory.jvm-overhead.min: 192m
taskmanager.memory.jvm-overhead.max: 192m
";

/// Beam's job server in front of Flink, with two task managers of one slot each
#[derive(Args)]
struct Options {
    /// The job server's port, for --job_endpoint; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 8099)]
    port: u16,
    /// That of Flink's REST API
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    rest_port: u16,
}

fn build() -> Result<PathBuf> {
    java::compile(&root().join("tests/services/flink"))
}

fn launch(program: &Path, options: &ArgMatches) -> Result<Launch> {
    let Options { port, rest_port } = Options::from_arg_matches(options)?;
    let ([jobs, rest, rpc], scratch) = (free_addresses([port, rest_port, 0])?, tempfile::tempdir()?.keep());
    let (folder, rest, rpc) = (scratch.display(), rest.port(), rpc.port());
    let own = format!("rest.port: {rest}\njobmanager.rpc.port: {rpc}\nio.tmp.dirs: {folder}\nweb.tmpdir: {folder}\n");
    std::fs::write(scratch.join("config.yaml"), format!("{SETTINGS}{own}"))?;
    let mut command = Command::new("java");
    // Flink loads whatever is in a folder `plugins` of its working directory.
    command.current_dir(&scratch);
    command.args(["-Xmx1g", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]);
    command.arg(format!("@{}", program.display())).arg("Cluster").arg(&scratch).arg(jobs.port().to_string());
    Ok(Launch { command, addresses: vec![jobs], scratch: Some(scratch) })
}
