//! Pub/Sub, against Google's `pstest`, with Google's Go client at the other ends.

use std::time::{Duration, Instant};

use dofn_tests::*;

use crate::service::{Service, built};

pub struct PubSub {
    pub service: Service,
    project: Project,
}

fn topic(name: &str) -> String {
    format!("projects/demo/topics/{name}")
}

fn subscription(name: &str) -> String {
    format!("projects/demo/subscriptions/{name}")
}

impl PubSub {
    /// With these topics, each with a subscription of its name. One called `ordered` is.
    pub fn start(names: &[&str]) -> Self {
        let own = Self { service: Service::start("pubsub", &[]), project: Project::new() };
        for name in names {
            let is_ordered = Vec::from_iter(Some(*name).filter(|name| *name == "ordered"));
            own.client("create", &[&topic(name), &subscription(name)]).args(&is_ordered).succeeds();
        }
        own
    }

    fn client(&self, command: &str, arguments: &[&str]) -> Run {
        self.project.command(built("PUBSUB")).args(&[command, &self.service.address]).args(arguments)
    }

    fn publish(&self, name: &str, messages: impl IntoIterator<Item = Value>) -> Run {
        self.client("publish", &[&topic(name)])
            .stdin(messages.into_iter().map(|message| format!("{message}\n")).collect::<String>())
    }

    /// Up to `count` messages, or with none all that come within two seconds of each other.
    pub fn consume(&self, name: &str, count: usize) -> Run {
        self.client("consume", &[&subscription(name), &count.to_string(), if count == 0 { "2" } else { "30" }])
    }

    fn job(&self, project: &Project, steps: impl IntoIterator<Item = Step>) -> Run {
        project.chain(steps).env("PUBSUB_EMULATOR_HOST", &self.service.address).patience(BUILD_PATIENCE)
    }
}

fn source(name: &str) -> Step {
    step("ReadFromPubSub", "In").with("subscription", subscription(name))
}

fn sink(name: &str) -> Step {
    step("WriteToPubSub", "Out").with("topic", topic(name))
}

fn numbers(range: std::ops::Range<usize>) -> impl Iterator<Item = Value> {
    range.map(
        |number| json!({"data": number.to_string(), "attributes": {"id": number.to_string()}, "ordering_key": "k"}),
    )
}

#[test]
fn one_trace_runs_between_googles_clients_and_a_stop_leaves_nothing_unacknowledged() {
    let (pubsub, project, receiver) = (PubSub::start(&["in", "out"]), Project::new(), Receiver::start());
    let traces = receiver.endpoint().replace("http://", "");
    let message = json!({"data": "é", "attributes": {"b": "", "at": "2026-09-21T14:13:20Z"}, "ordering_key": "k"});
    pubsub.publish("in", [message]).env("TRACES", &traces).succeeds();
    let sink = sink("out").with("publish_with_ordering_key", true).with("timestamp_attribute", "again");
    let job = pubsub.job(&project, [source("in").with("timestamp_attribute", "at"), do_fn("passthrough"), sink]);
    let job = job.exporting_to(&receiver).spawn();
    let got = pubsub.consume("out", 1).env("TRACES", &traces).succeeds().json().remove(0);
    job.stop();

    assert_eq!([&got["data"], &got["ordering_key"], &got["attributes"]["again"]], ["é", "k", "2026-09-21T14:13:20Z"]);
    assert_eq!(sorted(got["attributes"].as_object().unwrap().keys()), ["again", "at", "b", "googclient_traceparent"]);
    let spans = receiver.take();
    let parent = |span: &&Span| spans.iter().find(|other| other.span_id == span.parent_id);
    let path: Vec<&str> =
        std::iter::successors(Some(named(&spans, "out subscribe")), parent).map(|span| &*span.name).collect();
    assert_eq!(path, ["out subscribe", "Write Out", "ProcessElement Step", "Read In", "in create"]);
    assert_eq!(named(&spans, "Read In").attributes["messaging.system"], "gcp_pubsub");
    // Longer than a lease, after which a message that was not acknowledged would come again.
    pubsub.client("consume", &[&subscription("in"), "1", "12"]).succeeds().prints_nothing();
}

