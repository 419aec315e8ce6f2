//! One request at a time, with its retries.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use opentelemetry_proto::tonic::resource::v1::Resource;
use tokio::time::{Instant, sleep};

use super::batch::Batch;
use super::encode;
use super::ledger::Ledger;
use super::transport::{Failure, Rejection, Retry, Transport};

/// A stock Collector refuses anything larger.
const MAX_REQUEST_BYTES: usize = 4 << 20;
/// These ride out an outage of about 7 s.
const MAX_RETRIES: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(900);

#[derive(Clone)]
pub struct Lane {
    pub resource: Resource,
    pub transport: Arc<Transport>,
    pub ledger: Arc<Ledger>,
    /// No retry starts later than this after the first attempt.
    pub timeout: Duration,
}

/// How many spans a request held, and how many of them the collector took.
pub struct Delivery {
    pub sent: usize,
    pub accepted: usize,
}

impl Lane {
    /// Sends a batch and enters the result in the ledger.
    pub async fn export(self, batch: Batch) -> (Self, Delivery) {
        let (sent, request) = (batch.load.spans, encode::request(&self.resource, &batch.parts));
        drop(batch);
        let outcome = self.deliver(request.into()).await;
        let Rejection { spans, cause } = outcome.unwrap_or_else(|cause| Rejection { spans: sent, cause });
        let accepted = sent.saturating_sub(spans);
        self.ledger.exported(accepted);
        self.ledger.dropped(sent - accepted, cause);
        (self, Delivery { sent, accepted })
    }

    async fn deliver(&self, request: Bytes) -> Result<Rejection, String> {
        if request.len() > MAX_REQUEST_BYTES {
            return Err("a span is too large for a request of 4 MiB".into());
        }
        let (started, mut retries) = (Instant::now(), 0);
        loop {
            let Failure { cause, retry } = match self.transport.send(request.clone()).await {
                Ok(rejection) => return Ok(rejection),
                Err(failure) => failure,
            };
            self.ledger.attempt_failed(cause.clone());
            let own = (FIRST_PAUSE * (1 << retries)).min(LONGEST_PAUSE).mul_f64(1.0 + fastrand::f64() / 10.0);
            let pause = match retry {
                Retry::Never => return Err(cause),
                Retry::Soon => own,
                Retry::After(asked) => own.max(asked),
            };
            if retries == MAX_RETRIES || pause >= self.timeout.saturating_sub(started.elapsed()) {
                return Err(cause);
            }
            sleep(pause).await;
            retries += 1;
        }
    }
}
