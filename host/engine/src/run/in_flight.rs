//! The elements that one worker or inlet has in a step's pool, and the order in which their results come back.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dofn_model::Bundle;
use dofn_sandbox::{Entry, Finished, Pool, SharedBackend, Task};
use tokio::sync::mpsc;

use super::lanes::UnitEnd;

/// The work that is queued in the pool, so that it does not run dry while results are passed on.
const AHEAD: Duration = Duration::from_millis(10);
/// But at most this many times its concurrency, which a stop has to wait for if the server turns slow.
const MAX_ROUNDS: f64 = 16.0;
/// Results wait for a slow element before them, up to this many times the queued work, and up to this many bytes.
const WINDOW: usize = 16;
const MAX_HELD_BYTES: usize = 64 << 20;
/// After a result, others get this long to join it, which spares the later steps a unit for each.
const LINGER: Duration = Duration::from_millis(1);
/// How often a wait ends, so that its caller sees the job stop.
const POLL: Duration = Duration::from_millis(100);

enum Slot {
    /// With when its element came to the step.
    Running(Instant),
    Finished(Box<Finished>),
    /// It has finished, and its result did not wait for its turn.
    Passed,
    End(UnitEnd),
}

pub(crate) struct InFlight {
    pool: Arc<Pool>,
    ordered: bool,
    reply: mpsc::UnboundedSender<Finished>,
    replies: mpsc::UnboundedReceiver<Finished>,
    slots: VecDeque<Slot>,
    /// The number of the first slot.
    first: usize,
    ready: Vec<Finished>,
    running: usize,
    held_bytes: usize,
    /// A moving mean of the time that an element takes.
    pub element_time: Duration,
    /// When the elements that are being submitted came to the step.
    pub arrived: Instant,
}

fn bytes(finished: &Finished) -> usize {
    finished.result.iter().flat_map(|processed| &processed.outputs).map(Bundle::bytes).sum()
}

impl InFlight {
    pub(crate) fn new(pool: Arc<Pool>, ordered: bool) -> Self {
        let ((reply, replies), slots, ready) = (mpsc::unbounded_channel(), VecDeque::new(), Vec::new());
        Self {
            pool,
            ordered,
            reply,
            replies,
            slots,
            first: 0,
            ready,
            running: 0,
            held_bytes: 0,
            element_time: AHEAD,
            arrived: Instant::now(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.slots.is_empty() && self.ready.is_empty()
    }

    pub(super) fn has_elements(&self) -> bool {
        self.slots.iter().any(|slot| !matches!(slot, Slot::End(_)))
    }

    /// When the oldest element that is running came to the step.
    pub(super) fn oldest(&self) -> Option<Instant> {
        self.slots.iter().find_map(|slot| if let Slot::Running(since) = slot { Some(*since) } else { None })
    }

    /// Whether there is something to take without waiting.
    pub(super) fn has_news(&self) -> bool {
        self.slots.front().is_some_and(|slot| !matches!(slot, Slot::Running(_)))
    }

    pub(crate) fn has_room(&self) -> bool {
        let rounds = AHEAD.div_duration_f64(self.element_time).clamp(1.0, MAX_ROUNDS) as usize;
        let ahead = self.pool.concurrency() * (1 + rounds);
        self.running < ahead && self.held_bytes < MAX_HELD_BYTES && (!self.ordered || self.slots.len() < WINDOW * ahead)
    }

    pub(crate) fn submit(&mut self, input: &Arc<Bundle>, row: usize, entry: Entry, backend: Option<&SharedBackend>) {
        let (number, backend) = (self.first + self.slots.len(), backend.map(|backend| backend.for_row(row)));
        self.slots.push_back(Slot::Running(self.arrived));
        self.running += 1;
        self.pool.submit(Task { input: input.clone(), row, entry, backend, number }, &self.reply);
    }

    /// Adds what must not overtake the elements so far.
    pub(super) fn end_unit(&mut self, end: UnitEnd) {
        self.slots.pop_back_if(|last| matches!(last, Slot::End(earlier) if !earlier.flushes()));
        self.slots.push_back(Slot::End(end));
    }

    fn accept(&mut self, finished: Finished) {
        self.running -= 1;
        self.element_time = (self.element_time * 7 + finished.elapsed) / 8;
        let slot = &mut self.slots[finished.task.number - self.first];
        if self.ordered {
            self.held_bytes += bytes(&finished);
            *slot = Slot::Finished(finished.into());
        } else {
            self.ready.push(finished);
            *slot = Slot::Passed;
        }
    }

    /// Waits a while for results. Nothing is lost if the call is cancelled.
    pub(crate) async fn wait(&mut self) {
        if let Ok(Some(finished)) = tokio::time::timeout(POLL, self.replies.recv()).await {
            self.accept(finished);
            if self.running > self.replies.len() {
                tokio::time::sleep(LINGER).await;
            }
        }
    }

    /// The results whose turn has come, and the last end of a unit among them.
    pub(super) fn take_to_end(&mut self) -> (Vec<Finished>, Option<UnitEnd>) {
        while let Ok(finished) = self.replies.try_recv() {
            self.accept(finished);
        }
        let mut end: Option<UnitEnd> = None;
        while !end.is_some_and(|end| end.flushes())
            && let Some(slot) = self.slots.pop_front_if(|slot| !matches!(slot, Slot::Running(_)))
        {
            self.first += 1;
            match slot {
                Slot::Finished(finished) => {
                    self.held_bytes -= bytes(&finished);
                    self.ready.push(*finished);
                }
                Slot::End(own) => end = Some(own),
                Slot::Running(_) | Slot::Passed => {}
            }
        }
        (std::mem::take(&mut self.ready), end)
    }

    /// The results whose turn has come.
    pub(crate) fn take(&mut self) -> Vec<Finished> {
        self.take_to_end().0
    }
}
