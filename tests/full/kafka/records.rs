//! What is read and written.

use std::time::{Duration, Instant};

use dofn_tests::*;

use super::{Kafka, all};

const PARENT: &str = "00-5c0ffee5c0ffee5c0ffee5c0ffee5c0f-00000000000000ab-01";

fn by_key(mut records: Vec<Value>) -> Vec<Value> {
    records.sort_by_key(|record| (record["key"].to_string(), record["timestamp"].as_i64()));
    records
}

#[test]
fn records_pass_unchanged_to_javas_partitions_in_every_compression() {
    let (kafka, project) = (Kafka::start(&[]), Project::new());
    let record = |number: i64| {
        let headers = json!([["a", "1"], ["null", null], ["a", ""], ["é", "2"]]);
        let value = [json!(null), json!(""), json!("é".repeat(number as usize))][number as usize % 3].clone();
        json!({"key": "k".repeat(number as usize % 90), "value": value, "timestamp": 1_700_000_000_000 + number, "headers": headers})
    };
    for compression in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let [input, output] = ["in", "out"].map(|end| format!("{end}-{compression}"));
        kafka.create(&[&input, &output], 5);
        let (records, config) = (Value::from_iter((0..300).map(record)), json!({"compression.type": compression}));
        kafka.ask(json!({"do": "produce", "name": input, "records": records, "config": config}));
        let steps = [
            kafka.source(&input).with("until_end", true),
            do_fn("passthrough"),
            kafka.sink(&output).with("producer_config_updates", config),
        ];
        project.chain(steps).env("OTEL_TRACES_SAMPLER", "always_off").succeeds().counts("Out", [300, 300, 0]);
        assert_eq!(by_key(kafka.read(&output)), by_key(kafka.read(&input)));
        assert_eq!(kafka.committed(&input), 300);
    }
}

#[test]
fn a_source_starts_and_ends_where_it_is_told_and_skips_what_was_aborted() {
    let (kafka, project) = (Kafka::start(&[]), Project::new());
    kafka.create(&["a", "b", "empty"], 2);
    kafka.produce(
        "a",
        (0..10).map(|at| json!({"partition": at % 2, "value": at.to_string(), "timestamp": 1_000_000 + at})),
    );
    for (value, abort) in [("10", false), ("aborted", true)] {
        let records = json!([{"partition": 0, "value": value}]);
        kafka.ask(json!({"do": "produce", "name": "b", "records": records, "abort": abort, "config": {"transactional.id": "t"}}));
    }
    let source = || kafka.source("a").with("group_id", "").with("until_end", true);
    let read = |source: Step| project.chain([source, write_text("-")]);
    read(source().with("topic", json!(["a", "b", "empty"]))).succeeds().prints_unordered(&all(0..11));
    read(source().with("start_at", "1970-01-01T00:16:40.006Z")).succeeds().prints_unordered(&all(6..10));
    read(source().with("start_offsets", json!({"0": 4, "a/1": 3}))).succeeds().prints_unordered(&all(7..10));
    read(source().with("auto_offset_reset_config", "latest")).succeeds().prints_nothing();
    read(source().with("start_offsets", json!({"5": 0}))).exits(1).says("the partition 5 of `a`");

    // A job that fails has written nothing, so it commits nothing.
    let grouped = || source().with("group_id", "g");
    project.chain([grouped(), do_fn("investigate"), write_text("out")]).exits(1).says("failed on a/");
    assert_eq!(kafka.committed("g"), 0);
    read(grouped()).succeeds().prints_unordered(&all(0..10));
    read(grouped()).succeeds().prints_nothing();

    // Where `latest` began is committed, so what comes while the job is down is not skipped.
    let latest = || read(kafka.source("a").with("auto_offset_reset_config", "latest")).spawn();
    let job = latest();
    kafka.await_committed(&job, "a", 10);
    job.stop().prints_nothing();
    kafka.produce_numbers("a", 10..12);
    let job = latest();
    job.await_lines(2);
    job.stop().prints_unordered(&all(10..12));
}

#[test]
fn one_trace_runs_from_an_instrumented_producer_through_two_jobs_to_a_consumer() {
    let (kafka, project, receiver) = (Kafka::start(&[]), Project::new(), Receiver::start());
    kafka.create(&["in", "middle", "out", "flood", "copy"], 1);
    kafka.ask(
        json!({"do": "produce", "name": "in", "records": [{"key": "k", "value": "x"}], "traces": receiver.endpoint()}),
    );
    for (from, to) in [("in", "middle"), ("middle", "out")] {
        let steps = [kafka.source(from).with("until_end", true), do_fn("passthrough"), kafka.sink(to)];
        project.chain(steps).exporting_to(&receiver).succeeds();
    }
    let read = kafka.ask(json!({"do": "read", "name": "out", "traces": receiver.endpoint()}));
    assert_eq!(read[0]["headers"].as_array().unwrap().len(), 1);
    let spans = receiver.take();
    let last =
        spans.iter().find(|span| span.resource["service.name"] == "consumer" && span.name.contains("process")).unwrap();
    let parent = |span: &&Span| spans.iter().find(|other| other.span_id == span.parent_id);
    let path: Vec<&Span> = std::iter::successors(Some(last), parent).collect();
    let names: Vec<&str> = path[1..path.len() - 1].iter().map(|span| &*span.name).collect();
    assert_eq!(names, ["Write Out", "ProcessElement Step", "Read In"].repeat(2));
    assert_eq!(path[path.len() - 1].resource["service.name"], "producer");
    let facts = |span: &Span, names: [&str; 3]| {
        json!([span.kind, names.map(|name| &span.attributes[format!("messaging.{name}")])])
    };
    assert_eq!(facts(path[1], ["system", "destination.name", "operation.type"]), json!([4, ["kafka", "out", "send"]]));
    assert_eq!(
        facts(path[3], ["kafka.offset", "consumer.group.name", "kafka.message.key"]),
        json!([5, [0, "middle", "k"]])
    );

    let headers = json!([["traceparent", PARENT], ["tracestate", "a=1"]]);
    kafka.produce("flood", (0..500).map(|_| json!({"value": "x", "headers": headers})));
    let flood = || kafka.source("flood").with("group_id", "").with("until_end", true);
    let sampler = "parentbased_always_off";
    let (_, spans) = project.chain([flood().with("max_traces_per_second", 5), kafka.sink("copy")]).traced(sampler);
    let copies = kafka.read("copy");
    let sampled = copies.iter().filter(|copy| copy["headers"][0][1].as_str().unwrap().ends_with("-01")).count();
    assert!((5..50).contains(&sampled) && spans.len() == 2 * sampled, "{sampled} of {} spans", spans.len());
    assert!(copies.iter().all(|copy| copy["headers"][1] == json!(["tracestate", "a=1"])));
    for (source, sink, spans) in [(false, true, 0), (true, false, 1_000)] {
        let steps = [flood().with("tracing", source), kafka.sink("copy").with("tracing", sink)];
        assert_eq!(project.chain(steps).traced(sampler).1.len(), spans);
    }
    assert!(kafka.read("copy")[500..].iter().all(|copy| copy["headers"] == json!([])));
}

