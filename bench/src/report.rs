//! Figures beside their targets, as Markdown.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::measure::{Cost, Trial, medians};

/// A unit of measure: what follows the number, and how many decimals to show.
#[derive(Clone, Copy)]
pub struct Unit(pub &'static str, pub usize);

pub const RATIO: Unit = Unit("×", 2);
pub const PERCENT: Unit = Unit("%", 1);

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Above(f64),
    Under(f64),
}

/// What one benchmark found.
pub struct Report {
    runs: u32,
    notes: Vec<String>,
    costs: Vec<String>,
    figures: Vec<String>,
}

impl Report {
    /// Each cost will be the median of `runs`.
    pub fn new(runs: u32) -> Self {
        Self { runs, notes: Vec::new(), costs: Vec::new(), figures: Vec::new() }
    }

    /// Adds a sentence about how the figures were taken.
    pub fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    /// Measures trials of `records` each, and adds their costs, which figures are derived from.
    pub fn compare(&mut self, records: u64, inputs: &[PathBuf], trials: &[Trial]) -> Result<Vec<Cost>> {
        let costs = medians(self.runs, inputs, trials)?;
        for ((name, _), &cost) in trials.iter().zip(&costs) {
            self.cost(name, records, cost);
        }
        Ok(costs)
    }

    fn cost(&mut self, job: &str, records: u64, cost: Cost) {
        let Cost { wall_seconds, cpu_seconds, peak_megabytes } = cost;
        let rate = records as f64 / wall_seconds;
        self.costs.push(format!(
            "| {job} | {records} | {wall_seconds:.3} | {cpu_seconds:.3} | {peak_megabytes:.0} | {rate:.0} |"
        ));
    }

    pub fn figure(&mut self, name: &str, value: f64, Unit(unit, decimals): Unit, target: Target) {
        let (relation, bound, met) = match target {
            Target::AtLeast(bound) => ("at least", bound, value >= bound),
            Target::AtMost(bound) => ("at most", bound, value <= bound),
            Target::Above(bound) => ("above", bound, value > bound),
            Target::Under(bound) => ("under", bound, value < bound),
        };
        let met = if met { "yes" } else { "**no**" };
        self.figures.push(format!("| {name} | {value:.decimals$}{unit} | {relation} {bound}{unit} | {met} |"));
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.costs.is_empty() && self.figures.is_empty() {
            return Ok(());
        }
        let runs = if self.costs.is_empty() { String::new() } else { format!(" Runs for each median: {}.", self.runs) };
        writeln!(out, "{}{runs} {}", machine(), self.notes.join(" "))?;
        let tables = [
            ("| Figure | Measured | Target | Met |\n|---|--:|---|---|", &self.figures),
            ("| Job | Records | Wall s | CPU s | Peak MB | Records/s |\n|---|--:|--:|--:|--:|--:|", &self.costs),
        ];
        for (header, rows) in tables.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            writeln!(out, "\n{header}\n{}", rows.join("\n"))?;
        }
        Ok(())
    }
}

/// As much as this system tells about itself.
fn machine() -> String {
    let entry = |file: &str, key: &str| {
        let text = std::fs::read_to_string(file).ok()?;
        Some(text.lines().find(|line| line.starts_with(key))?.split_once(':')?.1.trim().to_owned())
    };
    let memory_kib = entry("/proc/meminfo", "MemTotal").and_then(|it| it.trim_end_matches(" kB").parse::<f64>().ok());
    let facts = [
        entry("/proc/cpuinfo", "model name").or_else(|| first_line("sysctl", &["-n", "machdep.cpu.brand_string"])),
        std::thread::available_parallelism().ok().map(|cores| format!("{cores} cores")),
        memory_kib.map(|kib| format!("{:.0} GiB", kib / f64::from(1 << 20))),
        first_line("uname", &["-srm"]),
        first_line("rustc", &["--version"]),
    ];
    format!("Machine: {}.", facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// The first line that a program prints, such as its version.
pub fn first_line(program: &str, args: &[&str]) -> Option<String> {
    let output = Command::new(program).args(args).output().ok()?;
    String::from_utf8(output.stdout).ok()?.lines().next().map(str::to_owned)
}