#[test]
fn ordering_keys_keep_their_order_and_a_slow_element_keeps_its_lease() {
    let (pubsub, project) = (PubSub::start(&["ordered", "slow"]), Project::new());
    pubsub.publish("slow", numbers(0..1)).succeeds();
    let slow = Project::new();
    let slow = pubsub.job(&slow, [source("slow"), slow.first_version("v=1 sleep=14000"), write_text("-")]).spawn();

    let input = Vec::from_iter((0..60).map(|number| json!({"key": format!("k{}", number % 6), "value": number})));
    project.write_lines("in", &input);
    pubsub.job(&project, [read_envelopes("in"), sink("ordered").with("publish_with_ordering_key", true)]).succeeds();
    let job = pubsub.job(&project, [source("ordered"), write_envelopes("-")]).spawn();
    job.await_lines(60);
    let by_key = |mut all: Vec<Value>| {
        all.sort_by_key(|it| it["key"].to_string());
        Vec::from_iter(all.iter().map(|it| it["value"].clone()))
    };
    assert_eq!(by_key(job.stop().json()), by_key(input));
    slow.await_lines(1);
    slow.stop().counts("In", [1, 1, 0]);
}

#[test]
fn with_state_neither_kills_nor_repeated_ids_double_a_total_and_a_second_job_is_refused() {
    let (pubsub, [own, other]) = (PubSub::start(&["in"]), [Project::new(), Project::new()]);
    let run = |project: &Project| {
        pubsub.job(
            project,
            [source("in").with("id_attribute", "id"), project.first_version("v=1 need=value:n"), write_text("out")],
        )
    };
    run(&own).exits(2).says("run the job with --state DIR");
    let start = || run(&own).args(&["--state", "state", "--checkpoint-interval", "300ms"]).spawn();
    let lines = || std::fs::read_to_string(own.path("out")).unwrap_or_default().lines().count();
    pubsub.publish("in", numbers(0..300).chain(numbers(0..50))).succeeds();
    for least in [60, 150] {
        let job = start();
        job.await_that("progress", || lines() >= least);
        job.kill();
    }
    let job = start();
    run(&other).args(&["--state", "state"]).exits(1).says("the results would be partial");
    job.await_that("every message", || lines() >= 300);
    pubsub.publish("in", numbers(0..20).chain(numbers(300..301))).succeeds();
    job.await_that("the last", || lines() >= 301);
    job.stop();

    let written = own.read("out");
    let column = |at: usize| Vec::from_iter(written.lines().map(|line| line.split(' ').nth(at).unwrap()));
    assert_eq!(sorted(column(1)), sorted((0..301).map(|number| number.to_string())));
    assert_eq!(column(2), Vec::from_iter((1..=301).map(|count| format!("n={count}"))));
}

#[test]
fn processes_share_a_subscription_and_an_outage_is_shown_and_waited_out() {
    let (pubsub, project) = (PubSub::start(&["in", "out"]), Project::new());
    let jobs = [(); 2].map(|()| pubsub.job(&project, [source("in"), sink("out")]).spawn());
    pubsub.publish("in", numbers(0..150)).succeeds();
    let mut got = pubsub.consume("out", 100).succeeds().json();
    pubsub.service.freeze(true);
    jobs.iter().for_each(|job| job.await_stderr("waiting out an outage"));
    pubsub.service.freeze(false);
    jobs.iter().for_each(|job| job.await_stderr("the outage is over"));
    pubsub.publish("in", numbers(150..200)).succeeds();
    let distinct =
        |got: &[Value]| got.iter().map(|it| it["data"].to_string()).collect::<std::collections::HashSet<_>>().len();
    jobs[0].await_that("every message", || {
        got.extend(pubsub.consume("out", 0).succeeds().json());
        distinct(&got) == 200
    });
    let reads = jobs
        .map(|job| job.stop().messages("In ").concat().split_whitespace().nth(1).unwrap().parse::<usize>().unwrap());
    assert!(reads.iter().all(|&read| read > 0), "{reads:?}");
}

