//! Sends metrics and logs to an OTLP collector, from a thread of its own. Neither ever holds up the job.

mod encode;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bytes::Bytes;
use tokio::sync::watch;

use self::encode::Encoder;
use super::transport::{Retry, Transport, install_crypto};
use crate::settings::Destination;
use crate::{Family, LogLine, Settings};

const MAX_QUEUED_BYTES: usize = 16 << 20;
/// About what a line takes beside its text.
const LINE_BYTES: usize = 400;
/// Well under the 4 MiB that a stock Collector takes.
const REQUEST_BYTES: usize = 1 << 20;
/// How long the end of a job waits for its last metrics and logs.
const FINISH_FOR: Duration = Duration::from_secs(2);

type Warn = Arc<dyn Fn(String) + Send + Sync>;

/// The log lines that wait to be exported. The oldest are dropped when there are too many.
#[derive(Clone, Default)]
pub struct LogQueue(Arc<Mutex<Waiting>>);

#[derive(Default)]
struct Waiting {
    lines: VecDeque<(SystemTime, LogLine)>,
    bytes: usize,
    dropped: usize,
}

impl Waiting {
    /// The oldest lines, of about this many bytes.
    fn take(&mut self, bytes: usize) -> Vec<(SystemTime, LogLine)> {
        let (left, mut taken) = (self.bytes.saturating_sub(bytes), Vec::new());
        while let Some((time, line)) = self.lines.pop_front_if(|_| self.bytes > left) {
            self.bytes -= LINE_BYTES + line.message.len();
            taken.push((time, line));
        }
        taken
    }
}

impl LogQueue {
    /// None unless the settings export logs.
    pub fn new(settings: &Settings) -> Option<Self> {
        settings.logs.as_ref().map(|_| Self::default())
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a line.
    pub fn push(&self, time: SystemTime, line: LogLine) {
        let mut waiting = self.waiting();
        waiting.bytes += LINE_BYTES + line.message.len();
        waiting.lines.push_back((time, line));
        let excess = waiting.bytes.saturating_sub(MAX_QUEUED_BYTES);
        waiting.dropped += waiting.take(excess).len();
    }
}

/// The export of one job's metrics and logs.
pub struct SignalExporter {
    finish: watch::Sender<bool>,
    thread: JoinHandle<()>,
}

impl SignalExporter {
    /// Gives none when neither has an endpoint. `warn` hears once for each of the two if it is not getting through.
    pub fn start(
        settings: &Settings,
        measure: impl Fn() -> Vec<Family> + Send + 'static,
        logs: Option<LogQueue>,
        warn: Warn,
    ) -> Result<Option<Self>> {
        let destinations = [settings.metrics.clone(), settings.logs.clone()];
        if destinations.iter().all(Option::is_none) {
            return Ok(None);
        }
        let (encoder, logs) = (Encoder::new(settings), logs.unwrap_or_default());
        let ((finish, finishing), (report_start, started)) = (watch::channel(false), mpsc::channel());
        let export = async move {
            install_crypto();
            let open = |to: Option<Destination>| to.map(|to| Sender::new(to, &warn, &finishing)).transpose();
            let (of_metrics, of_logs) = match destinations.map(open) {
                [Ok(metrics), Ok(logs)] => (metrics, logs),
                [Err(error), _] | [_, Err(error)] => return drop(report_start.send(Err(error))),
            };
            let _ = report_start.send(Ok(()));
            let both =
                futures::future::join(send_metrics(of_metrics, &encoder, measure), send_logs(of_logs, &encoder, &logs));
            let too_late = async {
                let _ = finishing.clone().changed().await;
                tokio::time::sleep(FINISH_FOR).await;
            };
            tokio::select! {
                _ = both => {}
                () = too_late => {}
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = thread::Builder::new().name("dofn-metrics".into()).spawn(move || {
            runtime.block_on(export);
            runtime.shutdown_background();
        })?;
        started.recv().context("the export thread stopped while starting")??;
        Ok(Some(Self { finish, thread }))
    }

    /// Sends the last metrics and logs while `meanwhile` runs, and waits a little longer for them if need be.
    pub fn finish_during<T>(own: Option<Self>, meanwhile: impl FnOnce() -> T) -> T {
        own.iter().for_each(|own| _ = own.finish.send(true));
        let result = meanwhile();
        own.into_iter().for_each(|own| _ = own.thread.join());
        result
    }
}

/// One that fails is not sent again, since the next has the same totals.
async fn send_metrics(sender: Option<Sender>, encoder: &Encoder, measure: impl Fn() -> Vec<Family>) {
    let Some(mut sender) = sender else { return };
    while sender.await_turn().await {
        for request in encoder.metrics(measure()) {
            if !sender.send(request).await {
                break;
            }
        }
    }
}

async fn send_logs(sender: Option<Sender>, encoder: &Encoder, queue: &LogQueue) {
    let Some(mut sender) = sender else { return };
    let mut unsent = None;
    let next = || Some(queue.waiting().take(REQUEST_BYTES)).filter(|lines| !lines.is_empty());
    while sender.await_turn().await {
        while let Some(request) = unsent.take().or_else(|| next().map(|lines| encoder.logs(lines))) {
            if !sender.send(request.clone()).await {
                unsent = Some(request);
                break;
            }
        }
        if queue.waiting().dropped > 0 {
            sender.complain("they come faster than they leave, so some are dropped");
        }
    }
}

struct Sender {
    destination: Destination,
    transport: Transport,
    /// None once it has been used.
    warn: Option<Warn>,
    finishing: watch::Receiver<bool>,
    is_over: bool,
}

impl Sender {
    fn new(destination: Destination, warn: &Warn, finishing: &watch::Receiver<bool>) -> Result<Self> {
        // Many a backend at the endpoint for all signals takes only spans.
        let (warn, transport) = (destination.is_asked_for.then(|| warn.clone()), Transport::new(&destination, None)?);
        Ok(Self { destination, transport, warn, finishing: finishing.clone(), is_over: false })
    }

    /// Says whether there is one. The last comes when the job ends.
    async fn await_turn(&mut self) -> bool {
        if self.is_over {
            return false;
        }
        self.is_over = tokio::time::timeout(self.destination.schedule_delay, self.finishing.changed()).await.is_ok();
        true
    }

    /// False if it is worth trying again later.
    async fn send(&mut self, request: Bytes) -> bool {
        let Err(failure) = self.transport.send(request).await else { return true };
        self.complain(&failure.cause);
        matches!(failure.retry, Retry::Never)
    }

    fn complain(&mut self, cause: &str) {
        let (signal, endpoint) = (self.destination.signal.name, self.destination.name());
        self.warn.take().inspect(|warn| warn(format!("cannot export {signal} to {endpoint}: {cause}")));
    }
}
