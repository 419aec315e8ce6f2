//! `dofn run`.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use dofn_console::{Console, DEFAULT_ADDRESS, ReportFile, Views, parse_address};
use dofn_engine::{Ending, Job, Plan, Plugins, Report, Restored, StateOptions};
use dofn_model::pipeline::Pipeline;
use dofn_model::units;
use dofn_sandbox::Limits;
use dofn_telemetry::{Level, LogLine, Logs, Settings};
use indicatif::HumanCount;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::{progress, signals, summary, terminal};

const MAX_WORKERS: usize = 1_024;

/// Run a pipeline, or one plugin over the lines of standard input
#[derive(clap::Parser)]
#[command(
    after_help = "Examples:\n  dofn run examples/fraud.yaml\n  dofn run --plugin plugins/investigate < in.jsonl > out.jsonl"
)]
pub struct Run {
    /// The pipeline file
    #[arg(required_unless_present = "plugin", conflicts_with_all = ["plugin", "params"])]
    pipeline: Option<PathBuf>,

    /// Run this .wasm file, source folder or oci:// reference from standard input to standard output
    #[arg(long)]
    plugin: Option<PathBuf>,

    /// The params for --plugin, as a JSON object
    #[arg(long, value_name = "JSON")]
    params: Option<String>,

    /// The number of worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,

    /// Keep checkpoints in this folder, and resume from the latest
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,

    /// The time between checkpoints [default: 10s]
    #[arg(long, value_name = "TIME", requires = "state", value_parser = units::parse_duration)]
    checkpoint_interval: Option<Duration>,

    /// How much state to keep in memory before the rest goes to disk [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    state_memory: Option<usize>,

    /// Replace each plugin when its file or its source folder changes
    #[arg(long)]
    watch: bool,

    /// Serve the console, its metrics and the API that `dofn deploy` calls, on a PORT or a HOST:PORT [default: 127.0.0.1:7171]
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = DEFAULT_ADDRESS, value_parser = parse_address)]
    console: Option<SocketAddr>,

    /// A name that the console answers to, as behind a proxy
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "console")]
    console_host: Vec<String>,

    /// When the job ends, save the console's views in FILE.html, or their data in FILE.json
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// The job's name, and its default OpenTelemetry service name
    #[arg(long, alias = "appName", value_name = "NAME")]
    app_name: Option<String>,

    /// OpenTelemetry settings, such as 'otel.exporter.otlp.endpoint=http://localhost:4317'
    #[arg(long, alias = "openTelemetryProperties", value_name = "k=v;k=v")]
    otel_properties: Vec<String>,

    /// Dataflow's experiments, of which enable_otel_defaults exports to Google
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    experiments: Vec<String>,

    /// The lowest level of the plugins' logs to show: trace, debug, info, warn or error
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    log_level: Level,

    /// Show no progress and no summary
    #[arg(short, long)]
    quiet: bool,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        let (plugins, may_swap) = (super::plugins()?, self.watch || self.console.is_some());
        self.execute_with(&if may_swap { plugins.keeping_copies() } else { plugins })
    }

    pub fn execute_with(self, plugins: &Plugins) -> Result<ExitCode> {
        let workers = self.workers.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        ensure!(workers.get() <= MAX_WORKERS, "--workers can be at most {MAX_WORKERS}");
        // Each call in flight has a socket, and many systems start a program with room for only 1,024.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let file = self.pipeline.as_deref().or(self.plugin.as_deref()).context("name a pipeline or a plugin")?;
        let (pipeline, plan) = match self.plugin {
            Some(_) => one_step(file, self.params.as_deref(), plugins)?,
            None => super::read_pipeline(file).and_then(|it| super::plan(file, &it, plugins).map(|plan| (it, plan)))?,
        };

        let name = self.app_name.or(pipeline.options.app_name);
        let name = name.unwrap_or_else(|| file.file_stem().map_or("dofn".into(), |stem| stem.to_string_lossy().into()));
        let properties: Vec<String> =
            pipeline.options.otel_properties.into_iter().chain(self.otel_properties).collect();
        let settings = Settings::resolve(&name, &properties, &self.experiments)?;
        settings.warnings().iter().for_each(|warning| terminal::warning(warning));

        let report_file = self.report.as_deref().map(ReportFile::new).transpose()?;
        let write =
            Arc::new(|lines: &[LogLine]| terminal::write(&lines.iter().map(LogLine::to_string).collect::<String>()));
        let defaults = StateOptions::default();
        let state = StateOptions {
            folder: self.state,
            interval: self.checkpoint_interval.unwrap_or(defaults.interval),
            memory: self.state_memory.unwrap_or(defaults.memory),
        };
        let prints_data = plan.writes_standard_output();
        let job = Job::new(plan, workers, &state, &settings, Logs { threshold: self.log_level, write }, |message| {
            terminal::warning(&message)
        })?;
        let (handle, restored) = (job.handle(), job.restored());
        match (restored, state.folder.as_deref().map(Path::display)) {
            (Restored::After(records), Some(folder)) if !self.quiet => terminal::say(&format!(
                "Resuming from the checkpoint in {folder}, after {} records",
                HumanCount(records)
            )),
            (Restored::Finished, Some(folder)) => {
                terminal::say(&format!("The job has already finished. To run it again, remove {folder}"))
            }
            _ => {}
        }
        let is_watched = self.console.is_some() || report_file.is_some();
        let views = is_watched.then(|| Arc::new(Views::new(&name, settings.service(), handle.clone())));
        let serve = |(address, views)| Console::start(address, &self.console_host, views, job.deployer());
        let console = self.console.zip(views.clone()).map(serve).transpose()?;
        console.iter().for_each(|console| terminal::say(&format!("Console: http://{}", console.address())));
        if self.watch {
            job.deployer().watch()?;
        }
        let to_save = report_file.zip(views).map(Arc::new);
        let save = move || {
            let saved = to_save.as_deref().map_or(Ok(()), |(file, views)| file.save(views));
            saved.inspect_err(|error| terminal::error(&format!("{error:#}"))).is_ok()
        };
        signals::watch(handle.clone(), save.clone())?;
        let report = if self.quiet { job.run() } else { progress::while_running(&handle, prints_data, || job.run()) };

        if !self.quiet && restored != Restored::Finished && !matches!(report.ending, Ending::ClosedPipe) {
            terminal::write(&summary::render(&name, &report));
        }
        let status = conclude(&report, state.folder.is_some());
        let is_saved = save();
        console.into_iter().for_each(Console::linger);
        Ok(if is_saved { status } else { crate::FAILED.into() })
    }
}

