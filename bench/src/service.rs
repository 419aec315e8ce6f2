//! A real server, from `cargo xtask service`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use anyhow::{Context, Result};

use crate::measure::terminate;

/// It ends when this is dropped.
pub struct Service {
    pub address: String,
    process: Child,
}

impl Service {
    pub fn start(name: &str) -> Result<Self> {
        let mut command = xtask::cargo(&["xtask", "service", name, "--port=0"])?;
        let process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut service = Self { address: String::new(), process };
        let ready = BufReader::new(service.process.stdout.take().context("no pipe")?).lines().next();
        service.address = ready.with_context(|| format!("`cargo xtask service {name}` failed"))??.replace("ready ", "");
        Ok(service)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = terminate(self.process.id()).map(|()| self.process.wait());
    }
}
