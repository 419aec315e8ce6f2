//! One instance of a plugin, from setup to teardown. After a fault it must be dropped.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use dofn_model::Bundle;
use wasmtime::{Store, component};

use crate::attempt::Attempt;
use crate::bindings::lifecycle;
use crate::call::{self, Clock, returned};
use crate::fault::{Fault, HostFailure, shorten};
use crate::guest::Guest;
use crate::outputs::Emitted;
use crate::plugin::{Exports, ProcessExport, mismatch};
use crate::{Entry, Limits, PluginStep, SharedBackend};

pub(crate) struct Instance {
    store: Store<Guest>,
    lifecycle: lifecycle::Guest,
    process: Process,
    /// Its memory after setup.
    first_bytes: usize,
}

enum Process {
    Bundle(call::packed::Exports),
    Element(call::plain::Exports),
}

impl Process {
    fn load(
        exports: &ProcessExport,
        store: &mut Store<Guest>,
        instance: &component::Instance,
    ) -> wasmtime::Result<Self> {
        Ok(match exports {
            ProcessExport::Bundle(bundle, timers, combiner) => Self::Bundle(call::packed::Exports {
                bundle: bundle.load(&mut *store, instance)?,
                timers: timers.as_ref().map(|export| export.load(&mut *store, instance)).transpose()?,
                combiner: combiner.as_ref().map(|export| export.load(&mut *store, instance)).transpose()?,
            }),
            ProcessExport::Element(element, timers) => Self::Element(call::plain::Exports {
                element: element.load(&mut *store, instance)?,
                timers: timers.as_ref().map(|export| export.load(&mut *store, instance)).transpose()?,
            }),
        })
    }
}

/// The checked outputs of a bundle, and their size.
pub(crate) type Attempted = Result<(Vec<Emitted>, usize), Fault>;

/// How a bundle went.
pub(crate) struct Outcome {
    pub attempt: Attempt,
    pub result: Attempted,
    /// The time in it that went to the worker's other stages.
    pub yielded: Duration,
}

fn start_clock(store: &mut Store<Guest>, limit: Duration) -> Clock {
    store.set_epoch_deadline(if store.data().profile.is_some() { 1 } else { Clock::FIRST_CHECK });
    store.data_mut().clock.restart(limit);
    store.data().clock.clone()
}

/// A fault outside any bundle, which ends the job.
fn fatal(error: &wasmtime::Error) -> anyhow::Error {
    anyhow!("{}", Fault::new(error, None).reason)
}

pub(crate) async fn describe(exports: &Exports, limits: &Limits) -> Result<lifecycle::Description> {
    let Instance { mut store, lifecycle, .. } = Instance::new(exports, *limits, None).await?;
    let clock = start_clock(&mut store, limits.lifecycle_timeout());
    clock
        .watch(pin!(lifecycle.call_describe(&mut store)))
        .await
        .map_err(|error| fatal(&error).context("describe failed"))
}

impl Instance {
    async fn new(exports: &Exports, limits: Limits, step: Option<Arc<PluginStep>>) -> Result<Self> {
        let guest = Guest::new(limits, step, exports)?;
        let mut store = Store::new(exports.component.engine(), guest);
        store.limiter_async(|guest| &mut guest.memory);
        store.epoch_deadline_callback(|store| {
            store.data().profile.iter().for_each(|profile| profile.sample(&store));
            store.data().clock.on_tick()
        });
        // Lists in one call can share their bytes, so a guest could make the host copy far more than it holds.
        store.set_hostcall_fuel(limits.memory);
        let clock = start_clock(&mut store, limits.lifecycle_timeout());
        let instance = clock.watch(pin!(exports.component.instantiate_async(&mut store))).await;
        let instance = instance.map_err(|error| {
            // A runtime that dies as it starts says why only there.
            let [_, stderr] = store.data().stdio.take();
            let said = shorten(String::from_utf8_lossy(&stderr.bytes).into());
            anyhow!("it cannot start: {}", format!("{}\n{said}", fatal(&error)).trim_end())
        })?;
        let lifecycle = exports.lifecycle.load(&mut store, &instance).map_err(mismatch)?;
        let process = Process::load(&exports.process, &mut store, &instance).map_err(mismatch)?;
        Ok(Self { store, lifecycle, process, first_bytes: 0 })
    }

    pub(crate) async fn set_up(step: &Arc<PluginStep>) -> Result<Self> {
        let mut instance = Self::new(&step.plugin.exports, *step.limits(), Some(step.clone())).await?;
        let clock = start_clock(&mut instance.store, step.limits().lifecycle_timeout());
        let result = clock.watch(pin!(instance.lifecycle.call_setup(&mut instance.store, &step.params))).await;
        instance.store.data_mut().take_attempt().publish(step, |_| None);
        returned("setup", result.map_err(|error| fatal(&error).context("setup failed"))?)
            .map_err(|error| fatal(&error))?;
        instance.first_bytes = instance.memory();
        Ok(instance)
    }

    pub(crate) fn memory(&self) -> usize {
        self.store.data().outbound.account.bytes()
    }

    /// Whether it has used up three quarters of its room, as one that leaks does before an element fails for that.
    pub(crate) fn is_bloated(&self) -> bool {
        let room = self.store.data().limits.memory.saturating_sub(self.first_bytes);
        self.memory().saturating_sub(self.first_bytes) > room / 4 * 3
    }

    pub(crate) async fn process(
        &mut self,
        step: &PluginStep,
        entry: Entry,
        input: &Bundle,
        attempt: Attempt,
        backend: Option<SharedBackend>,
    ) -> Result<Outcome> {
        let store = &mut self.store;
        store.data_mut().attempt = attempt;
        store.data_mut().backend = backend;
        let clock = start_clock(store, step.limits().timeout);
        let emitted = match &self.process {
            Process::Bundle(export) => clock.watch(pin!(call::packed::call(export, entry, store, input))).await,
            Process::Element(export) => clock.watch(pin!(call::plain::call(export, entry, store, input))).await,
        };
        store.data_mut().backend = None;
        let active = store.data().attempt.active.filter(|_| matches!(self.process, Process::Element(_)));
        if let Some(failure) = emitted.as_ref().err().and_then(|error| error.downcast_ref::<HostFailure>()) {
            bail!("{failure}");
        }
        let checked = emitted.and_then(|emitted| {
            let tags = step.plugin.description.outputs.len();
            let sizes = emitted.iter().map(|part| part.check(input, store.data().attempt.rows, tags, step.limits()));
            let bytes = sizes.sum::<wasmtime::Result<usize>>()?;
            Ok((emitted, bytes))
        });
        Ok(Outcome {
            result: checked.map_err(|error| Fault::new(&error, active)),
            attempt: store.data_mut().take_attempt(),
            yielded: store.data().clock.yielded(),
        })
    }

    pub(crate) async fn tear_down(mut self, step: &PluginStep) -> Result<()> {
        let clock = start_clock(&mut self.store, step.limits().lifecycle_timeout());
        let result = clock.watch(pin!(self.lifecycle.call_teardown(&mut self.store))).await;
        self.store.data_mut().take_attempt().publish(step, |_| None);
        result.map_err(|error| fatal(&error).context("teardown failed"))
    }
}
