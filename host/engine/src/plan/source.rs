//! A source, with the settings that every type of source takes for its watermark and its traces.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use dofn_model::pipeline::Error;
use dofn_model::{Windowing, units};
use dofn_telemetry::TokenBucket;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Collection;
use crate::{Setup, Source};

/// The `max_disorder` of an endless source, in microseconds.
const DEFAULT_DISORDER: i64 = 5_000_000;
/// So long that no event time moves the watermark.
const ENDLESS_DISORDER: i64 = i64::MAX / 2;
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Config {
    #[serde(deserialize_with = "units::micros")]
    #[schemars(with = "Option<String>")]
    max_disorder: Option<i64>,
    #[serde(deserialize_with = "units::micros")]
    #[schemars(with = "Option<String>")]
    idle_timeout: Option<i64>,
    max_traces_per_second: Option<f64>,
}

#[derive(Clone)]
pub(crate) struct PlannedSource {
    pub source: Arc<dyn Source>,
    /// None if its watermark moves only at its end.
    pub max_disorder: Option<i64>,
    pub idle_timeout: Duration,
    pub trace_cap: Option<Arc<TokenBucket>>,
    /// The settings that decide which keys and windows its elements' state is under.
    pub shape: BTreeMap<String, String>,
}

impl PlannedSource {
    pub(crate) fn new(
        setup: &Setup<'_>,
        make: impl FnOnce(&Setup<'_>) -> Result<Arc<dyn Source>, Error>,
    ) -> Result<Self, Error> {
        let mut config = setup.config.clone();
        let own = config.take(&["max_disorder", "idle_timeout", "max_traces_per_second"])?;
        let Config { max_disorder, idle_timeout, max_traces_per_second: cap } = own.read()?;
        if cap.is_some_and(|cap| !(cap.is_finite() && cap >= 0.0)) {
            return Err(own.error_in("max_traces_per_second", "`max_traces_per_second` is a number from 0 up"));
        }
        let source = make(&Setup { config: &config, ..*setup })?;
        if max_disorder.is_some() && !source.has_event_time() {
            return Err(
                own.error_in("max_disorder", "`max_disorder` is about event times; give it a `timestamp_field`")
            );
        }
        let setting =
            |key: &str| (format!("`{key}`"), config.get(key).and_then(|it| it.read().ok()).unwrap_or_default());
        let shape = ["key_field", "timestamp_field"].map(setting).into();
        let idle_timeout = idle_timeout.map_or(DEFAULT_IDLE_TIMEOUT, |micros| Duration::from_micros(micros as u64));
        let mut planned =
            Self { source, max_disorder, idle_timeout, trace_cap: cap.map(TokenBucket::new).map(Arc::new), shape };
        if planned.source.sets_watermark() {
            planned.max_disorder = Some(ENDLESS_DISORDER);
        }
        if !planned.is_bounded() && planned.source.has_event_time() {
            planned.max_disorder.get_or_insert(DEFAULT_DISORDER);
        }
        Ok(planned)
    }

    pub(crate) fn is_bounded(&self) -> bool {
        (0..self.source.partitions()).all(|partition| self.source.is_bounded(partition))
    }

    /// The partitions for each of its threads: the bounded ones in turn, and each endless one by itself.
    pub(crate) fn readers(&self) -> impl Iterator<Item = Vec<usize>> {
        let (bounded, endless): (Vec<_>, Vec<_>) =
            (0..self.source.partitions()).partition(|&it| self.source.is_bounded(it));
        endless.into_iter().map(|partition| vec![partition]).chain(Some(bounded).filter(|all| !all.is_empty()))
    }

    pub(super) fn output(&self, position: usize, name: &str) -> Collection {
        let untimed = || format!("the source `{name}` has none; give it a `timestamp_field`");
        Collection {
            windowing: Some(Windowing::default()),
            untimed: (!self.source.has_event_time()).then(untimed),
            has_moving_watermark: self.max_disorder.is_some(),
            is_endless: !self.is_bounded(),
            is_grouped: false,
            sources: [position].into(),
            depends_on: [position].into(),
        }
    }
}
