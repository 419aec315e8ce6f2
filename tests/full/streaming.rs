//! `examples/streaming.yaml`, on all its servers.

use dofn_tests::*;

use crate::kafka::Kafka;
use crate::pubsub::PubSub;
use crate::service::Service;

#[test]
fn jaeger_shows_one_trace_from_kafkas_producer_to_pubsubs_consumer() {
    let (project, [grpc, http]) = (Project::new(), [ClosedPort::default(), ClosedPort::default()]);
    let ports = [format!("--grpc-port={}", grpc.address().port()), format!("--http-port={}", http.address().port())];
    let (jaeger, postgres) = (Service::start("jaeger", &[&ports[0], &ports[1]]), Service::start("postgres", &[]));
    let (kafka, pubsub) = (Kafka::start(&[]), PubSub::start(&["findings"]));
    let transaction = json!({"id": "tx-1", "account": "acct-2", "amount": 250, "country": "US", "ts": 0}).to_string();
    kafka.create(&["transactions"], 2);
    let traces = format!("http://{}", http.address());
    kafka.ask(json!({"do": "produce", "name": "transactions", "records": [{"value": transaction}], "traces": traces}));

    project.write("examples/streaming.yaml", std::fs::read(root().join("examples/streaming.yaml")).unwrap());
    std::os::unix::fs::symlink(root().join("plugins"), project.path("plugins")).unwrap();
    drop(["investigate", "lookup"].map(plugin));
    let run = project
        .dofn(&["run", "examples/streaming.yaml"])
        .otel(&format!("otel.exporter.otlp.endpoint=http://{}", grpc.address()));
    let run = run.env("KAFKA", kafka.address()).env("PUBSUB_EMULATOR_HOST", &pubsub.service.address);
    let job = run.env("ACCOUNTS", format!("postgres://postgres@{}/postgres", postgres.address)).spawn();
    let finding = pubsub.consume("findings", 1).env("TRACES", http.address().to_string()).succeeds().json().remove(0);
    job.stop();
    assert_eq!(finding["data"], r#"{"details":"premium"}"#);

    let url = format!(
        "http://{}/api/traces/{}",
        jaeger.address,
        &finding["attributes"]["googclient_traceparent"].as_str().unwrap()[3..35]
    );
    let mut path = Vec::new();
    let is_whole = eventually(|| {
        let found = project.command("curl").args(&["--silent", "--noproxy", "*", &url]).succeeds().json().remove(0);
        let spans = found["data"][0]["spans"].as_array().cloned().unwrap_or_default();
        let parent = |span: &&Value| spans.iter().find(|other| other["spanID"] == span["references"][0]["spanID"]);
        let last = spans.iter().find(|span| span["operationName"] == "findings subscribe");
        path = std::iter::successors(last, parent)
            .map(|span| span["operationName"].as_str().unwrap().to_owned())
            .collect();
        path.len() == 8 && spans.iter().any(|span| span["operationName"] == "SELECT")
    });
    assert!(is_whole, "{path:?}");
    let ours = "Write Findings, ProcessElement Account, Redistribute Spread, InvestigateTransactionDoFn:Analyze, ProcessElement Score, Read Transactions";
    assert_eq!(path[1..7].join(", "), ours);
}
