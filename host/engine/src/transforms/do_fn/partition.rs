//! A `DoFn` as a keyed step. An element is first checked for lateness, then held for its side inputs, then processed.

use std::collections::HashSet;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use async_trait::async_trait;
use dofn_model::time::{END_OF_TIME, NO_TIMESTAMP};
use dofn_model::{Bundle, Windowing};
use dofn_sandbox::{Cursor, Entry};
use dofn_state::Table;

use super::DoFn;
use super::backend::{Host, lock};
use super::executor::Executor;
use super::held::Held;
use super::journal::Store;
use super::pooled::wave;
use super::state::State;
use super::timers::Due;
use crate::callbacks::runaway_reason;
use crate::deploy::PluginUse;
use crate::keyed::{Keyed, Lateness, Partition, Position, Receiver, Shape, Times, hash_key, owner_of, slot_of};
use crate::plan::Collection;
use crate::run::{Halt, Outlet, Payload};
use crate::transforms::{Operator, Start, Transform, View};

/// How often held elements look at their side inputs, in microseconds.
const VIEW_POLL: i64 = 5_000;

pub(super) struct Partitioned {
    pub do_fn: DoFn,
    pub windowing: Windowing,
    pub is_stateful: bool,
    /// The side inputs that it holds elements for.
    pub awaited: Vec<Arc<View>>,
    pub has_moving_watermark: bool,
    pub lateness: Option<Lateness>,
    /// The latest event time of all its input.
    pub latest: Arc<AtomicI64>,
}

#[async_trait(?Send)]
impl Transform for Partitioned {
    fn plugin(&self) -> Option<&Arc<PluginUse>> {
        self.do_fn.plugin()
    }

    fn output(&self, input: Collection) -> Collection {
        self.do_fn.output(input)
    }

    fn concurrency(&self) -> Option<usize> {
        self.do_fn.concurrency
    }

    async fn start(&self, _: &Start<'_>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Dealer { by_key: self.is_stateful, turn: 0, latest: self.latest.clone() }))
    }
}

/// The sending half.
struct Dealer {
    by_key: bool,
    turn: usize,
    latest: Arc<AtomicI64>,
}

