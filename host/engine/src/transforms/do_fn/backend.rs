//! Serves a plugin's calls: each goes to its state, to a side input's view, or to its element's group.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dofn_model::{Bundle, BytesColumn, TraceContext};
use dofn_sandbox::{Access, Backend, Page};
use dofn_telemetry::StepMetrics;

use super::state::State;
use crate::ids;
use crate::transforms::{Groups, View};

/// Reading the clock costs about as much as a look-up, so only one in this many is timed. It is prime, so that the
/// look-ups that an element makes in turn are timed alike.
const TIMED_LOOKUPS: u32 = 7;

/// What meets one of a plugin's needs.
#[derive(Clone)]
pub(super) enum Binding {
    /// The step itself.
    Own,
    View(ViewReader),
    Group(String),
}

#[derive(Clone)]
pub(super) struct ViewReader {
    view: Arc<View>,
    metrics: Arc<StepMetrics>,
    lookups: u32,
    /// Since they were last added to the metrics.
    bytes: usize,
    scanned: usize,
    time: Duration,
}

impl Binding {
    pub(super) fn view(view: Arc<View>, metrics: Arc<StepMetrics>) -> Self {
        Self::View(ViewReader { view, metrics, lookups: 0, bytes: 0, scanned: 0, time: Duration::ZERO })
    }
}

pub(super) struct Host {
    step: Arc<str>,
    bindings: Vec<Binding>,
    /// The runner's input. Without state, only its windows and ids.
    pub rows: Arc<Bundle>,
    pub groups: Option<Arc<Groups>>,
    pub state: Option<State>,
    scratch: Vec<u8>,
}

pub(super) fn lock(host: &Mutex<Host>) -> MutexGuard<'_, Host> {
    host.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Host {
    pub(super) fn new(step: Arc<str>, bindings: Vec<Binding>, state: Option<State>) -> Self {
        Self { step, bindings, rows: Arc::default(), groups: None, state, scratch: Vec::new() }
    }

    #[inline]
    pub(super) fn state(&mut self) -> Result<(&mut State, &Bundle)> {
        Ok((self.state.as_mut().context("the step has no state")?, &self.rows))
    }
}

/// None for a state or a timer, whose slot is its number in the tables.
#[inline]
fn binding(bindings: &mut [Binding], access: Access) -> Option<&mut Binding> {
    bindings.get_mut(access.slot).filter(|_| !access.kind.is_keyed())
}

impl Backend for Host {
    fn switch_to(&mut self, transaction: usize) {
        self.state.iter_mut().for_each(|state| state.journal.switch_to(transaction));
    }

    fn get(&mut self, access: Access, key: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        let Some(Binding::View(reader)) = binding(&mut self.bindings, access) else {
            return self.state().and_then(|(state, rows)| state.get(rows, access, key));
        };
        let started = (reader.lookups == 0).then(Instant::now);
        let value = reader.view.get(self.rows.window(access.row).end, key, &mut self.scratch)?;
        reader.lookups = (reader.lookups + 1) % TIMED_LOOKUPS;
        reader.time += started.map_or(Duration::ZERO, |started| started.elapsed() * TIMED_LOOKUPS);
        reader.bytes += value.as_ref().map_or(0, |value| value.len() + key.map_or(0, <[u8]>::len));
        reader.scanned += value.as_ref().filter(|_| key.is_none()).map_or(0, Vec::len);
        Ok(value)
    }

    fn put(&mut self, access: Access, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<()> {
        self.state().and_then(|(state, rows)| state.put(rows, access, key, value))
    }

    fn load(&mut self, slot: usize, wanted: &[usize]) -> Result<(Vec<u32>, BytesColumn)> {
        self.state().and_then(|(state, rows)| state.load(rows, slot as u8, wanted))
    }

    fn store(&mut self, slot: usize, changed: &[usize], values: &BytesColumn) -> Result<()> {
        self.state().and_then(|(state, rows)| state.store(rows, slot as u8, changed, values))
    }

    fn append(&mut self, access: Access, value: &[u8]) -> Result<()> {
        self.state().and_then(|(state, rows)| state.append(rows, access, value))
    }

    fn read(&mut self, access: Access, cursor: u64) -> Result<Page> {
        match binding(&mut self.bindings, access) {
            None | Some(Binding::Own) => self.state().and_then(|(state, rows)| state.read(rows, access, cursor)),
            Some(Binding::Group(name)) => {
                self.groups.as_ref().context("the element is no group")?.read(access.row, name, cursor)
            }
            Some(Binding::View(reader)) => {
                let started = Instant::now();
                let page = reader.view.read(self.rows.window(access.row).end, cursor)?;
                reader.time += started.elapsed();
                reader.bytes += page.items.bytes();
                reader.scanned += page.items.bytes();
                Ok(page)
            }
        }
    }

    fn clear(&mut self, access: Access) -> Result<()> {
        self.state().and_then(|(state, rows)| state.clear(rows, access))
    }

    fn set_timer(&mut self, access: Access, time: i64, span: Option<&TraceContext>) -> Result<usize> {
        self.state().and_then(|(state, rows)| state.set_timer(rows, access, time, span))
    }

    fn element_id(&self, row: usize) -> u128 {
        ids::in_step(self.rows.ids.get(row).copied().unwrap_or_default(), &self.step, self.rows.window(row))
    }

    fn pending_bytes(&self) -> usize {
        self.state.as_ref().map_or(0, |state| state.journal.pending_bytes())
    }

    fn changed_rows(&self) -> Vec<usize> {
        self.state.as_ref().map(|state| state.journal.changed_rows()).unwrap_or_default()
    }

    fn undo(&mut self, row: Option<usize>) -> Result<()> {
        self.state.as_mut().map_or(Ok(()), |state| state.journal.undo(row))
    }

    fn commit(&mut self) -> Result<()> {
        for binding in &mut self.bindings {
            if let Binding::View(ViewReader { metrics, bytes, scanned, time, .. }) = binding {
                metrics.bytes_read.add(std::mem::take(bytes));
                metrics.bytes_scanned.add(std::mem::take(scanned));
                metrics.time_reading.add(std::mem::take(time));
            }
        }
        self.state.as_mut().map_or(Ok(()), |state| state.journal.commit())
    }
}
