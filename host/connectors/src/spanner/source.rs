//! `ReadFromSpannerChangeStream`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use dofn_engine::{Batch, Decoded, Feed, Fields, Link, Opening, Replay, Setup, Source};
use dofn_model::pipeline::Error;
use dofn_model::{Bundle, time, units};
use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tonic::transport::Endpoint;

use super::progress::{Progress, ROOT};
use super::query::{Report, Stream};
use super::records::{ChangeRecord, Time};
use crate::broker::google::{self, Google};
use crate::broker::{POLL, lock};

const QUEUE: usize = 64;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// A query that is interrupted for less than this is no outage.
const LEAST_OUTAGE: Duration = Duration::from_secs(3);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Config {
    database: String,
    change_stream: String,
    endpoint: Option<String>,
    start_at: Option<String>,
    end_at: Option<String>,
    #[serde(default = "default_heartbeat", deserialize_with = "units::duration")]
    #[schemars(with = "Option<String>")]
    heartbeat: Duration,
    key_field: Option<String>,
    timestamp_field: Option<String>,
}

fn default_heartbeat() -> Duration {
    Duration::from_secs(2)
}

pub(super) struct ChangeStream {
    config: Config,
    endpoint: Endpoint,
    times: [Option<Time>; 2],
    fields: Arc<Fields>,
    open: Mutex<Option<(Runtime, Arc<Stream>, Link)>>,
    /// As far as it has sent.
    progress: Mutex<Option<Progress>>,
}

impl ChangeStream {
    pub(super) fn new(setup: &Setup<'_>) -> Result<Self, Error> {
        let (config, node): (Config, _) = (setup.config.read()?, setup.config);
        let time = |key, text: &Option<String>| {
            let read = |text: &String| text.parse().or_else(|_| time::parse(text).map(time::display)).map(Time);
            text.as_ref().map(read).transpose().map_err(|why| node.error_in(key, why))
        };
        let times = [time("start_at", &config.start_at)?, time("end_at", &config.end_at)?];
        let name = &config.change_stream;
        let (key, problem) = if !google::is_resource(&config.database, &["instances", "databases"]) {
            ("database", "`database` is `projects/P/instances/I/databases/D`")
        } else if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            ("change_stream", "a change stream's name is made of letters, digits and `_`")
        } else if !(1..=300).contains(&config.heartbeat.as_secs()) {
            ("heartbeat", "`heartbeat` is from 1s to 5m")
        } else if matches!(times, [Some(start), Some(end)] if start > end) {
            ("end_at", "`end_at` is before `start_at`")
        } else {
            let endpoint =
                google::endpoint(config.endpoint.clone(), "SPANNER_EMULATOR_HOST", "https://spanner.googleapis.com");
            let endpoint = endpoint.map_err(|why| node.error_in("endpoint", why))?;
            let fields = Fields::new(config.key_field.as_deref(), config.timestamp_field.as_deref()).into();
            return Ok(Self { config, endpoint, times, fields, open: Mutex::default(), progress: Mutex::default() });
        };
        Err(node.error_in(key, problem))
    }

    fn name(&self) -> String {
        format!("{}/changeStreams/{}", self.config.database, self.config.change_stream)
    }

    fn batch(&self, bundle: Bundle, feed: &Feed<'_>) -> Batch {
        let (fields, later) = (self.fields.clone(), feed.foresight());
        let decode = Box::new(move |bundle| {
            let mut decoded = Decoded { bundle: Bundle { is_json: true, ..bundle }, failures: Vec::new() };
            fields.apply(&mut decoded, &later);
            decoded
        });
        let attributes = [
            KeyValue::new("db.system.name", "gcp.spanner"),
            KeyValue::new("db.namespace", self.config.database.clone()),
            KeyValue::new("dofn.change_stream", self.config.change_stream.clone()),
        ];
        let describe = Box::new(move |_: &Bundle, _, span: &mut dofn_telemetry::Span| {
            (span.kind, span.attributes) = (SpanKind::Consumer, attributes.to_vec());
        });
        Batch { split: 0, bundle, drops_repeats: false, decode, describe }
    }
}

fn absorb(progress: &mut Progress, token: &str, record: ChangeRecord, bundle: &mut Bundle) -> Result<()> {
    for change in record.data_change_record.into_iter().flatten() {
        if progress.advance(token, change.commit_timestamp, Some(change.id())) {
            change.push_rows(bundle).context("a changed row is not JSON")?;
        }
    }
    record.heartbeat_record.into_iter().flatten().for_each(|beat| _ = progress.advance(token, beat.timestamp, None));
    record.child_partitions_record.into_iter().flatten().for_each(|children| progress.add(children));
    Ok(())
}

impl Source for ChangeStream {
    fn is_bounded(&self, _: usize) -> bool {
        self.times[1].is_some()
    }

    fn has_event_time(&self) -> bool {
        true
    }

    fn replay(&self) -> Replay {
        Replay::FromMark
    }

