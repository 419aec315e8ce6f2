//! Spanner's change streams, against our own server on Google's protos, which Google's client checks.

use std::collections::BTreeMap;

use dofn_tests::*;

use crate::service::{Service, built};

const DATABASE: &str = "projects/p/instances/i/databases/d";
const START: &str = "2026-01-01T00:00:00Z";
const END: &str = "2026-01-01T00:05:00Z";
/// Each partition's token, parents, first and last minute, and keys. They split, then two merge while one is slow.
type Partition = (&'static str, &'static [&'static str], usize, Option<usize>, &'static str);
const PARTITIONS: [Partition; 5] = [
    ("whole", &[], 0, Some(1), "abc"),
    ("left", &["whole"], 1, Some(2), "a"),
    ("middle", &["whole"], 1, Some(2), "b"),
    ("right", &["whole"], 1, None, "c"),
    ("merged", &["left", "middle"], 2, None, "ab"),
];
/// Twenty records for each partition, with a row for each of its keys.
const ROWS: usize = 20 * 8;

fn serve(project: &Project, pause: usize, chunk: usize, fail_every: usize) -> Service {
    let time = |minute: usize, second: usize| format!("2026-01-01T00:{minute:02}:{second:02}");
    let partition = |(token, parents, first, last, keys): (&str, &[&str], usize, Option<usize>, &str)| {
        // Two records at each time, so that a query that starts again there meets one that it has had.
        let record = |at: usize| {
            let row = |key: char| json!({"keys": {"Id": key}, "new_values": {"Turn": first * 20 + at, "Note": "é😀\n\"".repeat(at)}});
            json!({
                "commit_timestamp": time(first, at / 2) + ".123456789Z", "transaction": format!("t{first}-{}", at / 2),
                "sequence": format!("{:08}", at % 2), "table": "Accounts", "mod_type": "UPDATE", "mods": Value::from_iter(keys.chars().map(row)),
            })
        };
        json!({
            "token": token, "parents": parents, "start": time(first, 0) + "Z", "end": last.map(|last| time(last, 0) + "Z"),
            "pause_ms": pause + if token == "middle" { 10 } else { 0 }, "records": Value::from_iter((0..20).map(record)),
        })
    };
    let script = json!({"database": DATABASE, "stream": "Changes", "chunk": chunk, "fail_every": fail_every, "partitions": PARTITIONS.map(partition)});
    Service::start(
        "changes",
        &["--script", project.write("script.json", script.to_string()).path("script.json").to_str().unwrap()],
    )
}

fn source(service: &Service) -> Step {
    let source = step("ReadFromSpannerChangeStream", "In").with("endpoint", format!("http://{}", service.address));
    source.with("database", DATABASE).with("change_stream", "Changes").with("start_at", START).with("heartbeat", "1s")
}

/// Asserts that these are all the rows, each once, and each key's in the order of their commits.
#[track_caller]
fn assert_whole(envelopes: &[Value]) {
    let mut turns = BTreeMap::<&str, Vec<u64>>::new();
    for row in envelopes {
        turns
            .entry(row["key"].as_str().unwrap())
            .or_default()
            .push(row["value"]["new_values"]["Turn"].as_u64().unwrap());
    }
    let expected = [(r#"Accounts{"Id":"a"}"#, 60), (r#"Accounts{"Id":"b"}"#, 60), (r#"Accounts{"Id":"c"}"#, 40)];
    assert_eq!(turns, expected.map(|(key, count)| (key, (0..count).collect())).into());
}

#[test]
fn rows_come_in_order_through_splits_merges_chunks_and_broken_streams_as_googles_client_reads_them() {
    for (chunk, fail_every) in [(0, 0), (7, 3), (100, 5)] {
        let project = Project::new();
        let service = serve(&project, 0, chunk, fail_every);
        let (outcome, spans) =
            project.chain([source(&service).with("end_at", END), write_envelopes("-")]).traced("always_on");
        let rows = outcome.json();
        assert_whole(&rows);
        assert_tree(&spans, &[("Read In", ROWS), ("Read In > Write Out", ROWS)]);
        let first = json!({
            "table": "Accounts", "mod_type": "UPDATE", "keys": {"Id": "a"}, "new_values": {"Turn": 0, "Note": ""}, "old_values": {},
            "commit_timestamp": "2026-01-01T00:00:00.123456789Z", "transaction_id": "t0-0", "transaction_tag": "", "record_sequence": "00000000",
        });
        assert_eq!([&rows[0]["value"], &rows[0]["timestamp"]], [&first, &json!("2026-01-01T00:00:00.123456Z")]);

        let googles = project
            .command(built("CHANGES"))
            .args(&["read", &service.address, DATABASE, "Changes", START, END])
            .succeeds()
            .json();
        let facts = |row: &Value| {
            json!([row["commit_timestamp"], row["keys"], row["new_values"]["Turn"], row["new_values"]["Note"]])
                .to_string()
        };
        assert_eq!(sorted(rows.iter().map(|row| facts(&row["value"]))), sorted(googles.iter().map(facts)));
    }
}

#[test]
fn a_job_resumes_from_its_checkpoint_and_heartbeats_close_its_windows_with_no_span() {
    let (project, receiver) = (Project::new(), Receiver::start());
    let service = serve(&project, 40, 50, 0);
    let count =
        step("Combine", "Count").with("group_by", "table").with("combine", json!({"n": "count"})).windowed(fixed("1m"));
    let steps = [
        source(&service),
        write_envelopes("rows").reads(&["In"]),
        count.with("drop_late", true).reads(&["In"]),
        write_json("counts").named("Counts").reads(&["Count"]),
    ];
    let run = || project.graph(steps.clone()).args(&["--state", "state", "--checkpoint-interval", "100ms"]);
    let lines = |file: &str| std::fs::read_to_string(project.path(file)).unwrap_or_default().lines().count();
    for least in [25, 80, 130] {
        let job = run().spawn();
        job.await_that("progress", || lines("rows") >= least);
        job.kill();
    }
    let job = run().spawn();
    job.await_that("the last window", || lines("counts") == 3);
    job.stop();
    assert_whole(&json_lines(&project.read("rows")));
    assert_eq!(
        Vec::from_iter(json_lines(&project.read("counts")).iter().map(|total| total["n"].clone())),
        [60, 60, 40]
    );

    let job = run().exporting_to(&receiver).env("OTEL_TRACES_SAMPLER", "always_on").spawn();
    job.await_stderr("Resuming");
    std::thread::sleep(std::time::Duration::from_millis(2_500));
    job.stop().counts("In", [0, 0, 0]);
    assert!(receiver.take().is_empty());
}

#[test]
fn mistakes_are_errors_and_an_outage_is_waited_out() {
    let project = Project::new();
    let mut service = serve(&project, 40, 0, 0);
    let read = |source: Step| project.chain([source, write_envelopes("-")]);
    read(source(&service).with("database", format!("{DATABASE}2"))).exits(1).says("Database not found");
    read(source(&service).with("change_stream", "Chnages")).exits(1).says("READ_Chnages");
    read(source(&service).with("change_stream", "x(); DROP")).exits(2).says("letters, digits");
    read(source(&service).with("start_at", Value::Null))
        .exits(1)
        .says("run the job with --state DIR, or set `start_at`");

    let job = read(source(&service).with("end_at", END)).spawn();
    job.await_lines(10);
    service.stop();
    job.await_stderr("waiting out an outage");
    service.restart("changes", &["--script", project.path("script.json").to_str().unwrap()]);
    assert_whole(&job.wait().exited(0).says("the outage is over").json());
}