#[test]
fn what_a_topic_can_never_take_is_a_failed_element() {
    let (kafka, project) = (Kafka::start(&[]), Project::new());
    let config = json!({"max.message.bytes": "3000", "cleanup.policy": "compact"});
    kafka.ask(json!({"do": "create", "name": "out", "partitions": 1, "config": config}));
    kafka.create(&["dead"], 1);
    let fits = json!({"key": "k", "value": "x".repeat(2_890)});
    let refused = [
        json!({"key": "k", "value": "x".repeat(3_000)}),
        json!({"value": "keyless"}),
        json!({"key": "k", "value": "future", "timestamp": "2999-01-01T00:00:00Z"}),
    ];
    project.write_lines("in", &[std::slice::from_ref(&fits), &refused[..], &vec![fits.clone(); 50]].concat());
    let (sink, dead) =
        (kafka.sink("out").with("error_handling", json!({"output": "errors", "threshold": 1})), kafka.sink("dead"));
    let steps = [read_envelopes("in"), sink.reads(&["In"]), dead.named("Dead").reads(&["Out.errors"])];
    project.graph(steps).env("OTEL_TRACES_SAMPLER", "always_off").succeeds();
    assert_eq!(kafka.read("out").len(), 51);
    let why: Vec<String> = kafka.read("dead").iter().map(|letter| letter["headers"].to_string()).collect();
    assert_eq!(why.len(), 3);
    assert!(
        why.iter()
            .zip(["max.message.bytes", "compacted topic", "further from now"])
            .all(|(why, part)| why.contains(part)),
        "{why:?}"
    );
}

#[test]
fn tls_and_sasl_work_and_a_wrong_address_topic_or_password_is_soon_an_error() {
    let (pair, project) = (rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap(), Project::new());
    project.write("ca.pem", pair.cert.pem()).write("both.pem", pair.signing_key.serialize_pem() + &pair.cert.pem());
    let (secure, closed, pem) = (ClosedPort::default(), ClosedPort::default(), project.path("both.pem"));
    let port = format!("--secure-port={}", secure.address().port());
    let kafka = Kafka::start(&[&port, "--password=hidden-word", "--tls", pem.to_str().unwrap()]);
    kafka.create(&["in", "out"], 1);
    kafka.produce_numbers("in", 0..3);
    let properties = |password: &str, ca: &str| json!({"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN", "sasl.username": "dofn", "sasl.password": password, "ssl.ca.location": ca});
    let secured = |step: Step, key: &str, properties: Value| {
        step.with("bootstrap_servers", secure.address().to_string()).with(key, properties)
    };
    let source = |properties| secured(kafka.source("in").with("until_end", true), "consumer_config", properties);
    let sink = secured(kafka.sink("out"), "producer_config_updates", properties("hidden-word", "ca.pem"));
    project.chain([source(properties("hidden-word", "ca.pem")), sink]).succeeds();
    assert_eq!(kafka.values("out"), all(0..3));

    project.write("other.pem", rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap().cert.pem());
    let mistakes = [
        ([source(properties("hidden-wrong", "ca.pem")), write_text("-")], "Invalid username or password"),
        ([source(properties("hidden-word", "other.pem")), write_text("-")], "certificate verify failed"),
        ([kafka.source("ni"), write_text("-")], "there is no topic `ni`"),
        ([read_text("-"), kafka.sink("tuo")], "there is no topic `tuo`"),
        (
            [read_text("-"), kafka.sink("out").with("bootstrap_servers", closed.address().to_string())],
            "Connection refused",
        ),
    ];
    for (steps, reason) in mistakes {
        let started = Instant::now();
        project.chain(steps).exits(1).says(reason).says_times("hidden", 0);
        assert!(started.elapsed() < Duration::from_secs(15), "{reason}");
    }
    let with =
        |properties: Value| project.chain([kafka.source("in").with("consumer_config", properties), write_text("-")]);
    with(json!({"sasl.jaas.config": "hidden"})).exits(2).says("librdkafka's names").says_times("hidden", 0);
    with(json!({"enable.auto.commit": true})).exits(2).says("`enable.auto.commit` is dofn's to set");
}
