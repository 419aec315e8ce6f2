//! A job's figures as metrics, for Prometheus and OTLP alike.

use dofn_model::time::END_OF_TIME;
use dofn_telemetry::Reading::{self, Counter, Gauge};
use dofn_telemetry::{Family, Histogram, Labels, Metric, VersionMetrics};

use super::finding::name_of;
use super::{EventTime, JobFigures, StepFigures};
use crate::Plan;

const STEP: &str = "dofn.step";

#[derive(Default)]
struct Families(Vec<Family>);

/// A family's name, unit, kind and description.
type About = (&'static str, &'static str, Reading, &'static str);

impl Families {
    fn put(&mut self, (name, unit, reading, description): About, labels: &Labels, value: impl Into<Option<f64>>) {
        let Some(value) = value.into() else { return };
        match self.0.iter_mut().find(|family| family.name == name) {
            Some(family) => family.series.push((labels.clone(), value)),
            None => self.0.push(Family { name, unit, description, reading, series: vec![(labels.clone(), value)] }),
        }
    }

    fn quantiles(&mut self, about: About, labels: &Labels, all: &Histogram) {
        for share in [0.5, 0.9, 0.99].into_iter().filter(|_| all.count > 0) {
            self.put(about, &with(labels, "quantile", share), all.quantile(share));
        }
    }
}

fn with(labels: &Labels, name: &'static str, value: impl ToString) -> Labels {
    labels.iter().cloned().chain([(name, value.to_string())]).collect()
}

fn of_step(name: &str) -> Labels {
    vec![(STEP, name.into())]
}

pub(super) fn all(plan: &Plan, job: &JobFigures) -> Vec<Family> {
    let mut all = Families::default();
    job.steps.iter().for_each(|step| add_step(&mut all, step));
    for it in &job.collections {
        let labels = with(&of_step(&it.step), "collection", &it.name);
        all.put(
            ("dofn.collection.elements", "", Counter, "Elements in one output of a step."),
            &labels,
            it.elements as f64,
        );
        all.put(("dofn.collection.size", "By", Counter, "Their values, keys and headers."), &labels, it.bytes as f64);
    }
    for it in &job.side_inputs {
        let labels = with(&of_step(&it.consumer), "side_input", &it.name);
        all.put(
            ("dofn.side_input.written", "By", Counter, "Written to a side input."),
            &labels,
            it.bytes_written as f64,
        );
        all.put(("dofn.side_input.read", "By", Counter, "Read from a side input."), &labels, it.bytes_read as f64);
        all.put(
            ("dofn.side_input.write_time", "s", Counter, "Spent writing a side input."),
            &labels,
            it.seconds_writing,
        );
        all.put(
            ("dofn.side_input.read_time", "s", Counter, "Spent reading a side input."),
            &labels,
            it.seconds_reading,
        );
    }
    // Two side inputs of a step may have one diagnosis.
    let findings = job.findings.iter().map(|it| (&it.step, it.cause, it.status));
    for (step, cause, status) in std::collections::BTreeSet::from_iter(findings) {
        let labels = with(&with(&of_step(step), "cause", name_of(cause)), "status", name_of(status));
        all.put(("dofn.step.finding", "", Gauge, "1 while a step has this bottleneck or diagnosis."), &labels, 1.0);
    }
    for step in plan.steps() {
        for version in step.history().into_iter().flat_map(|history| history.versions) {
            let mut labels = with(&of_step(&step.name), "dofn.plugin.number", version.number);
            labels.extend(version.plugin.attributes().map(|(name, value)| (name, value.to_owned())));
            add_version(&mut all, &labels, &version.metrics);
        }
    }
    all.0
}

fn add_step(all: &mut Families, step: &StepFigures) {
    let (labels, time, latency) = (&of_step(&step.name), step.wall_time, step.max_operation_latency);
    let instant = |at: Option<EventTime>| at.filter(|at| at.0 != END_OF_TIME).map(|at| at.0 as f64 / 1e6);
    for (about, value) in [
        (("dofn.step.elements", "", Counter, "Elements that a step has taken."), Some(step.elements_in as f64)),
        (("dofn.step.failures", "", Counter, "Elements that a step has failed."), Some(step.failures as f64)),
        (
            ("dofn.step.system_watermark", "s", Gauge, "Event time that is fully processed."),
            instant(step.system_watermark),
        ),
        (
            ("dofn.step.system_lag", "s", Gauge, "The longest that an element has been waiting."),
            Some(step.system_lag_seconds),
        ),
        (
            ("dofn.step.data_watermark", "s", Gauge, "Event time up to which the input is complete."),
            instant(step.data_watermark),
        ),
        (("dofn.step.data_lag", "s", Gauge, "The latest event time less the data watermark."), step.data_lag_seconds),
        (
            ("dofn.step.key_parallelism", "", Gauge, "About how many keys are in use."),
            step.key_parallelism.map(|it| it as f64),
        ),
        (
            ("dofn.step.write_amplification", "", Gauge, "Windows for each element."),
            step.windowing.as_ref().map(|it| it.write_amplification),
        ),
        (("dofn.step.outage", "", Gauge, "1 while its broker cannot be reached."), step.outage.as_ref().map(|_| 1.0)),
    ] {
        all.put(about, labels, value);
    }
    for (phase, seconds) in [
        ("start_up", time.start_up),
        ("processing", time.processing),
        ("shuffle", time.shuffle),
        ("finish", time.finish),
    ] {
        all.put(
            ("dofn.step.wall_time", "s", Counter, "A step's own time over all threads."),
            &with(labels, "phase", phase),
            seconds,
        );
    }
    for (operation, seconds) in [("elements", Some(latency.elements)), ("window_expiry", latency.window_expiry)] {
        let about = ("dofn.step.max_operation_latency", "s", Gauge, "The longest recent operation of its fused stage.");
        all.put(about, &with(labels, "operation", operation), seconds);
    }
    for partition in &step.partitions {
        let labels = &with(labels, "partition", &partition.name);
        all.put(
            ("dofn.partition.backlog", "", Gauge, "Records not yet read."),
            labels,
            partition.backlog.map(|it| it as f64),
        );
        all.put(
            ("dofn.partition.watermark", "s", Gauge, "Event time up to which it is read."),
            labels,
            instant(partition.watermark),
        );
    }
}

fn add_version(all: &mut Families, labels: &Labels, metrics: &VersionMetrics) {
    for (about, value) in [
        (
            ("dofn.plugin.elements", "", Counter, "Elements and timers that a version has ended."),
            metrics.elements.get() as f64,
        ),
        (("dofn.plugin.failures", "", Counter, "Those that it failed."), metrics.failures.get() as f64),
        (("dofn.plugin.guest_time", "s", Counter, "Its time on a thread."), metrics.time_in_guest.get().as_secs_f64()),
        (("dofn.plugin.calls", "", Counter, "Its HTTP, gRPC and SQL calls."), metrics.calls.get() as f64),
        (("dofn.plugin.failed_calls", "", Counter, "Those that failed."), metrics.failed_calls.get() as f64),
        (("dofn.plugin.call_time", "s", Counter, "Its time in calls."), metrics.time_in_calls.get().as_secs_f64()),
        (("dofn.plugin.memory", "By", Gauge, "What its instances hold."), metrics.memory.get() as f64),
        (("dofn.plugin.restarts", "", Counter, "Instances replaced after a fault."), metrics.restarts.get() as f64),
    ] {
        all.put(about, labels, value);
    }
    all.quantiles(
        ("dofn.plugin.latency", "s", Gauge, "Quantiles of the time for an element."),
        labels,
        &metrics.latency(),
    );
    // A plugin's names are labels, so it can neither forge a metric nor break the format.
    for (name, metric) in metrics.reported().iter() {
        let labels = &with(labels, "metric", name);
        match metric {
            Metric::Counter(total) => {
                all.put(("dofn.custom.counter", "", Counter, "A plugin's counter."), labels, *total as f64)
            }
            Metric::Gauge(value) => all.put(("dofn.custom.gauge", "", Gauge, "A plugin's gauge."), labels, *value),
            Metric::Histogram(own) => {
                all.put(
                    ("dofn.custom.samples", "", Counter, "Samples in a plugin's histogram."),
                    labels,
                    own.count as f64,
                );
                all.put(("dofn.custom.samples_added", "", Gauge, "Their sum."), labels, own.sum);
                all.quantiles(("dofn.custom.distribution", "", Gauge, "Their quantiles."), labels, own);
            }
        }
    }
}
