//! Runs a step's elements at once, each alone on an instance, so that a plugin can wait for a call in plain blocking code.
//!
//! Instances are set up as they are needed, up to the step's concurrency and as far as its memory goes. Elements start
//! in the order in which they were submitted. One that traps takes no neighbour with it, so no call is made twice.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow};
use dofn_model::Bundle;
use dofn_telemetry::{Recorder, Span, StepMetrics, Tracing};
use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::{OnceCell, mpsc};

use crate::cursor::Means;
use crate::runner::timed;
use crate::{Cursor, Entry, Lineup, Processed, Seat, SharedBackend, Switch};

/// How long an element may go on when its result is no longer wanted.
const GRACE: Duration = Duration::from_secs(2);

/// The instances of one step, which all its workers share.
pub struct Pool {
    switch: Arc<Switch>,
    seat: OnceCell<Seat>,
    concurrency: usize,
    threads: Handle,
    tracing: Arc<Tracing>,
    metrics: Arc<StepMetrics>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<(Task, mpsc::UnboundedSender<Finished>)>,
    recorders: Vec<Recorder>,
    running: usize,
}

/// One element to process.
pub struct Task {
    /// What it is in.
    pub input: Arc<Bundle>,
    /// Its row there.
    pub row: usize,
    /// What takes it.
    pub entry: Entry,
    /// What serves its needs.
    pub backend: Option<SharedBackend>,
    /// For the driver to know it by.
    pub number: usize,
}

/// What came of a [`Task`].
pub struct Finished {
    /// The task.
    pub task: Task,
    /// An error ends the job.
    pub result: Result<Processed>,
    /// The spans to record.
    pub spans: Vec<Span>,
    /// The time for which it had an instance.
    pub elapsed: Duration,
}

impl Pool {
    /// Its instances and their connections run on `threads`, which must have I/O and time.
    pub fn new(
        switch: Arc<Switch>,
        concurrency: usize,
        threads: Handle,
        tracing: Arc<Tracing>,
        metrics: Arc<StepMetrics>,
    ) -> Arc<Self> {
        Arc::new(Self {
            switch,
            seat: OnceCell::new(),
            concurrency,
            threads,
            tracing,
            metrics,
            state: Mutex::default(),
        })
    }

    /// The most elements that it runs at once, on all versions together.
    pub fn concurrency(&self) -> usize {
        self.concurrency
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets up the first instance, so that a plugin that cannot start fails before any input is read.
    pub async fn start(&self) -> Result<()> {
        let switch = self.switch.clone();
        let seat = async || self.threads.spawn(async move { switch.seat().await }).await?;
        self.seat.get_or_try_init(seat).await.map(drop)
    }

    /// Queues an element, once the pool has started. It is skipped if `reply` is closed before its turn.
    pub fn submit(self: &Arc<Self>, task: Task, reply: &mpsc::UnboundedSender<Finished>) {
        let mut state = self.state();
        state.waiting.push_back((task, reply.clone()));
        self.dispatch(&mut state);
    }

    fn dispatch(self: &Arc<Self>, state: &mut State) {
        let (Ok(lineup), Some(seat)) = (self.switch.lineup(), self.seat.get()) else { return };
        let room = lineup.serving.step.room().min(self.concurrency);
        while state.running < room
            && let Some((task, reply)) = state.waiting.pop_front()
        {
            if !reply.is_closed() {
                state.running += 1;
                let recorder = state.recorders.pop().unwrap_or_else(|| Recorder::new(&self.tracing));
                self.threads.spawn(self.clone().run(lineup.clone(), seat.number, recorder, task, reply));
            }
        }
    }

    async fn run(
        self: Arc<Self>,
        lineup: Arc<Lineup>,
        seat: usize,
        mut recorder: Recorder,
        task: Task,
        reply: mpsc::UnboundedSender<Finished>,
    ) {
        let started = self.metrics.in_flight.begin();
        let unwanted = async {
            reply.closed().await;
            tokio::time::sleep(GRACE).await;
        };
        let result = {
            let means = Means { lineup: &lineup, seat, backend: task.backend.as_ref(), recorder: &mut recorder };
            let work = pin!(AssertUnwindSafe(process(&task, means)).catch_unwind());
            tokio::select! {
                biased;
                // Only the time on a thread is the step's.
                result = timed(&self.metrics.time.processing, work) => result.ok(),
                () = unwanted => None,
            }
        };
        let result = result.unwrap_or_else(|| Err(anyhow!("a thread of the host panicked, which is a bug in dofn")));
        self.metrics.in_flight.end(started);
        let _ = reply.send(Finished { task, result, spans: recorder.take(), elapsed: started.elapsed() });

        let mut state = self.state();
        state.running -= 1;
        state.recorders.push(recorder);
        self.dispatch(&mut state);
    }
}

async fn process(task: &Task, mut means: Means<'_>) -> Result<Processed> {
    let (mut cursor, mut all) = (Cursor::new(task.entry, task.row..task.row + 1), Processed::default());
    while let Some(processed) = cursor.advance(&task.input, &mut means).await? {
        all.append(processed);
    }
    Ok(all)
}
