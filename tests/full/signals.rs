//! Metrics in a real Prometheus, and metrics and logs in a real Collector.

use dofn_tests::*;

use crate::collector::{Collector, PROTOCOLS, items, text_attributes};
use crate::service::Service;

const AWKWARD: &str = r#"a "b" \n {é}"#;

fn chatty(project: &Project) -> Run {
    let step = do_fn("misbehave").named(AWKWARD).with("params", json!({"chatty": true})).catching();
    project.chain([read_text("-"), step, dofn_tests::step("LogForTesting", "Values"), write_text("-")])
}

#[test]
fn prometheus_scrapes_the_figures_of_steps_and_of_plugins() {
    let project = Project::new();
    let mut job = project.serve(chatty(&project));
    let prometheus = Service::start("prometheus", &["--scrape", &job.address]);
    job.send(&["1", "!error", "3"]);
    job.receive(2);
    let url = format!("http://{}/api/v1/query", prometheus.address);
    for (query, value) in [
        ("dofn_step_failures_total > 0", "1"),
        (r#"dofn_custom_counter_total{metric="seen", dofn_plugin_name="misbehave"}"#, "3"),
        (r#"dofn_collection_size_bytes_total{collection=~".*errors"}"#, "6"),
        (r#"count by (dofn_step) (dofn_step_wall_time_seconds_total{dofn_step=~"a.*"})"#, "4"),
    ] {
        let mut reply = Value::Null;
        let has_come = eventually(|| {
            let curl = project.command("curl").args(&[
                "--silent",
                "--noproxy",
                "*",
                &url,
                "--data-urlencode",
                &format!("query={query}"),
            ]);
            reply = serde_json::from_str(&curl.succeeds().stdout).unwrap_or_default();
            reply["data"]["result"][0]["value"][1] == value
        });
        assert!(has_come && reply["data"]["result"][0]["metric"]["dofn_step"] == AWKWARD, "{query}: {reply}");
    }
}

/// The items of one signal in all requests.
fn all<'a>(requests: &'a [Value], [groups, scopes, own]: [&'a str; 3]) -> Vec<&'a Value> {
    let scopes = requests.iter().flat_map(|it| items(&it[groups])).flat_map(|it| items(&it[scopes]));
    scopes.flat_map(|it| items(&it[own])).collect()
}

#[test]
fn a_collector_gets_metrics_and_logs_unless_they_are_turned_off() {
    let off = ";otel.metrics.exporter=none;otel.logs.exporter=none";
    for (protocol, more) in [(PROTOCOLS[0], ""), (PROTOCOLS[1], ""), (PROTOCOLS[0], off)] {
        let (project, collector) = (Project::new(), Collector::start());
        let endpoint = format!("otel.exporter.otlp.endpoint=http://{}", collector.address(protocol));
        let properties =
            format!("{endpoint};otel.exporter.otlp.protocol={protocol};otel.traces.sampler=always_on{more}");
        chatty(&project).otel(&properties).stdin("1\n2\n3\n").succeeds().says_times("warning", 0);
        let requests = collector.requests();
        let spans = all(&requests, ["resourceSpans", "scopeSpans", "spans"]);
        let metrics = all(&requests, ["resourceMetrics", "scopeMetrics", "metrics"]);
        let logs = all(&requests, ["resourceLogs", "scopeLogs", "logRecords"]);
        if more == off {
            assert_eq!((spans.is_empty(), metrics.len(), logs.len()), (false, 0, 0));
            continue;
        }
        let seen = &metrics.iter().find(|metric| metric["name"] == "dofn.custom.counter").unwrap()["sum"];
        assert_eq!([&seen["dataPoints"][0]["asDouble"], &seen["isMonotonic"]], [&json!(3), &json!(true)]);
        assert_eq!(text_attributes(&seen["dataPoints"][0])["dofn.step"], AWKWARD);

        assert!(logs.iter().all(|line| text_attributes(line)["dofn.plugin.name"] == "misbehave"), "{logs:?}");
        let line = logs.iter().find(|line| line["body"]["stringValue"] == "logged 2").unwrap();
        assert_eq!(line["severityNumber"], 9);
        assert!(spans.iter().any(|span| span["traceId"] == line["traceId"]));
    }
}

#[test]
fn a_dead_collector_costs_a_warning_only_for_a_signal_that_was_asked_for() {
    let (project, port) = (Project::new(), ClosedPort::default());
    let properties = format!(
        "otel.exporter.otlp.endpoint=http://{};otel.traces.exporter=none;otel.logs.exporter=otlp",
        port.address()
    );
    chatty(&project)
        .otel(&properties)
        .stdin("1\n")
        .succeeds()
        .says("cannot export logs to")
        .says_times("cannot export", 1);
}
