//! A plugin's timers on a runner's.
//!
//! A runner's timer holds only a time, so each of ours is also a state, with the span that set it. That state decides: when
//! the runner fires a timer, we learn how far time has come for its key, and run the callbacks that are due by then in order.
//! So it does no harm if a runner fires families out of order, or a timer that this bundle has moved.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use dofn_engine::callbacks::{Cause, Timer};
use dofn_model::time::Clock;
use dofn_model::{Bundle, Element, Window};
use dofn_sandbox::Kind;

use super::cells::{Address, Cell};
use super::needs::Needs;
use super::plan::StepPlan;
use crate::coders::{self, Firing, MIN_MILLIS, Reader, millis};
use crate::spec::Family;

/// The most timers in one bundle of callbacks.
const MAX_FIRED: usize = 2_048;

/// How far time has come for one key and window, in milliseconds.
pub(super) struct Reached {
    key: Vec<u8>,
    window: Window,
    family: Family,
    time: i64,
}

/// Timers that are due, as the elements for their callbacks.
#[derive(Default)]
pub(super) struct Due {
    pub timers: Bundle,
    pub causes: Vec<Cause>,
    /// Those that have been set again too often, and fail.
    pub runaways: Bundle,
}

fn stored(cell: &Cell) -> Result<Option<Timer>> {
    cell.items.last().map(|item| postcard::from_bytes(item)).transpose().context("a stored timer is malformed")
}

impl StepPlan {
    /// A runner fires a timer in event time when its watermark is past it, and one in processing time at its time.
    fn firing(&self, family: Family, timer: &Timer, window: Window) -> Firing {
        let (at, hold) = match family {
            Family::Event => (millis(timer.time), Some(timer.time.min(window.end - 1))),
            Family::Clock => (millis(timer.time.saturating_add(999)), timer.timestamp),
            Family::Expiry => (millis(self.windows.last_instant(window)), timer.timestamp),
        };
        let last = millis(self.windows.last_instant(window));
        Firing { at, hold: hold.map_or(MIN_MILLIS, millis).min(last) }
    }

    /// If a cell is a timer, adds what sets or clears it to each of its families.
    pub(super) fn write_timers(
        &self,
        address: Address,
        cell: &Cell,
        out: &mut BTreeMap<String, Vec<u8>>,
    ) -> Result<()> {
        let (Address { slot, window: (start, end), key }, tag) = (address, Vec::new());
        let (need, window) = (&self.plugin.description.needs[slot], Window { start, end });
        let mut own = coders::Timer { key, tag, windows: vec![window], firing: None };
        for &family in Family::all_of(need) {
            own.firing = stored(cell)?.map(|timer| self.firing(family, &timer, window));
            own.write(self.windows.coder, out.entry(family.id(need)).or_default());
        }
        Ok(())
    }

    /// Each key and window once, the first to fire last.
    pub(super) fn read_fired(&self, id: &str, bytes: &[u8]) -> Result<Vec<Reached>> {
        let (_, family, _) = self.families().find(|(own, ..)| own == id).context("a timer is not the plugin's")?;
        let (mut reader, mut times) = (Reader(bytes), HashMap::new());
        while !reader.is_empty() {
            let timer = coders::Timer::read(&mut reader, self.windows.coder).context("cannot decode a timer")?;
            for (Firing { at, .. }, window) in
                timer.firing.iter().flat_map(|it| timer.windows.iter().map(move |own| (it, own)))
            {
                let time = times.entry((timer.key.clone(), window.start, window.end)).or_insert(*at);
                *time = *at.max(time);
            }
        }
        let reached = |((key, start, end), time)| Reached { key, window: Window { start, end }, family, time };
        let mut all: Vec<Reached> = times.into_iter().map(reached).collect();
        all.sort_by(|one, other| (other.time, &other.key).cmp(&(one.time, &one.key)));
        Ok(all)
    }
}

impl Needs {
    /// Clears and gives the first timer that is due for some of the keys. Those with none are removed.
    pub(super) fn take_due(&mut self, all: &mut Vec<Reached>) -> Result<Due> {
        let (plan, now, mut due) = (self.plan.clone(), Clock::default().now(), Due::default());
        let (needs, some) = (&plan.plugin.description.needs, all.split_off(all.len().saturating_sub(MAX_FIRED)));
        let slots: Vec<usize> = (0..needs.len()).filter(|&slot| needs[slot].kind.is_timer()).collect();
        let addresses = some.iter().rev().flat_map(|Reached { key, window, .. }| {
            slots.iter().map(|&slot| Address { slot, window: (window.start, window.end), key: key.clone() })
        });
        let cells: Vec<usize> = addresses.map(|address| self.cells.position(address)).collect();
        self.fetch(&cells)?;

        let rest = all.len();
        for (reached, cells) in some.into_iter().rev().zip(cells.chunks(slots.len())) {
            let mut candidates = Vec::new();
            for (&slot, &cell) in slots.iter().zip(cells) {
                let family = match (needs[slot].kind, reached.family) {
                    (Kind::EventTimer, Family::Clock) => continue,
                    (Kind::EventTimer, _) => Family::Event,
                    (_, Family::Clock) => Family::Clock,
                    _ => Family::Expiry,
                };
                let timer = stored(&self.cells.all[cell].1)?;
                let timer = timer.filter(|timer| plan.firing(family, timer, reached.window).at <= reached.time);
                candidates.extend(timer.map(|timer| (family, timer, slot, cell)));
            }
            let first = candidates.into_iter().min_by_key(|(family, timer, ..)| (*family as u8, timer.time));
            let Some((family, timer, slot, cell)) = first else { continue };
            self.cells.replace(0, cell, None);

            // A runner says neither where its input ends nor that it has. An endless one is not far ahead of the clock.
            let (cause, timestamp) = match family {
                Family::Event if plan.windows.is_bounded => (timer.in_event_time(self.latest), Some(timer.time)),
                Family::Event => (timer.in_event_time(self.latest.max(now)), Some(timer.time)),
                Family::Clock => {
                    (timer.in_processing_time(plan.windows.is_bounded && now < timer.time), timer.timestamp)
                }
                Family::Expiry => (timer.in_processing_time(true), timer.timestamp),
            };
            let (value, key) = (Some(needs[slot].name.as_bytes()), Some(&reached.key[..]));
            let (window, context) = (reached.window, timer.context.as_ref());
            let element = Element { value, key, timestamp, window, context, ..Element::default() };
            if cause.is_runaway() { &mut due.runaways } else { &mut due.timers }.push(element);
            due.causes.extend((!cause.is_runaway()).then_some(cause));
            all.push(reached);
        }
        all[rest..].reverse();
        self.cells.commit();
        Ok(due)
    }
}
