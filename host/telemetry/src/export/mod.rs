//! Sends spans to an OTLP collector from a thread of its own.
//!
//! Workers [`encode`] spans into [`batch`]es, and put those on the [`queue`]. The [`pump`] keeps a few [`lane`]s busy with
//! them. A lane sends its batch over one of our [`transport`]s, and retries. Every span that enters the queue ends up in
//! the [`ledger`], as exported or as dropped. Metrics and logs go their own way, in [`signals`].

mod batch;
mod encode;
mod google;
mod lane;
mod ledger;
mod pump;
mod queue;
mod signals;
mod transport;

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::oneshot;

pub use google::google_credentials_path;
pub use ledger::ExportReport;
use ledger::Ledger;
use pump::Pump;
pub use queue::SpanQueue;
pub use signals::{LogQueue, SignalExporter};
pub use transport::{install_crypto, retry_after};

use crate::Settings;
use crate::load::Load;

/// The export of one job's spans. Dropping it abandons those that are still queued.
pub struct Exporter {
    queue: SpanQueue,
    ledger: Arc<Ledger>,
    finish: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Exporter {
    /// Starts the export thread, or gives none when no endpoint is configured. An error is one of configuration: a
    /// collector that can't be reached is not.
    ///
    /// `warn` is called at most once, from any thread, when spans are first dropped.
    pub fn start(settings: &Settings, warn: Box<dyn Fn(String) + Send + Sync>) -> Result<Option<Self>> {
        let Some(destination) = settings.destination.clone() else { return Ok(None) };
        let resource = settings.resource.clone();
        let ledger = Arc::new(Ledger::new(destination.name(), warn));
        // The resource may still gain Google's project.
        let queue = SpanQueue::new(Load::limit(destination.batch_size, resource.len() + 1), ledger.clone());
        let (finish, finishing) = oneshot::channel();
        let (report_start, started) = mpsc::channel();

        let (pump_queue, pump_ledger) = (queue.clone(), ledger.clone());
        let export = async move {
            match Pump::new(&destination, resource, pump_queue, pump_ledger).await {
                Ok(pump) => {
                    let _ = report_start.send(Ok(()));
                    pump.run(finishing).await;
                }
                Err(error) => drop(report_start.send(Err(error))),
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = thread::Builder::new().name("dofn-export".into()).spawn(move || {
            runtime.block_on(export);
            // A name look-up that hangs must not hold up the end of the job.
            runtime.shutdown_timeout(Duration::ZERO);
        })?;
        started.recv().context("the export thread stopped while starting")??;
        Ok(Some(Self { queue, ledger, finish, thread }))
    }

    /// A handle for workers to put spans on.
    pub fn queue(&self) -> SpanQueue {
        self.queue.clone()
    }

    /// Blocks until all that is queued is exported, for as long as exports keep succeeding. Gives up once spans have
    /// waited 5 s without a success, though never within the first second.
    pub fn finish(self) -> ExportReport {
        let _ = self.finish.send(());
        // Even after a panic, the pump has counted what it left behind.
        let _ = self.thread.join();
        self.ledger.report()
    }
}
