//! Sampling, span recording, recent traces, step metrics and export.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

mod example;
mod export;
pub mod grpc;
mod load;
mod logs;
mod metrics;
mod plugin_metrics;
mod recorder;
mod sampler;
mod series;
mod settings;
mod span;
mod traces;
mod version;

pub use export::{
    ExportReport, Exporter, LogQueue, SignalExporter, SpanQueue, google_credentials_path, install_crypto, retry_after,
};
pub use logs::{Channel, Level, LogLine, LogWriter, Logs, Printable};
pub use metrics::{Counter, Flow, Gauge, Running, StepMetrics, Stopwatch, WallTime};
pub use plugin_metrics::{Histogram, Metric, PluginMetrics};
pub use recorder::{Reason, Recorder, Rejection, StepSpan, Tracing};
pub use sampler::{Ids, TokenBucket};
pub use series::{Family, Labels, Reading};
pub use settings::{RootSampler, SamplerSetting, Settings};
pub use span::{Attribution, EXCEPTION, Span, SpanDetails, exception_attributes};
pub use traces::{Trace, TraceStore};
pub use version::{Identity, VersionMetrics};
