//! The bounded queue between the workers and the export thread.
//!
//! It has no timers and needs no runtime: the export thread decides when pushes stop waiting, and wakes them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use super::batch::Batch;
use super::ledger::Ledger;
use crate::Span;
use crate::load::Load;

const MAX_BYTES: usize = 16 << 20;

/// Where workers put finished spans.
#[derive(Clone)]
pub struct SpanQueue(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    limit: Load,
    ledger: Arc<Ledger>,
    /// Wakes the pushes that wait for room.
    room: Notify,
    /// Wakes the export thread.
    work: Notify,
}

#[derive(Default)]
struct State {
    /// All but the last are full.
    batches: VecDeque<Batch>,
    bytes: usize,
    /// Whether what doesn't fit is dropped instead of waiting.
    dropping: bool,
    closed: bool,
}

impl SpanQueue {
    pub(super) fn new(limit: Load, ledger: Arc<Ledger>) -> Self {
        Self(Arc::new(Shared { state: Mutex::default(), limit, ledger, room: Notify::new(), work: Notify::new() }))
    }

    /// Queues spans for export. When the queue is full this waits for room while exports succeed, and otherwise drops
    /// and counts them. It works under any executor.
    pub async fn push(&self, mut spans: &[Span]) {
        while let Some(mut batch) = Batch::take(&mut spans, self.0.limit) {
            loop {
                // Made before the attempt, so that no wake-up falls between the two.
                let room = self.0.room.notified();
                match self.try_push(batch) {
                    Ok(()) => break,
                    Err(refused) => batch = refused,
                }
                room.await;
            }
        }
    }

    /// Gives the batch back if it has to wait.
    fn try_push(&self, batch: Batch) -> Result<(), Batch> {
        let mut state = self.lock();
        let fits = state.batches.is_empty() || state.bytes + batch.load.bytes <= MAX_BYTES;
        if state.closed || !fits && state.dropping {
            drop(state);
            self.0.ledger.abandoned(batch.load.spans);
            return Ok(());
        }
        if !fits {
            return Err(batch);
        }
        state.bytes += batch.load.bytes;
        match state.batches.back_mut().filter(|last| (last.load + batch.load).is_within(self.0.limit)) {
            Some(last) => last.append(batch),
            None => state.batches.push_back(batch),
        }
        if self.has_full_batch(&state) {
            drop(state);
            self.0.work.notify_one();
        }
        Ok(())
    }

    fn has_full_batch(&self, state: &State) -> bool {
        let (limit, first) = (self.0.limit, state.batches.front());
        state.batches.len() > 1
            || first.is_some_and(|Batch { load, .. }| load.spans >= limit.spans || load.bytes >= limit.bytes)
    }

    /// Resolves when there may be a full batch.
    pub(super) async fn filled(&self) {
        self.0.work.notified().await;
    }

    /// The oldest batch, if it is full or `flush` is set.
    pub(super) fn take(&self, flush: bool) -> Option<Batch> {
        let mut state = self.lock();
        if !flush && !self.has_full_batch(&state) {
            return None;
        }
        let batch = state.batches.pop_front()?;
        state.bytes -= batch.load.bytes;
        drop(state);
        self.0.room.notify_waiters();
        Some(batch)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lock().batches.is_empty()
    }

    pub(super) fn set_dropping(&self, dropping: bool) {
        let was_dropping = std::mem::replace(&mut self.lock().dropping, dropping);
        if dropping && !was_dropping {
            self.0.room.notify_waiters();
        }
    }

    /// Refuses all further spans, and gives the number of those that were left.
    pub(super) fn close(&self) -> usize {
        let left = std::mem::replace(&mut *self.lock(), State { closed: true, ..State::default() });
        self.0.room.notify_waiters();
        left.batches.iter().map(|batch| batch.load.spans).sum()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
