//! Scoring from topic to topic, against Kafka Streams; and what that adds to the latency of a plain loop.

use std::cell::Cell;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::json;
use xtask::{output, root};

use crate::Options;
use crate::digest::Digest;
use crate::dofn::{Runner, Sampling};
use crate::measure::{Cost, Trial, measure_until, median};
use crate::report::Target::{AtLeast, AtMost, Under};
use crate::report::{RATIO, Report, Unit};
use crate::scratch::Scratch;
use crate::service::Service;
use crate::transactions::{Input, Transaction};

const INPUT: &str = "transactions";

#[derive(Clone, Copy)]
struct Setting {
    name: &'static str,
    is_traced: bool,
    is_exactly_once: bool,
}

const SETTINGS: [Setting; 3] = [
    Setting { name: "at least once", is_traced: false, is_exactly_once: false },
    Setting { name: "at least once, 1% traced", is_traced: true, is_exactly_once: false },
    Setting { name: "exactly once", is_traced: false, is_exactly_once: true },
];

struct Bench<'a> {
    dofn: Runner<'a>,
    scratch: &'a Scratch,
    input: Input,
    servers: String,
    class_path: PathBuf,
    topics: Cell<usize>,
}

pub fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (scratch, broker) = (Scratch::create()?, Service::start("kafka")?);
    let bench = Bench {
        dofn: Runner::new(options, &scratch)?,
        scratch: &scratch,
        input: Input::generate(scratch.path("transactions.jsonl"), options.records / 2)?,
        servers: broker.address.clone(),
        class_path: xtask::java::compile(&root().join("bench/kafka"))?,
        topics: Cell::new(0),
    };
    output(bench.dofn.command(&["build"]).arg(root().join("plugins/investigate")))?;
    output(&mut bench.ends("create", INPUT))?;
    output(bench.ends("load", INPUT).arg(&bench.input.path))?;
    SETTINGS.into_iter().try_for_each(|setting| bench.compare(setting, report))?;

    let mut delays = [Vec::new(), Vec::new()];
    for (_, is_ours) in (0..options.runs).flat_map(|run| [(run, false), (run, true)]) {
        delays[usize::from(is_ours)].push(bench.latency(is_ours)?);
    }
    let [plain, own] = delays.map(|delays| median(delays.into_iter()));
    report.note(format!(
        "At 10,000 records a second, p99 was {own:.1} ms, and {plain:.1} ms through a plain loop in Java."
    ));
    report.figure("Latency added at p99", own - plain, Unit(" ms", 1), Under(5.0));
    Ok(())
}

impl Bench<'_> {
    fn java(&self, class: &str) -> Command {
        let mut java = Command::new("java");
        // As for Flink: left to itself, the young generation grows past a gigabyte.
        java.args(["-XX:+UseParallelGC", "-Xmn256m"])
            .arg(format!("@{}", self.class_path.display()))
            .args([class, &self.servers]);
        java
    }

    fn ends(&self, command: &str, topic: &str) -> Command {
        let mut ends = self.java("Ends");
        ends.args([command, topic]);
        ends
    }

    fn new_topic(&self) -> Result<String> {
        let topic = format!("topic-{}", self.topics.replace(self.topics.get() + 1));
        output(&mut self.ends("create", &topic)).map(|_| topic)
    }

    /// Its group has the name of its output.
    fn own_job(&self, input: &str, topic: &str, setting: Setting) -> Result<Command> {
        let servers = &self.servers;
        let steps = [
            json!({"type": "ReadFromKafka", "name": "In", "config": {"bootstrap_servers": servers, "topic": input, "group_id": topic}}),
            json!({"type": "DoFn", "name": "Score", "input": "In", "config": {"plugin": root().join("plugins/investigate")}}),
            json!({"type": "WriteToKafka", "input": "Score", "config": {
                "bootstrap_servers": servers, "topic": topic, "exactly_once": setting.is_exactly_once,
            }}),
        ];
        let mut job = self.dofn.run(&self.dofn.pipeline("kafka", &steps)?);
        self.dofn.exporting(&mut job, if setting.is_traced { Sampling::Default } else { Sampling::Off });
        Ok(job)
    }

    fn peer_job(&self, topic: &str, setting: Setting) -> Command {
        let mut job = self.java("Streams");
        job.args([INPUT, topic, if setting.is_exactly_once { "exactly_once_v2" } else { "at_least_once" }]);
        job.args(setting.is_traced.then(|| self.dofn.endpoint()));
        job
    }

    /// The wall time is that from its first output to its last. The rest is of its whole process.
    fn score(&self, setting: Setting, is_ours: bool) -> Result<Cost> {
        let (topic, records, mut seconds) = (self.new_topic()?, self.input.records(), 0.0);
        let mut job = if is_ours { self.own_job(INPUT, &topic, setting)? } else { self.peer_job(&topic, setting) };
        let cost = measure_until(&mut job, &self.scratch.path("log"), || {
            seconds = output(self.ends("await", &topic).arg(records.to_string()))?.trim().parse()?;
            Ok(())
        })?;
        let spans = if is_ours { 4..=4 } else { 1..=1 };
        self.dofn.check_spans(records, if setting.is_traced { Sampling::Default } else { Sampling::Off }, spans)?;
        let file = self.scratch.fresh_output()?.join("scores.jsonl");
        output(self.ends("drain", &topic).arg(&file))?;
        Digest::of_files([file])?.check_any_order(&self.input.scored)?;
        Ok(Cost { wall_seconds: seconds, ..cost })
    }

    fn compare(&self, setting: Setting, report: &mut Report) -> Result<()> {
        let (name, [own, peer]) =
            (setting.name, ["dofn", "Kafka Streams"].map(|who| format!("{who}, {}", setting.name)));
        let trials: [Trial; 2] = [(&own, &|| self.score(setting, true)), (&peer, &|| self.score(setting, false))];
        let [own, peer] = report.compare(self.input.records(), &[], &trials)?[..] else {
            unreachable!("there are two trials")
        };
        report.figure(
            &format!("Records for each CPU-second, {name}"),
            peer.cpu_seconds / own.cpu_seconds,
            RATIO,
            AtLeast(2.0),
        );
        report.figure(&format!("Records a second, {name}"), peer.wall_seconds / own.wall_seconds, RATIO, AtLeast(1.0));
        report.figure(&format!("Memory, {name}"), own.peak_megabytes / peer.peak_megabytes, RATIO, AtMost(0.2));
        Ok(())
    }

    /// In milliseconds, from when a record was due to be sent until its result was read.
    fn latency(&self, is_ours: bool) -> Result<f64> {
        let (input, topic, mut p99) = (self.new_topic()?, self.new_topic()?, 0.0);
        let mut job = if is_ours { self.own_job(&input, &topic, SETTINGS[1])? } else { self.ends("copy", &input) };
        job.args((!is_ours).then_some(&topic));
        measure_until(&mut job, &self.scratch.path("log"), || {
            p99 = output(self.ends("latency", &input).arg(&topic).arg(Transaction::nth(0).to_string()))?
                .trim()
                .parse()?;
            Ok(())
        })?;
        eprintln!("p99, {}: {p99:.1} ms", if is_ours { "dofn" } else { "plain loop" });
        Ok(p99)
    }
}
