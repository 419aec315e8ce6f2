//! What requests hold.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use dofn_telemetry::{Exporter, Settings, Span, SpanDetails};
use opentelemetry::trace::{Event, Link, SpanContext, SpanKind, Status, TraceState};
use opentelemetry::{Array, InstrumentationScope, KeyValue, TraceFlags, Value};
use opentelemetry_proto::tonic::trace::v1 as otlp;

use crate::collector::{Collector, text};
use crate::job::{Job, for_each_protocol, large_spans, span, with_environment};

fn link(attributes: Vec<KeyValue>) -> Link {
    Link::new(SpanContext::new(8.into(), 9.into(), TraceFlags::SAMPLED, true, TraceState::NONE), attributes, 0)
}

#[test]
fn without_an_endpoint_there_is_no_exporter() {
    let settings = Settings::resolve_with("app", &[], &[], |_| None).unwrap();
    assert!(Exporter::start(&settings, Box::new(drop)).unwrap().is_none());
}

#[test]
fn every_part_of_a_span_arrives() {
    for_each_protocol(|protocol| {
        let mut guest = Span {
            parent_id: 1,
            parent_is_remote: true,
            name: "Analyze".into(),
            kind: SpanKind::Client,
            scope: Some(Arc::new(InstrumentationScope::builder("fraud").with_version("2").build())),
            attributes: vec![KeyValue::new("id", "tx-1")],
            details: Some(Box::new(SpanDetails {
                status: Status::error("declined"),
                events: vec![Event::new("exception", UNIX_EPOCH, vec![KeyValue::new("type", "Panic")], 0)],
                links: vec![link(Vec::new())],
                dropped_attributes: 3,
                dropped_events: 4,
                dropped_links: 5,
            })),
            ..span(2)
        };
        guest.context.state = Some("a=1,odd@key@=2,b@c=x y".into());
        let collector = Collector::accepting();
        let job = Job::start(protocol, collector.address, "otel.resource.attributes=zone=a");
        job.push([span(1), guest]);
        assert_eq!(job.finish().0.exported, 2);

        let request = &collector.requests()[0];
        let grpc_path = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
        assert_eq!(request.path, if protocol == "grpc" { grpc_path } else { "/v1/traces" });
        assert_eq!((request.resource("service.name"), request.resource("zone")), (Some("app"), Some("a")));
        let scopes = request.content.scope_spans.iter().map(|spans| spans.scope.as_ref().unwrap());
        let scopes: Vec<_> = scopes.map(|scope| (scope.name.as_str(), scope.version.as_str())).collect();
        assert_eq!(scopes, [("dofn", env!("CARGO_PKG_VERSION")), ("fraud", "2")]);

        let [host, guest] = request.spans().collect::<Vec<_>>()[..] else { panic!("not two spans") };
        assert!(host.parent_span_id.is_empty() && host.trace_state.is_empty());
        assert_eq!((host.start_time_unix_nano, host.end_time_unix_nano, host.flags), (1000, 3000, 0x101));
        assert_eq!((&guest.trace_id[..], &guest.parent_span_id), (&7u128.to_be_bytes()[..], &host.span_id));
        assert_eq!((guest.name.as_str(), guest.kind(), guest.flags), ("Analyze", otlp::span::SpanKind::Client, 0x301));
        assert_eq!(guest.trace_state, "a=1,odd@key@=2,b@c=x y");
        assert_eq!(guest.attributes.iter().map(|pair| &pair.key).collect::<Vec<_>>(), ["dofn.step", "id"]);
        assert_eq!(guest.status, Some(otlp::Status { code: 2, message: "declined".into() }));
        assert_eq!(text(&guest.events[0].attributes, "type"), Some("Panic"));
        assert_eq!(guest.links[0].span_id, 9u64.to_be_bytes());
        assert_eq!((guest.dropped_attributes_count, guest.dropped_events_count, guest.dropped_links_count), (3, 4, 5));
    });
}

#[test]
fn variables_set_headers_and_gzip_unless_properties_say_otherwise() {
    let variables = [
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "tenant=variable,key=a%2520b%20c"),
        ("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "gzip"),
    ];
    with_environment(&variables, || {
        for_each_protocol(|protocol| {
            let collector = Collector::accepting();
            for properties in ["", "otel.exporter.otlp.headers=tenant=property;otel.exporter.otlp.compression=none"] {
                Job::start(protocol, collector.address, properties).export_one().unwrap();
            }
            let [plain, overridden] = &collector.requests()[..] else { panic!("not two requests") };
            assert!(plain.gzipped && plain.headers["tenant"] == "variable" && plain.headers["key"] == "a%20b c");
            assert!(!overridden.gzipped && !overridden.headers.contains_key("key"));
            assert_eq!(overridden.headers.get_all("tenant").iter().collect::<Vec<_>>(), ["property"]);
        });
    });
}

#[test]
fn a_request_holds_no_more_spans_than_the_batch_size() {
    let collector = Collector::accepting();
    let job = Job::start("grpc", collector.address, "otel.bsp.max.export.batch.size=10");
    job.push((1..=95).map(span));
    (96..=200).for_each(|id| job.push([span(id)]));
    assert_eq!(job.finish().0.exported, 200);
    assert_eq!(collector.requests().iter().map(|request| request.spans().count()).max(), Some(10));
}

#[test]
fn requests_stay_under_four_mebibytes_and_a_span_that_cannot_costs_only_itself() {
    let with = |id, value| Span { attributes: vec![KeyValue::new("value", value)], ..span(id) };
    let collector = Collector::accepting();
    let job = Job::start("grpc", collector.address, "");
    job.push(large_spans(1..=100));
    job.push((101..=105).map(|id| with(id, Value::from("x".repeat(1_100_000)))));
    job.push([with(999, Value::from("x".repeat(20 << 20)))]);
    job.push((106..=110).map(|id| with(id, Value::Array(Array::I64(vec![-1; 130_000])))));
    let (report, warning) = job.finish();
    assert_eq!(report.dropped, 1);
    assert!(warning.unwrap().contains("too large"));
    assert_eq!(collector.span_ids(), Vec::from_iter(1..=110));
    assert!(collector.requests().iter().all(|request| request.bytes < 4 << 20));
}

#[test]
fn a_request_holds_no_more_attributes_than_google_takes() {
    let attributes = |count: i64| (0..count).map(|n| KeyValue::new(format!("k{n}"), n)).collect::<Vec<_>>();
    let details = SpanDetails {
        events: vec![Event::new("event", UNIX_EPOCH, attributes(10), 0); 10],
        links: vec![link(attributes(11)); 5],
        ..SpanDetails::default()
    };
    let collector = Collector::accepting();
    let job = Job::start("grpc", collector.address, "");
    // With 256 attributes to a span, 32 spans would leave no room for the resource's.
    job.push((1..=100).map(|id| Span {
        attributes: attributes(100),
        details: Some(details.clone().into()),
        ..span(id)
    }));
    assert_eq!(job.finish().0.exported, 100);
    assert_eq!(collector.requests().iter().map(|request| request.spans().count()).max(), Some(31));
}
