//! Metrics in Prometheus's text format, under the names that the OpenTelemetry Collector would give them.

use anyhow::Result;
use dofn_telemetry::{Family, Labels, Reading};
use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(crate) fn render(families: Vec<Family>) -> Result<String> {
    Ok(TextEncoder::new().encode_to_string(&Vec::from_iter(families.into_iter().map(family)))?)
}

fn family(Family { name, unit, description, reading, series }: Family) -> MetricFamily {
    let unit = match unit {
        "s" => "_seconds",
        "By" => "_bytes",
        _ => "",
    };
    let (kind, suffix) =
        if reading == Reading::Counter { (MetricType::COUNTER, "_total") } else { (MetricType::GAUGE, "") };
    let mut family = MetricFamily::default();
    family.set_name(format!("{}{unit}{suffix}", name.replace('.', "_")));
    family.set_help(description.into());
    family.set_field_type(kind);
    family.set_metric(series.into_iter().map(metric).collect());
    family
}

/// The encoder takes whichever value the family's type calls for.
fn metric((labels, value): (Labels, f64)) -> Metric {
    let label = |(name, value): (&str, String)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.replace('.', "_"));
        pair.set_value(value);
        pair
    };
    let (mut metric, mut counter, mut gauge) = (Metric::default(), Counter::default(), Gauge::default());
    counter.set_value(value);
    gauge.set_value(value);
    metric.set_counter(counter);
    metric.set_gauge(gauge);
    metric.set_label(labels.into_iter().map(label).collect());
    metric
}
