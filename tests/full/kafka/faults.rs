//! Numbered records through crashes and outages.

use std::io::{self, Read};
use std::time::Duration;

use dofn_tests::*;

use super::{Kafka, all};

/// With the shortest wait for a process that was killed that the broker allows.
fn source(kafka: &Kafka, topic: &str) -> Step {
    kafka.source(topic).with("consumer_config", json!({"session.timeout.ms": 6_000}))
}

/// Kills a job twice, each time with some records committed and more on their way, and then lets it finish.
fn crash(kafka: &Kafka, topic: &str, run: impl Fn() -> Run) -> usize {
    let (mut sent, mut random) = (0, fastrand::Rng::with_seed(7));
    for round in 0..3 {
        let job = run().patience(BUILD_PATIENCE).spawn();
        for is_awaited in [true, round == 2] {
            kafka.produce_numbers(topic, sent..sent + 2_100);
            sent += 2_100;
            is_awaited.then(|| kafka.await_committed(&job, topic, sent));
        }
        std::thread::sleep(Duration::from_millis(random.u64(20..150)));
        if round == 2 { drop(job.stop()) } else { drop(job.kill()) }
    }
    sent
}

fn counted(sent: usize) -> Vec<String> {
    sorted((0..sent).map(|number| format!("1 {number} n={}", number / 7 + 1)))
}

#[test]
fn kills_lose_nothing_and_under_exactly_once_repeat_nothing() {
    let (kafka, project, dead_collector) = (Kafka::start(&[]), Project::new(), ClosedPort::default());
    kafka.create(&["a", "least", "b", "once", "dead"], 3);
    let sent = crash(&kafka, "a", || {
        let run = project.chain([source(&kafka, "a"), kafka.sink("least")]);
        run.otel(&format!("otel.exporter.otlp.endpoint=http://{}", dead_collector.address()))
    });
    let mut values = sorted(kafka.values("least"));
    values.dedup();
    assert_eq!(values, all(0..sent));

    let step = project.first_version("v=1 fail=13").with("error_handling", json!({"output": "errors", "threshold": 1}));
    let [once, dead] = ["once", "dead"].map(|topic| kafka.sink(topic).named(topic).with("exactly_once", true));
    let steps = [source(&kafka, "b"), step.reads(&["In"]), once.reads(&["Step"]), dead.reads(&["Step.errors"])];
    let sent = crash(&kafka, "b", || project.graph(steps.clone()));
    let passed = kafka.values("once").into_iter().map(|value| value[2..].to_owned());
    assert_eq!(sorted(passed.chain(kafka.values("dead"))), all(0..sent));
}

#[test]
fn with_state_a_file_and_a_topic_get_each_count_once_across_kills() {
    let (kafka, project) = (Kafka::start(&[]), Project::new());
    kafka.create(&["in", "out"], 3);
    let (step, sink) = (project.first_version("v=1 need=value:n"), kafka.sink("out").with("exactly_once", true));
    let steps = [
        source(&kafka, "in"),
        step.reads(&["In"]),
        sink.reads(&["Step"]),
        write_text("file").named("File").reads(&["Step"]),
    ];
    let sent = crash(&kafka, "in", || project.graph(steps.clone()).args(&["--state", "state"]));
    assert_eq!(sorted(kafka.values("out")), counted(sent));
    assert_unordered(&project.read("file"), &counted(sent));
    assert_eq!(project.path("state/transactions").read_dir().unwrap().count(), 0);
}

#[test]
fn a_transaction_that_a_crash_cut_off_after_its_checkpoint_is_made_again_once() {
    let (kafka, project) = (Kafka::start(&[]), Project::new());
    kafka.create(&["out"], 1);
    let sink = kafka.sink("out").with("exactly_once", true);
    project.chain([read_text("-"), sink.clone()]).exits(1).says("`exactly_once` needs --state DIR");
    let run = || project.chain([read_text("-"), sink.clone()]).args(&["--state", "state"]);
    let logs =
        || Vec::from_iter(project.path("state/transactions").read_dir().unwrap().map(|file| file.unwrap().path()));

    let mut job = run().spawn();
    job.send("0\n");
    job.await_that("a commit", || kafka.values("out").len() == 1 && logs().is_empty());
    kafka.service.freeze(true);
    job.send("1\n2\n");
    // The checkpoint comes before the wait for the broker.
    job.await_stderr("waiting out an outage");
    job.kill();
    kafka.service.freeze(false);
    let (log, saved) = (logs().remove(0), project.path("saved"));
    project.command("cp").args(&["-r", "state", "saved"]).succeeds();
    assert_eq!(kafka.values("out"), ["0"]);
    project
        .chain([read_text("-"), kafka.sink("out")])
        .args(&["--state", "state"])
        .exits(1)
        .says("may not be committed");

    run().succeeds();
    assert!(kafka.values("out") == all(0..3) && !log.exists());
    // As if it had been killed between the commit and the removal of the log.
    std::fs::remove_dir_all(project.path("state")).unwrap();
    std::fs::rename(saved, project.path("state")).unwrap();
    run().stdin("3\n").succeeds();
    assert_eq!(kafka.values("out"), all(0..4));
}

