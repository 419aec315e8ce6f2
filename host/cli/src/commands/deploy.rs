//! `dofn deploy`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use dofn_console::Client;
use dofn_console::api::Options;
use dofn_engine::{Action, Canary};
use dofn_model::units;

use crate::jobs::{Jobs, report};

/// Replace a step's plugin or params in a running job
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  dofn deploy Score plugins/investigate\n  dofn deploy Score score.wasm --canary 10%"
)]
pub struct Deploy {
    /// The step's name
    step: String,

    /// A .wasm file, a source folder or an oci:// reference [default: the one that serves]
    #[arg(required_unless_present = "params")]
    plugin: Option<PathBuf>,

    /// All its params, as a JSON object [default: those that it has]
    #[arg(long, value_name = "JSON")]
    params: Option<String>,

    /// Only say whether the job would take it
    #[arg(long)]
    check: bool,

    #[command(flatten)]
    jobs: Jobs,

    #[command(flatten, next_help_heading = "Canary")]
    trial: Trial,
}

#[derive(clap::Args)]
struct Trial {
    /// Try it on this share of the keys first, such as 10%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    canary: Option<f64>,

    /// Promote it after this time [default: 1m]
    #[arg(long, value_name = "TIME", requires = "canary", value_parser = units::parse_duration)]
    promote_after: Option<Duration>,

    /// But not before it has had this many elements [default: 100]
    #[arg(long, value_name = "N", requires = "canary")]
    min_elements: Option<u64>,

    /// Roll it back if it fails more than this share of its elements, beyond what the old version fails [default: 0.1%]
    #[arg(long, value_name = "SHARE", requires = "canary", value_parser = parse_share)]
    max_failures: Option<f64>,

    /// Roll it back if its median latency is more than this many times the old version's [default: 2]
    #[arg(long, value_name = "TIMES", requires = "canary")]
    max_slowdown: Option<f64>,

    /// Leave the end of the trial to `dofn promote` or `dofn rollback`
    #[arg(long, requires = "canary", conflicts_with_all = ["promote_after", "min_elements", "max_failures", "max_slowdown"])]
    manual: bool,
}

/// The sign is needed, since a bare 1 could mean one in a hundred or all.
fn parse_share(text: &str) -> Result<f64, String> {
    let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
    percent.map(|percent| percent / 100.0).ok_or_else(|| "a share is from 0% to 100%, with the sign".into())
}

impl Trial {
    fn terms(&self) -> Option<Canary> {
        let defaults = Canary::default();
        Some(Canary {
            share: self.canary?,
            promote_after: self.promote_after.map_or(defaults.promote_after, |time| time.as_secs_f64()),
            min_elements: self.min_elements.unwrap_or(defaults.min_elements),
            max_failures: self.max_failures.unwrap_or(defaults.max_failures),
            max_slowdown: self.max_slowdown.unwrap_or(defaults.max_slowdown),
            manual: self.manual,
        })
    }
}

impl Deploy {
    pub fn execute(self) -> Result<ExitCode> {
        let params =
            self.params.as_deref().map(serde_json::from_str).transpose().context("--params is not a JSON object")?;
        let options = Options { params, canary: self.trial.terms(), check_only: self.check };
        options.canary.iter().try_for_each(Canary::check)?;
        let (step, clients) = (&self.step, self.jobs.connect(Some(&self.step))?);
        let wasm = self.plugin.map(|plugin| super::plugins()?.read(&plugin)).transpose()?;
        let deploy = |client: &Client, options: &Options| client.deploy(step, wasm.as_deref(), options);

        // The processes of one job should not be left on different versions.
        let check = Options { check_only: true, ..options.clone() };
        for client in clients.iter().filter(|_| clients.len() > 1 && !self.check) {
            if let refused @ Err(_) = deploy(client, &check) {
                report(client, step, refused);
                return Ok(crate::FAILED.into());
            }
        }
        let mut changed = Vec::new();
        for client in &clients {
            let Some(event) = report(client, step, deploy(client, &options)) else {
                changed
                    .into_iter()
                    .for_each(|(client, version)| drop(report(client, step, Client::roll_back(client, step, version))));
                return Ok(crate::FAILED.into());
            };
            changed
                .extend([Action::Deployed, Action::Canary].contains(&event.action).then_some((client, event.version)));
        }
        Ok(ExitCode::SUCCESS)
    }
}
