//! Swaps in a job at full load: how long they stall the data, how soon they are live, and whether they leak.

mod load;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use xtask::{output, root};

use self::load::{Load, Pauses};
use crate::Options;
use crate::dofn::{Runner, Sampling};
use crate::languages::LANGUAGES;
use crate::measure::median;
use crate::report::Target::Under;
use crate::report::{PERCENT, Report, Unit};
use crate::scratch::Scratch;

const MILLISECONDS: Unit = Unit(" ms", 1);
const TIMED_SWAPS: usize = 40;
const SWAPS: usize = 1_000;
/// Long enough for the old version to be torn down.
const SETTLING: Duration = Duration::from_millis(50);

#[derive(Args, Default)]
pub struct Selection {
    /// How many swaps to make across languages; 0 leaves that part out [default: 1000]
    #[arg(long, value_name = "N")]
    swaps: Option<usize>,
}

pub fn run(options: &Options, selection: &Selection, report: &mut Report) -> Result<()> {
    let scratch = Scratch::create()?;
    let bench = Bench { dofn: Runner::new(options, &scratch)?, scratch: &scratch };
    let build = |folder| -> Result<PathBuf> {
        let built = output(bench.dofn.command(&["build"]).arg(root().join(folder).join("investigate")))?;
        Ok(built.trim_end().into())
    };
    bench.timing(&build(LANGUAGES[0].folder)?, report)?;
    match selection.swaps.unwrap_or(SWAPS) {
        0 => Ok(()),
        swaps => bench.memory(&LANGUAGES.iter().map(|it| build(it.folder)).collect::<Result<Vec<_>>>()?, swaps, report),
    }
}

struct Bench<'a> {
    dofn: Runner<'a>,
    scratch: &'a Scratch,
}

struct Job {
    child: Child,
    load: Option<Load>,
    /// Each line of its standard error, and when it came.
    said: mpsc::Receiver<(Instant, String)>,
}

impl Job {
    fn await_line(&self, text: &str) -> Result<(Instant, String)> {
        loop {
            match self
                .said
                .recv_timeout(Duration::from_secs(120))
                .with_context(|| format!("the job never said `{text}`"))?
            {
                (_, line) if line.contains("refused") || line.starts_with("error") => bail!("{line}"),
                (time, line) if line.contains(text) => return Ok((time, line)),
                _ => {}
            }
        }
    }

