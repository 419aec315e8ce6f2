//! Serves a plugin's calls for state, timers, side inputs and ids from the runner's state service.
//!
//! State is read when it is first used, and its changes go to the runner when the bundle ends or they have grown large.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use dofn_engine::callbacks::{Cause, Timer};
use dofn_model::time::{Clock, NO_TIMESTAMP};
use dofn_model::{Bundle, BytesColumn, TraceContext, Window};
use dofn_sandbox::{Access, Backend, Kind, Page};
use dofn_telemetry::Ids;
use xxhash_rust::xxh3::xxh3_128;

use super::cells::{self, Address, Cell, Cells};
use super::plan::StepPlan;
use super::views::Views;
use crate::coders::Writer;
use crate::proto::{CacheToken, StateAddress, StateKey};
use crate::spec::{ElementIds, id_of};
use crate::worker::Session;

/// About the most state that a step holds.
const MAX_HELD_BYTES: usize = 64 << 20;
const PAGE_BYTES: usize = 64 << 10;
/// The largest value that is loaded with a whole bundle's, and about the most of them all.
const MAX_LOADED: (usize, usize) = (4 << 10, 256 << 10);
const NOT_LOADED: u32 = u32::MAX;

pub(super) struct Needs {
    pub plan: Arc<StepPlan>,
    pub cells: Cells,
    /// The latest event time of the elements that it has seen.
    pub latest: i64,
    views: Views,
    session: Option<Session>,
    /// The runner's input and, if those are timers, their causes.
    rows: Arc<Bundle>,
    causes: Vec<Cause>,
    /// What makes the rows' ids random.
    salt: [u64; 2],
}

/// The page from `cursor` on of `count` things, each of which `add` turns into any number of items.
pub(super) fn page(
    cursor: u64,
    count: usize,
    mut add: impl FnMut(usize, &mut BytesColumn) -> Result<()>,
) -> Result<Page> {
    let mut items = BytesColumn::default();
    for at in cursor.try_into().unwrap_or(count)..count {
        if items.bytes() + items.len() >= PAGE_BYTES {
            return Ok(Page { items, next: Some(at as u64) });
        }
        add(at, &mut items)?;
    }
    Ok(Page { items, next: None })
}

impl Needs {
    pub(super) fn new(plan: Arc<StepPlan>) -> Self {
        let (cells, views, rows, causes) = Default::default();
        Self { plan, cells, latest: NO_TIMESTAMP, views, session: None, rows, causes, salt: [0; 2] }
    }

    pub(super) fn begin(&mut self, session: Option<Session>, tokens: &[CacheToken]) {
        self.session = session;
        self.views.keep_valid(&self.plan, tokens);
    }

    pub(super) fn end(&mut self) {
        (self.session, self.rows) = Default::default();
    }

    pub(super) fn set_rows(&mut self, rows: Arc<Bundle>, causes: Vec<Cause>, ids: &mut Ids) {
        if causes.is_empty() {
            self.latest = rows.timestamps.iter().copied().fold(self.latest, i64::max);
        }
        (self.rows, self.causes, self.salt) = (rows, causes, [ids.span(), ids.span()]);
    }

    pub(super) fn is_full(&self) -> bool {
        self.cells.bytes > MAX_HELD_BYTES
    }

    fn session(&self) -> Result<&Session> {
        self.session.as_ref().context("the bundle has no state service")
    }

    fn key_of(&self, Address { slot, window: (start, end), key }: &Address) -> StateKey {
        let (mut window, mut encoded) = (Vec::new(), Vec::new());
        self.plan.windows.coder.write(Window { start: *start, end: *end }, &mut window);
        encoded.bytes(key);
        let (transform_id, id) = (self.plan.id.clone(), id_of(&self.plan.plugin.description.needs[*slot]));
        let address = StateAddress { transform_id, id, window: window.into(), key: Bytes::from(encoded) };
        StateKey { bag_user_state: Some(address), iterable_side_input: None }
    }

    fn position(&mut self, row: usize, slot: usize) -> usize {
        let (Window { start, end }, key) = (self.rows.window(row), self.rows.keys.get(row).unwrap_or_default());
        self.cells.position(Address { slot, window: (start, end), key: key.into() })
    }

    /// Makes these cells whole. No cell may be given twice.
    pub(super) fn fetch(&mut self, cells: &[usize]) -> Result<()> {
        let missing: Vec<usize> = cells.iter().copied().filter(|&cell| !self.cells.all[cell].1.is_whole).collect();
        let keys: Vec<StateKey> = missing.iter().map(|&cell| self.key_of(&self.cells.all[cell].0)).collect();
        let stored = self.session()?.read(&keys)?;
        missing.into_iter().zip(stored).try_for_each(|(cell, stored)| self.cells.fill(cell, &stored))
    }

    fn whole(&mut self, access: Access) -> Result<(usize, &mut Cell)> {
        let cell = self.position(access.row, access.slot);
        self.fetch(&[cell]).map(|()| (cell, &mut self.cells.all[cell].1))
    }

