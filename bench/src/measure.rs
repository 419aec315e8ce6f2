//! What a whole process costs, as the kernel counts it.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Instant;

use anyhow::{Result, bail};

/// The cost of one run, or the medians of several.
#[derive(Clone, Copy)]
pub struct Cost {
    pub wall_seconds: f64,
    /// User and system time of all threads.
    pub cpu_seconds: f64,
    /// Peak resident memory in millions of bytes. Linux starts a child's count at its parent's peak, so this program
    /// must stay small.
    pub peak_megabytes: f64,
}

/// Runs the command to a successful end. Its standard error goes to `log`, and is shown if it fails.
pub fn measure(command: &mut Command, log: &Path) -> Result<Cost> {
    measure_while(command, log, |_| Ok(()))
}

/// As [`measure`], for a job that has no end: it is asked to stop once `wait` returns.
pub fn measure_until(command: &mut Command, log: &Path, wait: impl FnOnce() -> Result<()>) -> Result<Cost> {
    measure_while(command, log, |pid| wait().and(terminate(pid)))
}

pub fn terminate(pid: u32) -> Result<()> {
    xtask::run(Command::new("kill").arg(pid.to_string()))
}

fn measure_while(command: &mut Command, log: &Path, meanwhile: impl FnOnce(u32) -> Result<()>) -> Result<Cost> {
    command.stderr(File::create(log)?);
    let start = Instant::now();
    let child = command.spawn().map_err(|error| xtask::cannot_start(command, error))?;
    let waited = meanwhile(child.id());
    let (status, usage) = wait_with_usage(child.id())?;
    let wall_seconds = start.elapsed().as_secs_f64();
    if !status.success() {
        let log = fs::read(log)?;
        let end = String::from_utf8_lossy(&log[log.len().saturating_sub(8 << 10)..]);
        bail!("`{}` failed ({status}):\n{end}", xtask::command_line(command));
    }
    waited?;

    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let rss_unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    Ok(Cost {
        wall_seconds,
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_megabytes: usage.ru_maxrss as f64 * rss_unit / 1e6,
    })
}

#[expect(unsafe_code, reason = "only wait4 gives the resource usage of one child, and std does not wrap it")]
fn wait_with_usage(pid: u32) -> io::Result<(ExitStatus, libc::rusage)> {
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, for which zero is valid.
    let mut usage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals of the right types.
    while unsafe { libc::wait4(pid.cast_signed(), &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok((ExitStatus::from_raw(status), usage))
}

/// One thing to time: a name for the progress lines, and a function that makes one checked run.
pub type Trial<'a> = (&'a str, &'a dyn Fn() -> Result<Cost>);

/// The median cost of each trial. They take turns, so that a machine that slows down affects them all alike.
///
/// The `inputs` are read before each run, since the system may have dropped them from its cache, and the first trial
/// would then pay for the disk alone.
pub fn medians(runs: u32, inputs: &[PathBuf], trials: &[Trial]) -> Result<Vec<Cost>> {
    let mut samples = vec![Vec::new(); trials.len()];
    for run in 1..=runs {
        for ((name, trial), samples) in trials.iter().zip(&mut samples) {
            inputs.iter().try_for_each(|input| read_through(input))?;
            let cost = trial().map_err(|error| error.context((*name).to_owned()))?;
            let Cost { wall_seconds, cpu_seconds, peak_megabytes } = cost;
            eprintln!("{name}, {run} of {runs}: {wall_seconds:.3} s, {cpu_seconds:.3} s CPU, {peak_megabytes:.0} MB");
            samples.push(cost);
        }
    }
    let summarise = |samples: &Vec<Cost>| Cost {
        wall_seconds: median(samples.iter().map(|cost| cost.wall_seconds)),
        cpu_seconds: median(samples.iter().map(|cost| cost.cpu_seconds)),
        peak_megabytes: median(samples.iter().map(|cost| cost.peak_megabytes)),
    };
    Ok(samples.iter().map(summarise).collect())
}

fn read_through(path: &Path) -> io::Result<()> {
    io::copy(&mut BufReader::with_capacity(1 << 20, File::open(path)?), &mut io::sink()).map(drop)
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
