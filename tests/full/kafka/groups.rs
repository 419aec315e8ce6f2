//! Several processes, and jobs with state.

use dofn_tests::*;

use super::{Kafka, all};

fn counting(kafka: &Kafka, project: &Project, topic: &str) -> Run {
    project.chain([kafka.source(topic), project.first_version("v=1 need=value:n"), write_text("out")])
}

#[test]
fn processes_share_a_group_and_repeat_nothing_as_they_come_and_go() {
    let kafka = Kafka::start(&[]);
    let sticky = json!({"partition.assignment.strategy": "cooperative-sticky"});
    for (topic, properties) in
        [("eager", json!({})), ("sticky", sticky), ("newer", json!({"group.protocol": "consumer"}))]
    {
        kafka.create(&[topic], 4);
        let (project, source) = (Project::new(), kafka.source(topic).with("consumer_config", properties));
        let start = || project.chain([source.clone(), write_text("-")]).spawn();
        let (first, mut sent) = (start(), 0);
        let mut send_until = |job: &Process, lines: usize| {
            job.await_that("its share", || {
                kafka.produce(
                    topic,
                    (sent..sent + 200).map(|it| json!({"key": it.to_string(), "value": it.to_string()})),
                );
                sent += 200;
                job.stdout().lines().count() >= lines
            });
        };
        send_until(&first, 1);
        let second = start();
        send_until(&second, 500);
        let first = first.stop();
        send_until(&second, second.stdout().lines().count() + 1_000);
        kafka.await_committed(&second, topic, sent);
        assert_unordered(&(first.stdout + &second.stop().stdout), &all(0..sent));
    }
}

#[test]
fn a_job_with_state_needs_a_folder_and_all_the_partitions() {
    let (kafka, [own, other]) = (Kafka::start(&[]), [Project::new(), Project::new()]);
    kafka.create(&["in"], 4);
    counting(&kafka, &own, "in").exits(2).says("run the job with --state DIR");
    let job = counting(&kafka, &own, "in").args(&["--state", "state"]).spawn();
    kafka.produce_numbers("in", 0..700);
    kafka.await_committed(&job, "in", 700);

    let newcomer = || counting(&kafka, &other, "in").args(&["--state", "state"]);
    newcomer().exits(1).says("its results would be partial");
    kafka.produce_numbers("in", 700..1_400);
    kafka.await_committed(&job, "in", 1_400);
    job.stop();
    newcomer().exits(1).says("another job with state has read in/");
    assert_eq!(other.read("out"), "");
    assert_unordered(
        &own.read("out"),
        &Vec::from_iter((0..1_400).map(|number| format!("1 {number} n={}", number / 7 + 1))),
    );
}

#[test]
fn windows_wait_for_the_slowest_partition_unless_it_is_idle() {
    let (kafka, project) = (Kafka::start(&[]), Project::new());
    kafka.create(&["in"], 3);
    let record = |partition: usize, second: usize| json!({"partition": partition, "timestamp": 600_000 + second * 1_000, "value": r#"{"k":"a"}"#});
    // The first partition is far ahead of the second by the time that one is read, and the third has nothing.
    kafka.produce("in", (0..3_000).map(|second| record(0, second)).chain((0..=120).map(|second| record(1, second))));
    let source = kafka.source("in").with("max_disorder", "0s").with("idle_timeout", "3s");
    let count = combine(json!({"n": "count"})).windowed(fixed("1m")).with("drop_late", true);
    let run = project.chain([source, count, write_json("-")]).args(&["--state", "state"]);
    let job = project.serve(run).process;
    job.await_lines(49);
    let counts: Vec<Value> = json_lines(&job.stdout()).iter().map(|total| total["n"].clone()).collect();
    assert_eq!(counts, [vec![120, 120, 61], vec![60; 46]].concat());

    let address = job.stderr().split_once("Console: ").unwrap().1.lines().next().unwrap().to_owned();
    let shown =
        project.command("curl").args(&["--silent", "--noproxy", "*", &format!("{address}/api/job")]).succeeds().json();
    let partitions = &shown[0]["steps"][0]["partitions"];
    assert_eq!(
        partitions[1],
        json!({"name": "in/1", "backlog": 0, "watermark": "1970-01-01T00:12:00Z"}),
        "{partitions}"
    );
}