    fn megabytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
        Ok(resident.context("the job has ended")?.trim().parse::<f64>()? * 1.024e-3)
    }

    fn finish(mut self) -> Result<(u64, Pauses)> {
        let finished = self.load.take().context("the job has no load")?.finish()?;
        ensure!(self.child.wait()?.success(), "the job failed: {:?}", self.said.iter().last());
        Ok(finished)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Bench<'_> {
    /// With a cache of its own, which starts empty and does not keep these many versions.
    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.dofn.command(args);
        command.env("DOFN_CACHE_DIR", self.scratch.path("cache"));
        command
    }

    fn start(&self, plugin: &Path, option: &str) -> Result<Job> {
        let mut command = self.command(&["run", "--quiet", option, "--plugin"]);
        self.dofn.exporting(command.arg(plugin), Sampling::Default);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(input), Some(output), Some(errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            bail!("the job has no pipes")
        };
        let ((tell, said), mut lines) = (mpsc::channel(), BufReader::new(errors).lines().map_while(Result::ok));
        std::thread::spawn(move || lines.try_for_each(|line| tell.send((Instant::now(), line))));
        Ok(Job { child, load: Some(Load::start(input, output)), said })
    }

    /// The same code under another digest: a custom section with this number follows it.
    fn variant(&self, plugin: &Path, number: usize) -> Result<PathBuf> {
        let file = self.scratch.path(&format!("variant-{number}.wasm"));
        fs::write(&file, [&fs::read(plugin)?[..], &[0, 10, 1, b'n'], &(number as u64).to_le_bytes()].concat())?;
        Ok(file)
    }

    /// Replaces a watched file with ones that `dofn build` has compiled, and with ones that this machine has never seen.
    fn timing(&self, plugin: &Path, report: &mut Report) -> Result<()> {
        let variants = (0..=2 * TIMED_SWAPS).map(|number| self.variant(plugin, number)).collect::<Result<Vec<_>>>()?;
        for compiled in &variants[..=TIMED_SWAPS] {
            ensure!(self.command(&["inspect"]).arg(compiled).output()?.status.success(), "cannot compile a plugin");
        }
        let job = self.start(&variants[0], "--watch")?;
        sleep(Duration::from_secs(1));
        let mut swaps = Vec::new();
        for variant in &variants[1..] {
            let changed = Instant::now();
            fs::rename(variant, &variants[0])?;
            let (live, _) = job.await_line("deployed")?;
            sleep(SETTLING);
            let settled = Instant::now();
            sleep(settled - changed);
            swaps.push((live - changed, (changed, settled), (settled, Instant::now())));
        }
        let (_, pauses) = job.finish()?;

        for (kind, swaps) in ["compiled before", "never compiled"].into_iter().zip(swaps.chunks(TIMED_SWAPS)) {
            let live = median(swaps.iter().map(|(live, ..)| live.as_secs_f64() * 1e3));
            report.figure(
                &format!("From a Rust file's change until it is live, {kind}"),
                live,
                MILLISECONDS,
                Under(300.0),
            );
            let during = || swaps.iter().map(|(_, during, _)| pauses.longest(*during));
            let after = || swaps.iter().map(|(.., after)| pauses.longest(*after));
            report.figure(&format!("Longest pause in a swap, {kind}"), median(during()), MILLISECONDS, Under(5.0));
            let (worst, usual, worst_usual) =
                (during().fold(0.0, f64::max), median(after()), after().fold(0.0, f64::max));
            report.note(format!(
                "For {TIMED_SWAPS} plugins {kind}, the worst pause was {worst:.1} ms; in as long a time with no swap, the \
                 longest was {usual:.1} ms, and at worst {worst_usual:.1} ms."
            ));
        }
        Ok(())
    }

    /// Deploys each language in turn. Every Rust plugin is one that the job has not had before.
    fn memory(&self, plugins: &[PathBuf], swaps: usize, report: &mut Report) -> Result<()> {
        let job = self.start(&plugins[0], "--console=0")?;
        let address = job.await_line("Console: ")?.1.replace("Console: ", "");
        let (mut sizes, started) = (Vec::new(), Instant::now());
        for swap in 1..=swaps {
            let language = swap % plugins.len();
            let plugin =
                if language == 0 { self.variant(&plugins[0], 1_000 + swap)? } else { plugins[language].clone() };
            let deployed = self.command(&["deploy", "investigate", "--console", &address]).arg(plugin).output()?;
            ensure!(deployed.status.success(), "{}", String::from_utf8_lossy(&deployed.stderr));
            job.await_line("deployed")?;
            sleep(SETTLING);
            // With Rust serving, so that the sizes are of the same job.
            if language == 0 {
                sizes.push(job.megabytes()?);
                eprintln!("{swap} swaps in {:.0} s: {:.0} MB", started.elapsed().as_secs_f64(), job.megabytes()?);
            }
        }
        let (elements, _) = job.finish()?;

        let tenth = sizes.len() / 10;
        ensure!(tenth > 0, "so few swaps say nothing of memory");
        let [early, late] =
            [&sizes[tenth..2 * tenth], &sizes[sizes.len() - tenth..]].map(|it| median(it.iter().copied()));
        report.figure(
            &format!("Growth of memory over {swaps} swaps"),
            (late / early - 1.0) * 100.0,
            PERCENT,
            Under(10.0),
        );
        report.note(format!(
            "Memory was {early:.0} MB in the second tenth of the swaps and {late:.0} MB in the last; all {elements} elements \
             came out once, in order."
        ));
        Ok(())
    }
}
