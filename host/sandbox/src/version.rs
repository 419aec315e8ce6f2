//! The instances of one version in one step. They are torn down when nothing refers to the version any more.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use dofn_telemetry::StepSpan;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::runner::Runner;
use crate::{Entry, Plugin, PluginStep};

/// One version of a step's plugin, with its instances.
pub struct Version {
    pub(crate) step: Arc<PluginStep>,
    seats: Mutex<Vec<Runners>>,
    pub(crate) disposal: Disposal,
    /// Whether it served when the step ended. If not, a teardown that fails is only logged.
    pub(crate) is_last: AtomicBool,
}

/// Those of one worker, or of a pool.
#[derive(Default)]
struct Runners {
    idle: Vec<Runner>,
    lent: usize,
}

/// Where instances are torn down. Whoever has the other end of the channel can wait for all of them.
#[derive(Clone)]
pub(crate) struct Disposal {
    pub threads: Handle,
    pub failures: mpsc::UnboundedSender<anyhow::Error>,
}

/// A runner that goes back to its seat when this is dropped.
pub(crate) struct Lent<'a> {
    runner: Option<Runner>,
    version: &'a Version,
    seat: usize,
}

impl Version {
    pub(crate) fn new(step: PluginStep, disposal: Disposal) -> Arc<Self> {
        Arc::new(Self { step: step.into(), seats: Mutex::default(), disposal, is_last: false.into() })
    }

    /// Its plugin.
    pub fn plugin(&self) -> &Arc<Plugin> {
        &self.step.plugin
    }

    /// The span that a sampled or failed element gets.
    pub fn span(&self, entry: Entry) -> &StepSpan {
        self.step.span(entry)
    }

    fn seats(&self) -> MutexGuard<'_, Vec<Runners>> {
        self.seats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many runners each seat has.
    pub(crate) fn counts(&self) -> Vec<usize> {
        self.seats().iter().map(|seat| seat.idle.len() + seat.lent).collect()
    }

    /// An idle runner of the seat, or else a new one.
    pub(crate) fn runner(&self, seat: usize) -> Lent<'_> {
        self.lend(seat, Vec::pop)
    }

    fn lend(&self, seat: usize, take: impl FnOnce(&mut Vec<Runner>) -> Option<Runner>) -> Lent<'_> {
        let mut seats = self.seats();
        if seats.len() <= seat {
            seats.resize_with(seat + 1, Runners::default);
        }
        seats[seat].lent += 1;
        let runner = take(&mut seats[seat].idle).unwrap_or_else(|| Runner::new(self.step.clone()));
        Lent { runner: Some(runner), version: self, seat }
    }

    /// Sets up one more instance for a seat.
    pub(crate) async fn add_instance(self: Arc<Self>, seat: usize) -> Result<()> {
        self.lend(seat, |_| None).set_up().await
    }
}

impl Drop for Version {
    fn drop(&mut self) {
        let seats = std::mem::take(&mut *self.seats());
        for mut runner in seats.into_iter().flat_map(|seat| seat.idle) {
            let (Disposal { threads, failures }, is_last) = (self.disposal.clone(), *self.is_last.get_mut());
            threads.spawn(async move {
                match runner.stop().await {
                    Err(error) if is_last => drop(failures.send(error)),
                    result => runner.excuse(result),
                }
                // The channel has to stay open until now.
                drop(failures);
            });
        }
    }
}

impl Deref for Lent<'_> {
    type Target = Runner;

    fn deref(&self) -> &Runner {
        self.runner.as_ref().expect("it is taken only on drop")
    }
}

impl DerefMut for Lent<'_> {
    fn deref_mut(&mut self) -> &mut Runner {
        self.runner.as_mut().expect("it is taken only on drop")
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        let seat = &mut self.version.seats()[self.seat];
        seat.lent -= 1;
        if let Some(runner) = self.runner.take() {
            // One with no instance is the last to be lent again.
            seat.idle.insert(if runner.is_set_up() { seat.idle.len() } else { 0 }, runner);
        }
    }
}
