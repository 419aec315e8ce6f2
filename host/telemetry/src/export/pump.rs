//! The export thread's loop: it moves batches from the queue to idle lanes, and keeps the clocks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::encode;
use super::google::GoogleCredentials;
use super::lane::Lane;
use super::ledger::Ledger;
use super::queue::SpanQueue;
use super::transport::{Transport, install_crypto};
use crate::settings::Destination;

/// How many requests may be in flight.
const LANES: usize = 4;
/// How long spans may wait without a success before workers stop waiting for room.
const PUSH_BACK_FOR: Duration = Duration::from_secs(2);
/// How long they may wait without one before the end of the job stops waiting for them.
const FINISH_FOR: Duration = Duration::from_secs(5);
/// A collector that has just come back gets this long, however long it was away.
const FINISH_AT_LEAST: Duration = Duration::from_secs(1);

pub struct Pump {
    queue: SpanQueue,
    ledger: Arc<Ledger>,
    idle: Vec<Lane>,
    schedule_delay: Duration,
    spans_in_flight: usize,
}

impl Pump {
    pub async fn new(
        destination: &Destination,
        mut resource: BTreeMap<String, String>,
        queue: SpanQueue,
        ledger: Arc<Ledger>,
    ) -> Result<Self> {
        install_crypto();
        let credentials = match &destination.google_auth {
            Some(auth) => Some(GoogleCredentials::find(auth, &mut resource).await?),
            None => None,
        };
        let transport = Arc::new(Transport::new(destination, credentials)?);
        let (resource, timeout) = (encode::resource(resource), destination.timeout);
        let idle = vec![Lane { resource, transport, ledger: ledger.clone(), timeout }; LANES];
        Ok(Self { queue, ledger, idle, schedule_delay: destination.schedule_delay, spans_in_flight: 0 })
    }

    /// Runs until `finish` is sent and the queue is drained or given up on, or until its sender is dropped.
    pub async fn run(mut self, mut finish: oneshot::Receiver<()>) {
        let mut in_flight = FuturesUnordered::new();
        let mut next_flush = Instant::now() + self.schedule_delay;
        let mut finishing_since: Option<Instant> = None;
        // While spans are pending: the last success, or when they became pending if that was later.
        let mut waiting_since: Option<Instant> = None;
        loop {
            let now = Instant::now();
            let flush = finishing_since.is_some() || now >= next_flush;
            while let Some(lane) = self.idle.pop() {
                let Some(batch) = self.queue.take(flush) else {
                    self.idle.push(lane);
                    if flush {
                        next_flush = now + self.schedule_delay;
                    }
                    break;
                };
                self.spans_in_flight += batch.load.spans;
                in_flight.push(lane.export(batch));
            }

            if !in_flight.is_empty() {
                waiting_since.get_or_insert(now);
            } else if finishing_since.is_some() {
                return;
            } else if self.queue.is_empty() {
                waiting_since = None;
            }
            let drop_at = waiting_since.map(|since| since + PUSH_BACK_FOR);
            self.queue.set_dropping(drop_at.is_some_and(|at| now >= at));
            let give_up_at = finishing_since
                .zip(waiting_since)
                .map(|(finishing, waiting)| (waiting + FINISH_FOR).max(finishing + FINISH_AT_LEAST));
            if give_up_at.is_some_and(|at| now >= at) {
                return;
            }

            let alarm = [Some(next_flush), drop_at, give_up_at].into_iter().flatten().filter(|&at| at > now).min();
            tokio::select! {
                Some((lane, delivery)) = in_flight.next() => {
                    self.idle.push(lane);
                    self.spans_in_flight -= delivery.sent;
                    if delivery.accepted > 0 {
                        waiting_since = None;
                    }
                }
                () = self.queue.filled(), if !self.idle.is_empty() => {}
                () = sleep_until(alarm.unwrap_or(now)), if alarm.is_some() => {}
                signal = &mut finish, if finishing_since.is_none() => match signal {
                    Ok(()) => finishing_since = Some(Instant::now()),
                    Err(_) => return,
                },
            }
        }
    }
}

/// However the loop ends, no worker is left waiting and no span uncounted.
impl Drop for Pump {
    fn drop(&mut self) {
        self.ledger.abandoned(self.queue.close() + self.spans_in_flight);
    }
}
