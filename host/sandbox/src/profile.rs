//! Samples of the guests' stacks, taken when the ticks that check time limits interrupt them.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use wasmtime::{StoreContextMut, WasmBacktrace};

use crate::fault::{frame_name, truncate};
use crate::guest::Guest;

/// Past this many bytes of distinct stacks, new ones are counted without their frames.
const MAX_BYTES: usize = 64 << 20;

/// How often each stack was seen.
#[derive(Default)]
pub struct Profile(Mutex<Samples>);

#[derive(Default)]
struct Samples {
    counts: BTreeMap<Vec<String>, u64>,
    bytes: usize,
}

impl Profile {
    pub(crate) const MAX_DEPTH: usize = 256;
    pub(crate) const MAX_NAME: usize = 200;

    fn samples(&self) -> MutexGuard<'_, Samples> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Each stack, from its step's name inwards, with its count. The names are the guest's own text.
    pub fn stacks(&self) -> BTreeMap<Vec<String>, u64> {
        self.samples().counts.clone()
    }

    pub(crate) fn sample(&self, store: &StoreContextMut<'_, Guest>) {
        let Guest { step: Some(step), frames, .. } = store.data() else { return };
        let mut stack = vec![step.settings.name.to_string()];
        if frames.names.is_empty() {
            let backtrace = WasmBacktrace::capture(store);
            stack.extend(backtrace.frames().iter().rev().map(|frame| truncate(frame_name(frame), Self::MAX_NAME)));
        } else {
            stack.extend_from_slice(&frames.names);
        }
        let mut samples = self.samples();
        if !samples.counts.contains_key(&stack) {
            samples.bytes += stack.iter().map(|name| name.len() + size_of::<String>()).sum::<usize>();
            stack.truncate(if samples.bytes > MAX_BYTES { 1 } else { usize::MAX });
        }
        *samples.counts.entry(stack).or_default() += 1;
    }
}
