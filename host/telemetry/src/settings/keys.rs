//! The names of the settings, in their dotted form.

/// The settings of one signal's exporter. Each pair is a setting's name for that signal, and its name for all.
#[derive(Debug)]
pub struct Signal {
    /// `traces`, `metrics` or `logs`.
    pub name: &'static str,
    pub grpc_method: &'static str,
    pub exporter: &'static str,
    pub interval: &'static str,
    pub endpoint: [&'static str; 2],
    pub protocol: [&'static str; 2],
    pub insecure: [&'static str; 2],
    pub headers: [&'static str; 2],
    pub compression: [&'static str; 2],
    pub timeout: [&'static str; 2],
    pub certificate: [&'static str; 2],
    pub client_certificate: [&'static str; 2],
    pub client_key: [&'static str; 2],
}

macro_rules! signal {
    ($name:literal, $setting:literal) => {
        [concat!("otel.exporter.otlp.", $name, ".", $setting), concat!("otel.exporter.otlp.", $setting)]
    };
    ($name:literal, $service:literal, $interval:literal) => {
        Signal {
            name: $name,
            grpc_method: concat!("/opentelemetry.proto.collector.", $service, "/Export"),
            exporter: concat!("otel.", $name, ".exporter"),
            interval: $interval,
            endpoint: signal!($name, "endpoint"),
            protocol: signal!($name, "protocol"),
            insecure: signal!($name, "insecure"),
            headers: signal!($name, "headers"),
            compression: signal!($name, "compression"),
            timeout: signal!($name, "timeout"),
            certificate: signal!($name, "certificate"),
            client_certificate: signal!($name, "client.certificate"),
            client_key: signal!($name, "client.key"),
        }
    };
}

pub const TRACES: &Signal = &signal!("traces", "trace.v1.TraceService", "otel.bsp.schedule.delay");
pub const METRICS: &Signal = &signal!("metrics", "metrics.v1.MetricsService", "otel.metric.export.interval");
pub const LOGS: &Signal = &signal!("logs", "logs.v1.LogsService", "otel.blrp.schedule.delay");

impl Signal {
    fn keys(&self) -> impl Iterator<Item = &'static str> + use<> {
        let otlp = [self.endpoint, self.protocol, self.insecure, self.headers, self.compression, self.timeout];
        let tls = [self.certificate, self.client_certificate, self.client_key];
        otlp.into_iter().chain(tls).chain([[self.exporter, self.interval]]).flatten()
    }
}

pub const SDK_DISABLED: &str = "otel.sdk.disabled";
pub const SERVICE_NAME: &str = "otel.service.name";
pub const RESOURCE_ATTRIBUTES: &str = "otel.resource.attributes";
pub const SAMPLER: &str = "otel.traces.sampler";
pub const SAMPLER_ARG: &str = "otel.traces.sampler.arg";
pub const BATCH_SIZE: &str = "otel.bsp.max.export.batch.size";
pub const GOOGLE_PROJECT: &str = "google.cloud.project";
pub const GOOGLE_QUOTA_PROJECT: &str = "google.cloud.quota.project";
pub const GOOGLE_AUTH_SIGNALS: &str = "google.otel.auth.target.signals";
/// Dataflow's experiment, which may also be given as a property.
pub const DATAFLOW_DEFAULTS: &str = "enable_otel_defaults";

/// Beginnings of keys that belong to Java, to its SDK for metrics and logs or to Dataflow's runner, and that pasted lists carry.
const FOREIGN: &[&str] = &[
    "otel.java",
    "otel.instrumentation.",
    "otel.experimental.",
    "otel.resource.providers.",
    "otel.resource.disabled.",
    "otel.semconv",
    "otel.metric",
    "otel.log",
    "otel.blrp.",
    "otel.exporter.otlp.metrics.",
    "otel.exporter.otlp.logs.",
    "otel.exporter.prometheus.",
    "element.metadata.supported",
    "disable.portable.worker",
];

/// Beginnings of standard keys for what is fixed here.
const FIXED: &[&str] = &[
    "otel.propagators",
    "otel.bsp.max.queue.size",
    "otel.bsp.export.timeout",
    "otel.attribute.",
    "otel.span.",
    "otel.event.",
    "otel.link.",
];

/// Every key that has an effect.
pub fn all() -> impl Iterator<Item = &'static str> {
    let sdk = [SDK_DISABLED, SERVICE_NAME, RESOURCE_ATTRIBUTES, SAMPLER, SAMPLER_ARG, BATCH_SIZE];
    let google = [GOOGLE_PROJECT, GOOGLE_QUOTA_PROJECT, GOOGLE_AUTH_SIGNALS, DATAFLOW_DEFAULTS];
    [TRACES, METRICS, LOGS].into_iter().flat_map(Signal::keys).chain(sdk).chain(google)
}

/// The environment variable of a key.
pub fn variable(key: &str) -> Option<String> {
    (key != DATAFLOW_DEFAULTS).then(|| key.to_ascii_uppercase().replace('.', "_"))
}

/// The key that a property's name stands for. As in Java, letter case and the choice of separator don't matter.
pub fn find(name: &str) -> Option<&'static str> {
    let name = dotted(name);
    all().find(|key| dotted(key) == name)
}

/// What to tell the user about a name that is no key, if anything.
pub fn warning_for(name: &str) -> Option<String> {
    let dotted = dotted(name);
    let among = |beginnings: &[&str]| beginnings.iter().any(|beginning| dotted.starts_with(beginning));
    if among(FOREIGN) {
        return None;
    }
    if among(FIXED) {
        return Some(format!("the OpenTelemetry property `{name}` has no effect in dofn"));
    }
    let nearest = all().min_by_key(|key| strsim::damerau_levenshtein(key, &dotted))?;
    Some(format!("unknown OpenTelemetry property `{name}`; the nearest known one is `{nearest}`"))
}

fn dotted(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '-'], ".")
}
