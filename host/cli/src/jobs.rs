//! The running jobs that a command is for.

use std::process::ExitCode;

use anyhow::{Result, bail};
use dofn_console::{Client, Refusal};
use dofn_engine::Event;

use crate::terminal;

#[derive(clap::Args)]
pub struct Jobs {
    /// The job's console; give one for each of its processes [default: your one job on this machine]
    #[arg(long, visible_alias = "address", value_name = "ADDR", value_delimiter = ',')]
    console: Vec<String>,
}

impl Jobs {
    /// Their clients. Each job has answered, takes the token, and has the step.
    pub fn connect(&self, step: Option<&str>) -> Result<Vec<Client>> {
        let mut clients: Vec<Client> =
            self.console.iter().map(|address| Client::new(address)).collect::<Result<_>>()?;
        if clients.is_empty() {
            clients.push(only_job(step)?);
        }
        let mut seen = std::collections::HashSet::new();
        clients.retain(|client| seen.insert(client.to_string()));
        for client in &clients {
            step.map_or_else(|| client.job().map(drop), |step| client.versions(step).map(drop))?;
        }
        Ok(clients)
    }
}

/// The exit status of a change that each job was asked for, whatever the others said.
pub fn status(events: impl Iterator<Item = Option<Event>>) -> ExitCode {
    if events.filter(Option::is_none).count() == 0 { ExitCode::SUCCESS } else { crate::FAILED.into() }
}

/// Shows what came of a change.
pub fn report(client: &Client, step: &str, result: Result<Event>) -> Option<Event> {
    match &result {
        Ok(event) => terminal::say(&format!("{step} at {client}: {event}")),
        Err(error) if error.is::<Refusal>() => {
            terminal::error(&format!("{step} at {client} refused the change: {error}"))
        }
        Err(error) => terminal::error(&format!("{error:#}")),
    }
    result.ok()
}

/// A guess between two jobs could put a plugin in the wrong one.
fn only_job(step: Option<&str>) -> Result<Client> {
    let mut jobs = Client::of_running_jobs()?;
    if let (Some(step), 2..) = (step, jobs.len()) {
        jobs.retain(|client| client.job().ok().is_none_or(|job| job.steps.iter().any(|own| own.name == step)));
        // One that did not answer may have ended meanwhile.
        let running: Vec<String> = Client::of_running_jobs()?.iter().map(Client::to_string).collect();
        jobs.retain(|client| running.contains(&client.to_string()));
        anyhow::ensure!(!jobs.is_empty(), "none of your running jobs has a step `{step}`");
    }
    if jobs.len() > 1 {
        let named = |client: &Client| client.job().map_or(client.to_string(), |job| format!("{client} ({})", job.name));
        bail!(
            "several jobs are running; name some with --console: {}",
            jobs.iter().map(named).collect::<Vec<_>>().join(", ")
        );
    }
    let Some(job) = jobs.pop() else {
        bail!(
            "you have no job with a console on this machine; run it with --console, or give its address with --console ADDR"
        )
    };
    Ok(job)
}