fn conclude(report: &Report, has_checkpoints: bool) -> ExitCode {
    if let Some(export) = report.export.as_ref().filter(|export| export.dropped > 0) {
        terminal::say(&format!(
            "Spans: {} exported, {} dropped",
            HumanCount(export.exported),
            HumanCount(export.dropped)
        ));
    }
    if matches!(report.ending, Ending::Done) && !has_checkpoints && !report.unfired.is_empty() {
        terminal::warning(&format!(
            "the job stopped with windows, timers or held elements in `{}`, which are lost; --state DIR would keep them",
            report.unfired.join("`, `")
        ));
    }
    let mut message = match &report.ending {
        Ending::Done => return ExitCode::SUCCESS,
        Ending::ClosedPipe if report.unwritten.is_empty() => return ExitCode::SUCCESS,
        Ending::ClosedPipe => "an output pipe was closed before the end of the input".into(),
        Ending::Interrupted if has_checkpoints => {
            "the job was stopped before the end of its input; the same command resumes it".into()
        }
        Ending::Interrupted => "the job was stopped before the end of its input".into(),
        Ending::Failed(error) => error.0.clone(),
    };
    if !report.unwritten.is_empty() {
        message += &format!("\nnot written: {}", report.unwritten.join(", "));
    }
    terminal::error(&message);
    crate::FAILED.into()
}

/// The pipeline that `--plugin` stands for. Blank lines are elements, except to a plugin that reads JSON.
fn one_step(path: &Path, params: Option<&str>, plugins: &Plugins) -> Result<(Pipeline, Plan)> {
    let params: Option<Value> = params.map(serde_json::from_str).transpose().context("--params is not JSON")?;
    let plugin = plugins.load(path, &Limits::default())?;
    let name = &plugin.description.name;
    let [input, output] =
        ["Input", "Output"].map(|own| if own == name { format!("Standard{own}") } else { own.into() });
    let pipeline = Pipeline::from_json(json!({"pipeline": {"type": "chain", "transforms": [
        {"type": if plugin.description.reads_json() { "ReadFromJson" } else { "ReadFromText" }, "name": input, "config": {"path": "-"}},
        {"type": "DoFn", "name": name, "config": {"plugin": path.to_str().context("the plugin's path is not UTF-8")?, "params": params}},
        {"type": "WriteToText", "name": output, "config": {"path": "-"}},
    ]}}))?;
    let plan = Plan::new(&pipeline, Path::new(""), &dofn_connectors::registry(), plugins)?;
    Ok((pipeline, plan))
}