    fn sets_watermark(&self) -> bool {
        !self.fields.has_timestamp()
    }

    fn open(&self, Opening { link, resumption, .. }: Opening<'_>) -> Result<()> {
        let [start, end] = self.times;
        ensure!(
            start.is_some() || resumption.is_some(),
            "Spanner does not keep a reader's place, so a restart would skip changes; run the job with --state DIR, or set `start_at`"
        );
        // Spanner refuses a start in its future, and this machine's clock may be a little ahead.
        let start = start.unwrap_or_else(|| Time(time::display(time::Clock::default().now() - 1_000_000)));
        let saved = resumption.and_then(|resumption| resumption.place).map(Progress::deserialize).transpose()?;
        // A `start_at` that Spanner refused can be put right.
        let saved = saved.filter(|saved| self.times[0].is_none() || !saved.partitions.keys().eq([ROOT]));
        *lock(&self.progress) = Some(saved.unwrap_or_else(|| Progress::new(self.name(), start)));

        let (Config { database, change_stream, heartbeat, .. }, runtime) = (&self.config, google::runtime()?);
        let stream = runtime.block_on(async {
            let (google, database, name) =
                (Google::new(self.endpoint.clone())?, database.clone(), change_stream.clone());
            let stream = Stream { google, database, name, end, heartbeat: *heartbeat, session: None.into() };
            stream
                .session()
                .await
                .map_err(|it| anyhow!("cannot open {}: {}", stream.database, stream.google.explain(&it)))?;
            anyhow::Ok(Arc::new(stream))
        })?;
        *lock(&self.open) = Some((runtime, stream, link));
        Ok(())
    }

    fn read(&self, _: usize, feed: &Feed<'_>) -> Result<()> {
        let open = lock(&self.open)
            .as_ref()
            .map(|(runtime, stream, link)| (runtime.handle().clone(), stream.clone(), link.clone()));
        let ((runtime, stream, link), mut progress) =
            open.zip(lock(&self.progress).clone()).context("the source is not open")?;
        let (sender, mut reports) = mpsc::channel(QUEUE);
        // The partitions that have a query, and since when some have been interrupted, with the reasons.
        let (mut queried, mut interrupted) =
            (BTreeSet::<Arc<str>>::new(), BTreeMap::<Arc<str>, (Instant, String)>::new());
        let (mut reached, mut may_start) = (time::START_OF_TIME, true);
        feed.reach(0, reached);
        feed.hand_over();
        while let Some(Time(watermark)) = progress.watermark() {
            ensure!(!feed.is_stopping(), "the job is stopping");
            if self.sets_watermark() && std::mem::replace(&mut reached, watermark.as_microsecond()) < reached {
                feed.reach(0, reached);
            }
            for (token, partition) in std::mem::take(&mut may_start).then(|| progress.ready()).into_iter().flatten() {
                if queried.insert(token.as_str().into()) {
                    let pause = if interrupted.contains_key(token.as_str()) { RETRY_PAUSE } else { Duration::ZERO };
                    let query = stream.clone().read(token.as_str().into(), partition.at, sender.clone());
                    runtime.spawn(async move { (tokio::time::sleep(pause).await, query.await) });
                }
            }
            let outage = interrupted.values().find(|(since, _)| since.elapsed() > LEAST_OUTAGE + stream.heartbeat);
            link.set_outage(outage.map(|(_, reason)| reason.clone()));

            let first = feed.wait(|| runtime.block_on(async { tokio::time::timeout(POLL, reports.recv()).await }));
            let (Ok(mut next), mut bundle) = (first, Bundle::default()) else { continue };
            while let Some((token, report)) = next {
                let since = interrupted.remove(&token).map_or_else(Instant::now, |(since, _)| since);
                may_start |= !matches!(&report, Report::Record(record) if record.child_partitions_record.iter().all(Vec::is_empty));
                match report {
                    Report::Record(record) => absorb(&mut progress, &token, record, &mut bundle)?,
                    Report::Ended => {
                        queried.remove(&token);
                        progress.end(&token);
                    }
                    Report::Interrupted(reason) => {
                        queried.remove(&token);
                        interrupted.insert(token, (since, reason));
                    }
                    Report::Failed(error) => return Err(error),
                }
                next = (!feed.is_enough(bundle.len(), bundle.bytes())).then(|| reports.try_recv().ok()).flatten();
            }
            feed.send_batch(self.batch(bundle, feed), || lock(&self.progress).replace(progress.clone()).is_some())?;
        }
        Ok(())
    }

    fn mark(&self) -> Value {
        json!(*lock(&self.progress))
    }

    fn resume(&self, mark: &Value) -> Result<()> {
        let was = Progress::deserialize(mark)?.stream;
        ensure!(was == self.name(), "its change stream has changed from {was} to {}", self.name());
        Ok(())
    }

    fn close(&self) {
        lock(&self.open).take().into_iter().for_each(|(runtime, ..)| runtime.shutdown_background());
    }
}
