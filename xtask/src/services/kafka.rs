//! Apache Kafka's broker from Maven Central, as a cluster of one. Its "program" is a file of arguments for `java`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches};
use xtask::{java, root};

use super::{Launch, Service, free_addresses};

pub(super) const SERVICE: Service = Service { name: "kafka", options: Options::augment_args, build, launch };

const SETTINGS: &str = "\
process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.retention.ms=-1
log.segment.delete.delay.ms=0
log.cleaner.dedupe.buffer.size=8388608
";

/// An Apache Kafka broker, which makes a topic of one partition when a client asks for one
#[derive(Args)]
struct Options {
    /// The port; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 9092)]
    port: u16,
    /// That of its controller, which must stay the same for one --storage
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    controller_port: u16,
    /// Keep the topics in this folder, so that it can be restarted
    #[arg(long, value_name = "DIR")]
    storage: Option<PathBuf>,
    /// Also listen here with TLS and SASL's PLAIN, for the user `dofn`
    #[arg(long, value_name = "PORT", requires_all = ["tls", "password"])]
    secure_port: Option<u16>,
    /// The key and the certificate for that, in one PEM file
    #[arg(long, value_name = "FILE")]
    tls: Option<PathBuf>,
    /// The password for that
    #[arg(long)]
    password: Option<String>,
}

fn build() -> Result<PathBuf> {
    java::compile(&root().join("tests/services/kafka"))
}

fn launch(program: &Path, options: &ArgMatches) -> Result<Launch> {
    let Options { port, controller_port, storage, secure_port, tls, password } = Options::from_arg_matches(options)?;
    let ([plain, controller, secure], scratch) =
        (free_addresses([port, controller_port, secure_port.unwrap_or(0)])?, tempfile::tempdir()?);
    let storage = storage.unwrap_or_else(|| scratch.path().join("storage"));
    let mut listeners = format!("PLAINTEXT://{plain},CONTROLLER://{controller}");
    let mut settings = format!("{SETTINGS}controller.quorum.voters=1@{controller}\nlog.dirs={}\n", storage.display());
    if let (Some(_), Some(pem), Some(password)) = (secure_port, tls, password) {
        listeners += &format!(",SASL_SSL://{secure}");
        settings += &format!(
            "sasl.enabled.mechanisms=PLAIN\nssl.keystore.type=PEM\nssl.keystore.location={}\n\
             listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
             user_dofn=\"{password}\";\n",
            pem.display()
        );
    }
    let (file, mut command) = (scratch.path().join("server.properties"), Command::new("java"));
    std::fs::write(&file, format!("{settings}listeners={listeners}\n"))?;
    command.args(["-Xmx1g", "-XX:+UseParallelGC"]).arg(format!("@{}", program.display())).arg("Broker").arg(file);
    let addresses = [plain].into_iter().chain(secure_port.map(|_| secure)).collect();
    Ok(Launch { command, addresses, scratch: Some(scratch.keep()) })
}