#[async_trait(?Send)]
impl Operator for Dealer {
    async fn process(&mut self, input: &Bundle, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let partitions = out.partitions();
        let (mut rows, mut failures) = (vec![Vec::with_capacity(input.len() / partitions); partitions], Vec::new());
        let mut hashes = Vec::with_capacity(if self.by_key { input.len() } else { 0 });
        for row in 0..input.len() {
            match input.keys.get(row) {
                _ if !self.by_key => rows[(self.turn + row * partitions / input.len()) % partitions].push(row),
                Some(key) => rows[owner_of(*hashes.push_mut(hash_key(key)), partitions)].push(row),
                None => failures
                    .push((row, "the element has no key, which state needs; set its source's `key_field`".into())),
            }
        }
        self.turn += 1;
        out.step().probe.see_keys(&hashes, |hash| *hash);
        self.latest.fetch_max(input.timestamps.iter().copied().max().unwrap_or(NO_TIMESTAMP), Ordering::Relaxed);
        out.reject(&out.plugin_span(Entry::Process)?, input, failures).await?;
        for (partition, rows) in rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let part = if rows.len() == input.len() { input.clone() } else { input.select(rows) };
            out.send(partition, Payload::Elements(part, Vec::new())).await?;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Keyed for Partitioned {
    fn lateness(&self) -> Option<Lateness> {
        self.lateness
    }

    fn shape(&self) -> Shape {
        let needs = self.do_fn.plugin.description.needs.iter().filter(|need| need.kind.is_keyed());
        let slots = needs.map(slot_of).collect();
        let shape = Shape { slots, ..Shape::default() }.with("windowing", self.windowing);
        let shape =
            shape.with("use of state", self.is_stateful).with("holding for side inputs", !self.awaited.is_empty());
        if self.is_stateful { self.do_fn.plugin.shape(shape) } else { shape }
    }

    fn sets_pace(&self) -> bool {
        true
    }

    async fn receiver(&self, start: &Start<'_>, partition: &Partition<'_>) -> Result<Box<dyn Receiver>> {
        let (DoFn { plugin, bindings, .. }, windowing) = (&self.do_fn, self.windowing);
        self.latest.fetch_max(partition.times.latest, Ordering::Relaxed);
        let (needs, clock) = (&plugin.description.needs, start.plan.clock());
        let state = State::open(partition, needs, windowing, self.has_moving_watermark, clock)?;
        let host = Arc::new(Mutex::new(Host::new(start.step.info.name.clone(), bindings.clone(), Some(state))));
        let held =
            (!self.awaited.is_empty()).then(|| Held::open(partition, self.awaited.clone(), !windowing.is_global()));
        Ok(Box::new(Processor {
            executor: Executor::start(&self.do_fn, start, Some(host.clone().into())).await?,
            is_stateful: self.is_stateful,
            host,
            windowing,
            held: held.transpose()?,
            times: partition.times,
            latest: self.latest.clone(),
            wake: None,
        }))
    }
}

/// The receiving half.
struct Processor {
    executor: Executor,
    is_stateful: bool,
    host: Arc<Mutex<Host>>,
    windowing: Windowing,
    held: Option<Held>,
    times: Times,
    latest: Arc<AtomicI64>,
    wake: Option<i64>,
}

impl Processor {
    fn with_state<T>(&self, action: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        lock(&self.host).state().and_then(|(state, _)| action(state))
    }

    /// Before each element, it fires the timers of its key that are due by the element's own watermark.
    async fn process(&mut self, input: Bundle, reach: i64, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let input = Arc::new(input);
        if self.overlaps_elements() {
            return self.process_in_waves(&input, reach, out).await;
        }
        let mut cursor = Cursor::new(Entry::Process, 0..input.len());
        while cursor.row() < input.len() {
            let row = cursor.row();
            let stop = self.with_state(|state| {
                state.timers.reach = reach;
                state.timers.stop = state.next_stop(&input, row)?;
                Ok(state.timers.stop)
            })?;
            if stop == row {
                while self.fire(Store::EventQueue, input.watermark(row).min(reach), out).await? {}
                continue;
            }
            (lock(&self.host).rows, cursor.end) = (input.clone(), stop);
            while self.executor.advance(&input, &mut cursor, out).await? {
                cursor.end = self.with_state(|state| Ok(state.timers.stop))?;
            }
        }
        Ok(())
    }

    /// A wave has the first row of each key. A row with a timer due waits until it is the first of all, since timers
    /// fire for all keys together, and must not fire ahead of an earlier row.
    async fn process_in_waves(&mut self, input: &Arc<Bundle>, reach: i64, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let mut pending: Vec<usize> = (0..input.len()).collect();
        while let Some(&first) = pending.first() {
            let (mut rows, mut later, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
            self.with_state(|state| {
                (state.timers.reach, state.timers.stop) = (reach, 0);
                for &row in &pending {
                    let is_first = !self.is_stateful || keys.insert(input.keys.get(row));
                    if is_first && !state.has_timer_due(input, row)? { &mut rows } else { &mut later }.push(row);
                }
                Ok(())
            })?;
            if rows.first() != Some(&first) {
                while self.fire(Store::EventQueue, input.watermark(first).min(reach), out).await? {}
            } else if let Executor::Pooled(pool, backend) = &self.executor {
                (lock(&self.host).rows, pending) = (input.clone(), later);
                wave(pool, (input, Entry::Process), rows, backend.clone(), out).await?;
            }
        }
        Ok(())
    }

    /// Fires some of a queue's timers up to a time, and says whether there were any.
    async fn fire(&mut self, queue: Store, through: i64, out: &mut Outlet<'_>) -> Result<bool, Halt> {
        let due = self.with_state(|state| state.take_due(queue, through, self.times()))?;
        let Some(Due { timers, runaways }) = due else { return Ok(false) };
        out.step().metrics.timers.add(timers.len() + runaways.len());
        let failures = (0..runaways.len()).map(|row| (row, runaway_reason(&runaways, row))).collect();
        out.reject(&out.plugin_span(Entry::Timers)?, &runaways, failures).await?;
        let timers = Arc::new(timers);
        lock(&self.host).rows = timers.clone();
        self.executor.run(&timers, Entry::Timers, out).await?;
        lock(&self.host).state()?.0.timers.end_callbacks();
        Ok(true)
    }
}

#[async_trait(?Send)]
impl Receiver for Processor {
    async fn receive(&mut self, payload: Payload, reach: i64, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let Payload::Elements(mut input, _) = payload else { return Ok(()) };
        let is_late = |row: &usize| {
            self.windowing.expiry(input.window(*row).end) <= input.watermark(*row).max(self.times.watermark)
        };
        if !self.windowing.is_global() && (0..input.len()).any(|row| is_late(&row)) {
            out.emit(out.step().tags.len(), &input.select((0..input.len()).filter(is_late))).await?;
            input = input.select((0..input.len()).filter(|row| !is_late(row)));
        }
        // A window that is held has no timers yet, so those that the other elements fire are not ahead of it.
        if let Some(held) = &mut self.held {
            input = held.admit(input, reach)?;
        }
        self.process(input, reach, out).await
    }

    async fn advance(&mut self, watermark: i64, now: i64, out: &mut Outlet<'_>) -> Result<bool, Halt> {
        if let Some((released, reach)) = self.held.as_mut().map(Held::release).transpose()?.flatten() {
            return self.process(released, reach, out).await.map(|()| true);
        }
        let hold = self.held.as_ref().map_or(END_OF_TIME, Held::watermark);
        let watermark = watermark.min(hold).max(self.times.watermark);
        let processing_time = if watermark == END_OF_TIME { END_OF_TIME } else { now };
        if self.fire(Store::EventQueue, watermark, out).await?
            || self.fire(Store::ClockQueue, processing_time, out).await?
        {
            return Ok(true);
        }
        let next_timer = self.with_state(|state| {
            state.expire(watermark)?;
            Position::first_time(state.journal.table(Store::ClockQueue))
        })?;
        self.wake = next_timer.into_iter().chain((hold < END_OF_TIME).then_some(now + VIEW_POLL)).min();
        self.times.watermark = watermark;
        Ok(false)
    }

    fn overlaps_elements(&self) -> bool {
        matches!(self.executor, Executor::Pooled(..))
    }

    fn times(&self) -> Times {
        Times { latest: self.latest.load(Ordering::Relaxed), ..self.times }
    }

    fn wake(&self) -> Option<i64> {
        self.wake
    }

    fn has_unfired(&self) -> bool {
        let has_timers = |state: &mut State| {
            Ok([Store::EventQueue, Store::ClockQueue].map(|it| state.journal.table(it).is_empty()) != [true; 2])
        };
        self.held.as_ref().is_some_and(|held| !held.table.is_empty()) || self.with_state(has_timers).unwrap_or(false)
    }

    fn each_table(&mut self, action: &mut dyn FnMut(&mut Table) -> Result<()>) -> Result<()> {
        self.held.iter_mut().try_for_each(|held| action(&mut held.table))?;
        self.with_state(|state| state.journal.tables.iter_mut().try_for_each(action))
    }
}
