//! Metrics and logs as OTLP requests.

use std::time::SystemTime;

use bytes::Bytes;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, LogsData, ResourceLogs, ScopeLogs, SeverityNumber};
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Metric, MetricsData, NumberDataPoint, ResourceMetrics, ScopeMetrics, Sum, metric,
    number_data_point,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use crate::export::encode::{self, host_scope, nanos, texts};
use crate::{Channel, Family, Level, LogLine, Reading, Settings};

/// With the longest labels, a request stays under 4 MiB.
const POINTS: usize = 2_000;
/// The processes of one job would otherwise write over each other's totals.
const INSTANCE: &str = "service.instance.id";

pub(super) struct Encoder {
    resource: Option<Resource>,
    scope: Option<InstrumentationScope>,
    started: u64,
}

impl Encoder {
    pub(super) fn new(settings: &Settings) -> Self {
        let mut resource = settings.resource.clone();
        resource.entry(INSTANCE.into()).or_insert_with(|| format!("{:032x}", crate::Ids::new().trace()));
        Self {
            resource: Some(encode::resource(resource)),
            scope: Some(host_scope()),
            started: nanos(SystemTime::now()),
        }
    }

    pub(super) fn metrics(&self, families: Vec<Family>) -> Vec<Bytes> {
        let (now, mut requests, mut room) = (nanos(SystemTime::now()), Vec::<Vec<Metric>>::new(), 0);
        for family in &families {
            for series in family.series.chunks(POINTS) {
                let point = |(labels, value): &(crate::Labels, f64)| NumberDataPoint {
                    attributes: texts(labels.clone()),
                    start_time_unix_nano: self.started,
                    time_unix_nano: now,
                    value: Some(number_data_point::Value::AsDouble(*value)),
                    ..NumberDataPoint::default()
                };
                if series.len() > room {
                    requests.push(Vec::new());
                    room = POINTS;
                }
                room -= series.len();
                requests.last_mut().into_iter().for_each(|all| all.push(metric(family, series.iter().map(point))));
            }
        }
        let request = |metrics| {
            let scope_metrics = vec![ScopeMetrics { scope: self.scope.clone(), metrics, ..Default::default() }];
            let own = ResourceMetrics { resource: self.resource.clone(), scope_metrics, ..Default::default() };
            MetricsData { resource_metrics: vec![own] }.encode_to_vec().into()
        };
        requests.into_iter().map(request).collect()
    }

    pub(super) fn logs(&self, lines: Vec<(SystemTime, LogLine)>) -> Bytes {
        let log_records = lines.into_iter().map(record).collect();
        let scope_logs = vec![ScopeLogs { scope: self.scope.clone(), log_records, ..Default::default() }];
        let own = ResourceLogs { resource: self.resource.clone(), scope_logs, ..Default::default() };
        LogsData { resource_logs: vec![own] }.encode_to_vec().into()
    }
}

fn metric(family: &Family, points: impl Iterator<Item = NumberDataPoint>) -> Metric {
    let (data_points, aggregation_temporality) = (points.collect(), AggregationTemporality::Cumulative.into());
    let data = match family.reading {
        Reading::Counter => metric::Data::Sum(Sum { data_points, aggregation_temporality, is_monotonic: true }),
        Reading::Gauge => metric::Data::Gauge(Gauge { data_points }),
    };
    let [name, description, unit] = [family.name, family.description, family.unit].map(String::from);
    Metric { name, description, unit, data: Some(data), ..Metric::default() }
}

fn record((time, LogLine { step, plugin, channel, trace_id, message }): (SystemTime, LogLine)) -> LogRecord {
    let mut pairs = vec![("dofn.step", step.to_string())];
    pairs.extend(plugin.iter().flat_map(|plugin| plugin.attributes().map(|(key, value)| (key, value.to_owned()))));
    let severity = match channel {
        Channel::Log(Level::Trace) => SeverityNumber::Trace,
        Channel::Log(Level::Debug) => SeverityNumber::Debug,
        Channel::Log(Level::Info) => SeverityNumber::Info,
        Channel::Log(Level::Warn) => SeverityNumber::Warn,
        Channel::Log(Level::Error) => SeverityNumber::Error,
        Channel::Stdout | Channel::Stderr => {
            pairs.push(("log.iostream", channel.label().into()));
            SeverityNumber::Unspecified
        }
    };
    LogRecord {
        time_unix_nano: nanos(time),
        observed_time_unix_nano: nanos(time),
        severity_number: severity.into(),
        severity_text: channel.label().into(),
        body: Some(opentelemetry::Value::from(message).into()),
        attributes: texts(pairs),
        trace_id: trace_id.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
        ..LogRecord::default()
    }
}
