//! The table of steps that ends a job.

use std::fmt::Write;

use dofn_engine::{Finding, Report, StepInfo};
use dofn_model::time::END_OF_TIME;
use dofn_model::units::{show_size, show_time};
use dofn_telemetry::{Metric, Printable, VersionMetrics};
use indicatif::HumanCount;

use crate::{trace_tree, version_table};

pub fn render(name: &str, report: &Report) -> String {
    let workers = if report.workers == 1 { "1 worker".into() } else { format!("{} workers", report.workers) };
    let mut text = format!("{} ran for {} on {workers}\n\n", Printable(name), show_time(report.elapsed));
    let mut rows = vec![["Step", "Type", "In", "Out", "Failed", "Time"].map(String::from)];
    report.steps.iter().for_each(|step| rows.extend(step_rows(step)));
    text += &table(&rows, 2);

    for step in &report.steps {
        if let Some(history) = step.history().filter(|history| history.versions.len() > 1) {
            text += &format!("\nVersions of {}\n{}", step.name, version_table::render(&history.into()));
        }
    }
    let notes: String = report.steps.iter().flat_map(|step| notes(step)).map(|note| note + "\n").collect();
    if !notes.is_empty() {
        text = text + "\n" + &notes;
    }
    for Finding { step, status, title, evidence, remedy, .. } in &report.findings {
        let kind = if status.is_some() { "Bottleneck" } else { "Diagnosis" };
        let _ = writeln!(text, "\n{kind} in {step}: {title}: {}.\n  {remedy}", Printable(evidence));
    }
    if !report.trace.is_empty() {
        text = text + "\n" + &trace_tree::render(&report.trace);
    }
    if let Some(export) = report.export.as_ref().filter(|export| export.dropped == 0) {
        let _ = writeln!(text, "\nExported {} spans to {}", HumanCount(export.exported), export.endpoint);
    }
    text
}

/// Lines up rows of cells. The first `left` columns are flush left, and the others flush right.
pub fn table<const N: usize>(rows: &[[String; N]], left: usize) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let pad = |(column, (cell, width)): (usize, (&String, usize))| {
            if column < left { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        };
        row.iter().zip(widths).enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end().to_string() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A step's type, with its plugin if it has one.
pub fn kind(step: &StepInfo) -> String {
    match step.plugin() {
        Some(plugin) => format!("{} {} {}", step.kind, plugin.name, plugin.version),
        None => step.kind.clone(),
    }
}

fn step_rows(step: &StepInfo) -> Vec<[String; 6]> {
    let count = |count: u64| HumanCount(count).to_string();
    let metrics = &step.metrics;
    let mut rows = vec![[
        step.name.to_string(),
        kind(step),
        count(metrics.input.elements.get()),
        count(metrics.outputs.iter().map(|output| output.elements.get()).sum()),
        count(metrics.failures.get()),
        show_time(metrics.time.total()),
    ]];
    for ((tag, is_read), output) in step.tags.iter().zip(&metrics.outputs[1..]) {
        if tag == "late" && !is_read && output.elements.get() == 0 {
            continue;
        }
        let note = if *is_read { "" } else { "(no step reads it)" };
        rows.push([
            format!("  .{tag}"),
            note.into(),
            String::new(),
            count(output.elements.get()),
            String::new(),
            String::new(),
        ]);
    }
    rows
}

fn notes(step: &StepInfo) -> Vec<String> {
    let versions = step.history().map(|history| history.versions).unwrap_or_default();
    let of_versions = versions.iter().flat_map(|version| {
        let number = if versions.len() > 1 { format!(" #{}", version.number) } else { String::new() };
        version_notes(&version.metrics).into_iter().map(move |note| format!("{}{number}: {note}", step.name))
    });
    let counts = [("timers fired", &step.metrics.timers), ("repeats dropped", &step.metrics.repeats)];
    let counts = counts.into_iter().filter(|(_, count)| count.get() > 0);
    let counts = counts.map(|(what, count)| format!("{what}: {}", HumanCount(count.get())));
    let backlog = step.backlog().filter(|&it| it > 0).map(|backlog| format!("backlog: {}", HumanCount(backlog)));
    let side_inputs = step.side_inputs.iter().map(|(name, side)| {
        let [written, read] =
            [side.metrics.outputs[0].bytes.get(), side.metrics.bytes_read.get()].map(|it| show_size(it as usize));
        let [writing, reading] = [side.metrics.time.total(), side.metrics.time_reading.get()].map(show_time);
        format!("side input {name}: wrote {written} in {writing}, read {read} in {reading}")
    });
    let watermark = step.watermark().filter(|&watermark| watermark < END_OF_TIME);
    let watermark = watermark.map(|watermark| format!("watermark {}", dofn_model::time::display(watermark)));
    of_versions
        .chain(side_inputs.chain(counts).chain(backlog).chain(watermark).map(|note| format!("{}: {note}", step.name)))
        .collect()
}

fn version_notes(metrics: &VersionMetrics) -> Vec<String> {
    let plugin = metrics.reported();
    let own = plugin.iter().map(|(name, metric)| match metric {
        Metric::Counter(total) => format!("counter {} = {}", Printable(name), HumanCount(*total)),
        Metric::Gauge(value) => format!("gauge {} = {value}", Printable(name)),
        Metric::Histogram(all) => {
            let [median, p99] =
                [0.5, 0.99].map(|share| format!("{:.1e}", all.quantile(share)).parse().unwrap_or(f64::NAN));
            let (count, sum, min, max) = (HumanCount(all.count), all.sum, all.min, all.max);
            format!(
                "histogram {}: count {count}, sum {sum}, min {min}, median ~{median}, p99 ~{p99}, max {max}",
                Printable(name)
            )
        }
    });
    let trouble = [
        ("restarts of the plugin", metrics.restarts.get()),
        ("spans dropped past the limits", metrics.dropped_spans.get()),
        ("log lines dropped past the limits", metrics.dropped_logs.get()),
        ("metric updates dropped past the limits", plugin.dropped),
    ];
    let trouble = trouble
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .map(|(what, count)| format!("{what}: {}", HumanCount(count)));
    let calls = Some(metrics.calls.get()).filter(|&calls| calls > 0).map(|calls| {
        let mean = show_time(metrics.time_in_calls.get().div_f64(calls as f64));
        let [calls, failed, retries] = [calls, metrics.failed_calls.get(), metrics.retries.get()].map(HumanCount);
        format!("calls: {calls}, of {mean} on average; failed: {failed}; retries: {retries}")
    });
    own.chain(calls).chain(trouble).collect()
}