    /// Writes the changes to state, and gives those to timers by family. No transaction may be open.
    pub(super) fn save(&mut self) -> Result<BTreeMap<String, Vec<u8>>> {
        let (mut pending, mut timers) = (Vec::new(), BTreeMap::new());
        for (address, mut cell) in std::mem::take(&mut self.cells).all.into_iter().filter(|(_, it)| it.is_changed()) {
            if self.plan.plugin.description.needs[address.slot].kind == Kind::Map {
                cell.compact_map()?;
            }
            let (key, (clears, added), session) = (self.key_of(&address), cell.changes(), self.session()?);
            pending.extend(clears.then(|| session.clear(&key)));
            pending.extend((!added.is_empty()).then(|| session.append(&key, added)));
            self.plan.write_timers(address, &cell, &mut timers)?;
        }
        pending.into_iter().try_for_each(|pending| pending.wait().map(drop))?;
        Ok(timers)
    }
}

impl Backend for Needs {
    fn switch_to(&mut self, transaction: usize) {
        self.cells.transaction = transaction;
    }

    fn get(&mut self, access: Access, key: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        let found = match key {
            _ if access.kind.is_side_input() => {
                self.views.of(&self.plan, access.slot, self.rows.window(access.row), &self.session)?.get(key)
            }
            Some(key) => self.whole(access)?.1.lookup(key)?,
            None => self.whole(access)?.1.items.last().map(Vec::as_slice),
        };
        Ok(found.map(<[u8]>::to_vec))
    }

    fn put(&mut self, access: Access, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<()> {
        // A map is read first, or one that is only written would never be compacted.
        let cell = if key.is_some() { self.whole(access)?.0 } else { self.position(access.row, access.slot) };
        match key {
            Some(key) => self.cells.append(access.row, cell, cells::entry(key, value)),
            None => self.cells.replace(access.row, cell, value.map(<[u8]>::to_vec)),
        }
        Ok(())
    }

    fn load(&mut self, slot: usize, rows: &[usize]) -> Result<(Vec<u32>, BytesColumn)> {
        let (mut cells, mut seen) = (Vec::new(), HashMap::new());
        let mut position_of = |&row: &usize| {
            *seen.entry(self.position(row, slot)).or_insert_with_key(|&cell| {
                cells.push(cell);
                cells.len() as u32 - 1
            })
        };
        let mut positions: Vec<u32> = rows.iter().map(&mut position_of).collect();
        self.fetch(&cells)?;
        let (mut values, mut is_loaded) = (BytesColumn::default(), Vec::new());
        for value in cells.iter().map(|&cell| self.cells.all[cell].1.items.last().map(Vec::as_slice)) {
            let fits = values.bytes() < MAX_LOADED.1 && value.is_none_or(|value| value.len() <= MAX_LOADED.0);
            values.push(value.filter(|_| fits));
            is_loaded.push(fits);
        }
        positions.iter_mut().filter(|at| !is_loaded[**at as usize]).for_each(|at| *at = NOT_LOADED);
        Ok((positions, values))
    }

    fn store(&mut self, slot: usize, rows: &[usize], values: &BytesColumn) -> Result<()> {
        let mut changes = rows.iter().zip(values.iter());
        changes.try_for_each(|(&row, value)| self.put(Access { row, slot, kind: Kind::Value }, None, value))
    }

    fn append(&mut self, access: Access, value: &[u8]) -> Result<()> {
        let cell = self.position(access.row, access.slot);
        self.cells.append(access.row, cell, value.into());
        Ok(())
    }

    fn read(&mut self, access: Access, cursor: u64) -> Result<Page> {
        if access.kind.is_side_input() {
            let view = self.views.of(&self.plan, access.slot, self.rows.window(access.row), &self.session)?;
            return view.read(access.kind, cursor);
        }
        let (_, cell) = self.whole(access)?;
        page(cursor, cell.items.len(), |at, items| {
            match access.kind {
                Kind::Map => cell.live_entry(at)?.into_iter().flatten().for_each(|part| items.push(Some(part))),
                _ => items.push(Some(&cell.items[at])),
            }
            Ok(())
        })
    }

    fn clear(&mut self, access: Access) -> Result<()> {
        self.put(access, None, None)
    }

    fn set_timer(&mut self, access: Access, time: i64, span: Option<&TraceContext>) -> Result<usize> {
        let (cause, last) = (self.causes.get(access.row), self.plan.windows.last_instant(self.rows.window(access.row)));
        if let Some(timer) = Timer::new((&self.rows, access), (time, span), cause.copied(), last, &Clock::default()) {
            self.put(access, None, Some(&postcard::to_stdvec(&timer)?))?;
        }
        Ok(self.rows.len())
    }

    fn element_id(&self, row: usize) -> u128 {
        let element = self.rows.get(row);
        let (window, headers) = ((element.window.start, element.window.end), Vec::from_iter(element.headers));
        let parts = match self.plan.spec.element_ids {
            Some(ElementIds::Content) => {
                let place = (&self.plan.spec.name, element.timestamp, window, element.pane.index);
                postcard::to_stdvec(&(place, element.key, element.value, headers))
            }
            Some(ElementIds::Random) | None => postcard::to_stdvec(&(self.salt, row)),
        };
        xxh3_128(&parts.unwrap_or_default())
    }

    fn pending_bytes(&self) -> usize {
        self.cells.pending_bytes()
    }

    fn changed_rows(&self) -> Vec<usize> {
        self.cells.changed_rows()
    }

    fn undo(&mut self, row: Option<usize>) -> Result<()> {
        self.cells.undo(row);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.cells.commit();
        Ok(())
    }
}