#[test]
fn what_the_service_can_never_take_is_a_failed_element_and_a_mistake_is_soon_an_error() {
    let (pubsub, project, closed) = (PubSub::start(&["out", "many"]), Project::new(), ClosedPort::default());
    let many: Value = (0..101).map(|at| (format!("h{at}"), "v")).collect();
    let refused = [
        (json!({"key": "k"}), "tombstone"),
        (json!({"value": ""}), "needs data or an attribute"),
        (json!({"value": "x".repeat(10_000_000)}), "over the limit of 10 MB"),
        (json!({"value": 1, "headers": {"a": "x".repeat(1_025)}}), "up to 1,024 bytes"),
        (json!({"value": 1, "headers": {"a": null}}), "must be text"),
        (json!({"value": 1, "headers": {"google": "x"}}), "not start with `goog`"),
        (json!({"value": 1, "headers": [["a", "1"], ["a", "2"]]}), "cannot be repeated"),
        (json!({"value": 1, "headers": many}), "101 attributes"),
    ];
    let large = [900_000, 9_990_000, 900_000].map(|size| json!({"value": "x".repeat(size)}));
    project.write_lines("in", &Vec::from_iter(large.iter().chain(refused.iter().map(|(element, _)| element))));
    let run = pubsub.job(&project, [read_envelopes("in"), sink("out").catching()]);
    run.env("OTEL_TRACES_SAMPLER", "always_off").succeeds().counts("Out", [11, 3, 8]);
    assert!(
        project
            .rejects()
            .iter()
            .zip(refused)
            .all(|(reject, (_, why))| reject["error"]["message"].as_str().unwrap().contains(why))
    );
    project.write_lines("in", &numbered(5_000));
    pubsub.job(&project, [read_text("in"), sink("many")]).succeeds().counts("Out", [5_000, 5_000, 0]);

    let mistakes = [
        ([source("missing"), write_text("-")], "cannot read projects/demo/subscriptions/missing"),
        ([read_text("in"), sink("missing")], "cannot write to projects/demo/topics/missing"),
        (
            [source("out").with("endpoint", format!("http://{}", closed.address())), write_text("-")],
            "Connection refused",
        ),
        (
            [source("out").with("endpoint", format!("https://{}", closed.address())), write_text("-")],
            "no Google credentials",
        ),
    ];
    for (steps, reason) in mistakes {
        let started = Instant::now();
        pubsub.job(&project, steps).exits(1).says(reason);
        assert!(started.elapsed() < Duration::from_secs(15), "{reason}");
    }
}

#[test]
fn after_a_kill_windows_wait_for_the_messages_that_come_again() {
    let (pubsub, project) = (PubSub::start(&["in"]), Project::new());
    let at = |second: usize| json!({"data": json!({"k": "a", "ts": second * 1_000}).to_string()});
    let count = combine(json!({"n": "count"})).windowed(fixed("1m")).with("drop_late", true).reads(&["In"]);
    let steps = [
        source("in").with("timestamp_field", "ts"),
        write_text("seen").named("Seen").reads(&["In"]),
        count,
        write_json("-").reads(&["Group"]),
    ];
    let run = || {
        project.graph(steps.clone()).env("PUBSUB_EMULATOR_HOST", &pubsub.service.address).args(&["--state", "state"])
    };
    pubsub.publish("in", (0..100).map(|_| at(1))).succeeds();
    let job = run().spawn();
    job.await_that("some", || {
        std::fs::read_to_string(project.path("seen")).is_ok_and(|seen| seen.lines().count() >= 20)
    });
    job.kill();
    pubsub.publish("in", [at(600)]).succeeds();
    let job = run().spawn();
    job.await_lines(1);
    assert_eq!(job.stop().json(), [json!({"k": "a", "n": 100})]);
}
