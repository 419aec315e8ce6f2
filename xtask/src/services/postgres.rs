//! The system's PostgreSQL, on a new cluster in a temporary folder.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::{ArgMatches, Args, FromArgMatches};
use xtask::{output, root};

use super::{ACCOUNTS, Launch, Service, find_program, free_addresses};

pub(super) const SERVICE: Service = Service { name: "postgres", options: Options::augment_args, build, launch };

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

/// PostgreSQL, with an AccountTable of two rows in the database `postgres` of the user `postgres`
#[derive(Args)]
struct Options {
    /// The port; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 54_320)]
    port: u16,
    /// Ask for this password
    #[arg(long)]
    password: Option<String>,
    /// Offer TLS, with the certificate and the key in this PEM file
    #[arg(long, value_name = "FILE")]
    tls: Option<PathBuf>,
}

/// Debian keeps each version's server in a folder that is not on the PATH.
fn build() -> Result<PathBuf> {
    let versions =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|version| version.path().join("bin"));
    find_program("postgres", versions).context("PostgreSQL is not installed; its package is called `postgresql`")
}

fn launch(program: &Path, options: &ArgMatches) -> Result<Launch> {
    let Options { port, password, tls } = Options::from_arg_matches(options)?;
    let [address] = free_addresses([port])?;
    let scratch = tempfile::tempdir()?;
    let (folder, user) = (scratch.path(), (scratch.path().metadata()?.uid() == 0).then_some(NOBODY));
    let place = |name: &str, contents: &[u8]| -> Result<()> {
        fs::write(folder.join(name), contents)?;
        fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o600))?;
        Ok(chown(folder.join(name), user, user)?)
    };
    let tool = |name: &str| {
        let mut command = Command::new(program.with_file_name(name));
        user.into_iter().for_each(|user| _ = command.uid(user).gid(user));
        command.current_dir(folder).env("PGDATA", folder.join("data"));
        command
    };
    chown(folder, user, user)?;

    let mut initdb = tool("initdb");
    initdb.args(["--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync", "--auth=trust"]);
    if let Some(password) = password {
        place("password", password.as_bytes())?;
        initdb.args(["--auth=scram-sha-256", "--auth-host=scram-sha-256", "--pwfile=password"]);
    }
    output(&mut initdb)?;
    let schema = "CREATE TABLE AccountTable (AccountId text PRIMARY KEY, Details text);\n";
    place("seed.sql", &[schema.as_bytes(), &fs::read(root().join(ACCOUNTS))?].concat())?;
    output(tool("postgres").args(["--single", "-F", "postgres"]).stdin(File::open(folder.join("seed.sql"))?))?;

    let mut command = tool("postgres");
    command.args(["-F", "-k", "", "-h", &address.ip().to_string(), "-p", &address.port().to_string()]);
    if let Some(file) = tls {
        place("data/tls.pem", &fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?)?;
        command.args(["--ssl=on", "--ssl_cert_file=tls.pem", "--ssl_key_file=tls.pem"]);
    }
    eprintln!("postgres://postgres@{address}/postgres");
    Ok(Launch { command, addresses: vec![address], scratch: Some(scratch.keep()) })
}
