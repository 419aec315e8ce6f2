//! Side inputs. Each window's is read whole from the runner, and kept for as long as the runner says that it is current.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use dofn_model::{BytesColumn, Window};
use dofn_sandbox::{Kind, Need, Page};

use super::needs::page;
use super::plan::StepPlan;
use crate::coders::{Coder, Parts, Reader};
use crate::proto::{CacheToken, SideInputId, StateAddress, StateKey};
use crate::spec::id_of;
use crate::windows::Windows;
use crate::worker::Session;

/// Past this, a slot drops its other windows before it reads one more.
const MAX_HELD_BYTES: usize = 256 << 20;
const MAX_VIEW_BYTES: usize = 2 << 30;
/// What a window or an element costs beyond its bytes.
const OVERHEAD: usize = 64;

pub(super) struct Side {
    pub coder: Coder,
    pub windows: Windows,
}

#[derive(Default)]
pub(super) struct View {
    values: BytesColumn,
    keys: BytesColumn,
    /// In a map, the last row of each key.
    rows: HashMap<Vec<u8>, usize>,
}

impl View {
    fn decode(bytes: &[u8], side: &Side, kind: Kind) -> Result<Self> {
        let (mut reader, mut view) = (Reader(bytes), Self::default());
        while !reader.is_empty() {
            let (mut parts, before) = (Parts::default(), reader.0.len());
            parts.read(&side.coder, &mut reader, true)?;
            ensure!(reader.0.len() < before && view.bytes() < MAX_VIEW_BYTES, "it is too large to hold");
            if kind == Kind::SideMap {
                let key = parts.key.context("an element has no key, which a map needs")?;
                view.keys.push(Some(&key));
                view.rows.insert(key.into(), view.values.len());
            }
            view.values.push(parts.value.as_deref());
        }
        let is_ambiguous = kind == Kind::SideSingleton && side.windows.is_bounded && view.values.len() > 1;
        ensure!(!is_ambiguous, "it is a singleton, and has more than one element in a window; combine them first");
        Ok(view)
    }

    fn bytes(&self) -> usize {
        self.values.bytes() + 2 * self.keys.bytes() + (self.values.len() + 1) * OVERHEAD
    }

    /// The singleton, or with `key` an entry of the map.
    pub(super) fn get(&self, key: Option<&[u8]>) -> Option<&[u8]> {
        self.values.get(key.map_or(self.values.len().checked_sub(1), |key| self.rows.get(key).copied())?)
    }

    pub(super) fn read(&self, kind: Kind, cursor: u64) -> Result<Page> {
        page(cursor, self.values.len(), |row, items| {
            let (key, value) = (self.keys.get(row), self.values.get(row));
            if kind != Kind::SideMap {
                items.push(value);
            } else if value.is_some() && key.and_then(|key| self.rows.get(key)) == Some(&row) {
                [key, value].into_iter().for_each(|part| items.push(part));
            }
            Ok(())
        })
    }
}

/// One side input's views.
#[derive(Default)]
struct Slot {
    token: Option<Bytes>,
    /// By the window's end.
    views: HashMap<i64, View>,
    bytes: usize,
}

#[derive(Default)]
pub(super) struct Views(HashMap<usize, Slot>);

impl Views {
    /// Drops all that a new bundle's tokens do not vouch for.
    pub(super) fn keep_valid(&mut self, plan: &StepPlan, tokens: &[CacheToken]) {
        for &slot in plan.sides.keys() {
            let side_input_id = id_of(&plan.plugin.description.needs[slot]);
            let id = Some(SideInputId { transform_id: plan.id.clone(), side_input_id });
            let token = tokens.iter().find(|token| token.side_input == id).map(|token| token.token.clone());
            let slot = self.0.entry(slot).or_default();
            if token.is_none() || token != slot.token {
                *slot = Slot { token, ..Slot::default() };
            }
        }
    }

    /// The one that serves an element in the window `main`.
    pub(super) fn of(
        &mut self,
        plan: &StepPlan,
        slot: usize,
        main: Window,
        session: &Option<Session>,
    ) -> Result<&View> {
        let (side, need @ Need { kind, name }) = (&plan.sides[&slot], &plan.plugin.description.needs[slot]);
        let (window, slot) = (side.windows.serving(main), self.0.entry(slot).or_default());
        if !slot.views.contains_key(&window.end) {
            let mut encoded = Vec::new();
            side.windows.coder.write(window, &mut encoded);
            let (transform_id, key) = (plan.id.clone(), Bytes::new());
            let address = StateAddress { transform_id, id: id_of(need), window: encoded.into(), key };
            let key = StateKey { iterable_side_input: Some(address), bag_user_state: None };
            let read =
                || View::decode(&session.as_ref().context("the bundle has ended")?.read(&[key])?[0], side, *kind);
            let view = read().with_context(|| format!("in the side input `{name}`"))?;
            if slot.bytes > MAX_HELD_BYTES {
                (slot.views, slot.bytes) = Default::default();
            }
            slot.bytes += view.bytes();
            slot.views.insert(window.end, view);
        }
        Ok(&slot.views[&window.end])
    }
}