#[test]
fn a_restart_of_the_broker_and_a_swap_are_waited_out() {
    let (mut kafka, projects) = (Kafka::start(&[]), [Project::new(), Project::new()]);
    kafka.create(&["least", "least-out", "once", "once-out"], 3);
    let start = |(project, topic): (_, &str)| {
        // The transaction that is open when the broker goes does not outlast that.
        let properties = if topic == "once" { json!({"transaction.timeout.ms": 4_000}) } else { json!({}) };
        let sink = kafka
            .sink(&format!("{topic}-out"))
            .with("exactly_once", topic == "once")
            .with("producer_config_updates", properties);
        let steps = [kafka.source(topic), Project::first_version(project, "v=1 sleep=1"), sink];
        Project::serve(project, project.chain(steps).patience(BUILD_PATIENCE))
    };
    let topics = ["least", "once"];
    let jobs: Vec<Live<'_>> = projects.iter().zip(topics).map(start).collect();
    topics.iter().for_each(|topic| kafka.produce_numbers(topic, 0..15_000));
    jobs.iter().zip(topics).for_each(|(job, topic)| kafka.await_committed(&job.process, topic, 1));
    kafka.service.stop();
    jobs.iter().for_each(|job| job.process.await_stderr("waiting out an outage"));
    kafka.start_again();
    jobs.iter().for_each(|job| drop(job.deploy("v=2").succeeds()));

    for (job, topic) in jobs.into_iter().zip(topics) {
        kafka.produce_numbers(topic, 15_000..16_000);
        kafka.await_committed(&job.process, topic, 16_000);
        job.process.stop().says("the outage is over");
        let mut values = sorted(kafka.values(&format!("{topic}-out")).iter().map(|value| &value[2..]));
        (topic == "least").then(|| values.dedup());
        assert_eq!(values, all(0..16_000), "{topic}");
    }
}

#[test]
fn a_stalled_sink_stops_the_reading_and_nothing_unwritten_is_committed() {
    let (kafka, project, (mut output, stdout)) = (Kafka::start(&[]), Project::new(), io::pipe().unwrap());
    kafka.create(&["in"], 2);
    let line = "x".repeat(9_999);
    let lines = vec![&line; 30_000];
    project.write_lines("lines", &lines).chain([read_text("lines"), kafka.sink("in")]).succeeds();

    let job =
        project.chain([kafka.source("in"), write_text("-")]).workers(2).with(|command| command.stdout(stdout)).spawn();
    output.read_exact(&mut [0; 1]).unwrap();
    std::thread::sleep(Duration::from_secs(3));
    let status = std::fs::read_to_string(format!("/proc/{}/status", job.id())).unwrap();
    let peak: usize = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok())
        .unwrap();
    assert!(peak < 150_000 && kafka.committed("in") < 10, "{peak} kB");
    assert_eq!(io::copy(&mut output.take(300_000_000 - 1), &mut io::sink()).unwrap(), 300_000_000 - 1);
    kafka.await_committed(&job, "in", 30_000);
    job.stop();
}

#[test]
fn a_timer_that_came_due_while_the_job_was_down_is_written_exactly_once() {
    let (kafka, project) = (Kafka::start(&[]), Project::new());
    kafka.create(&["in", "out"], 1);
    kafka.produce("in", [json!({"key": "k", "value": "count; timer clock +4"})]);
    let steps = [kafka.source("in"), do_fn("stateful"), kafka.sink("out").with("exactly_once", true)];
    let start = || project.chain(steps.clone()).args(&["--state", "state"]).spawn();
    let job = start();
    kafka.await_committed(&job, "in", 1);
    job.stop();
    std::thread::sleep(Duration::from_secs(4));
    let job = start();
    job.await_that("the timer", || kafka.values("out").len() >= 2);
    job.stop();
    assert_eq!(kafka.values("out"), ["k 1", "k clock"]);
}
