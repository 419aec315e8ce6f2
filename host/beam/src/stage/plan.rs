//! A step as the runner has described it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use dofn_engine::DoFnConfig;
use dofn_sandbox::{Plugin, StepSettings};
use dofn_telemetry::Logs;

use super::views::Side;
use crate::coders::Coder;
use crate::proto::{PCollection, PTransform, ProcessBundleDescriptor, component};
use crate::spec::{Family, MAIN_INPUT, MAIN_OUTPUT, Spec, id_of};
use crate::windows::Windows;
use crate::worker::Worker;

/// What all of a step's instances on one worker share.
pub(super) struct StepPlan {
    pub id: String,
    pub spec: Spec,
    pub plugin: Arc<Plugin>,
    pub windows: Windows,
    /// By slot.
    pub sides: BTreeMap<usize, Side>,
    pub settings: StepSettings,
    pub params: String,
    pub concurrency: Option<usize>,
    pub logs: Logs,
}

impl StepPlan {
    pub(super) fn new(
        id: &str,
        spec: Spec,
        transform: &PTransform,
        all: &ProcessBundleDescriptor,
        worker: &Worker,
    ) -> Result<Self> {
        let config = DoFnConfig::read(&spec.config.clone().into())?;
        let plugin = worker.host.load(&spec, &config)?;
        let (settings, concurrency) = worker.host.grant(&spec, &config, &plugin)?;
        let input = |tag: &str| {
            let id = transform.inputs.get(tag).with_context(|| format!("it has no input `{tag}`"))?;
            let collection: PCollection = component(&all.pcollections, id)?;
            anyhow::Ok((Windows::of(&collection, &all.windowing_strategies, &all.coders)?, collection.coder_id))
        };
        let mut sides = BTreeMap::new();
        for (slot, need) in plugin.description.needs.iter().enumerate().filter(|(_, need)| need.kind.is_side_input()) {
            let (windows, coder) = input(&id_of(need))?;
            sides.insert(slot, Side { windows, coder: Coder::find(&all.coders, &coder)? });
        }
        Ok(Self {
            id: id.into(),
            spec: Spec { wasm: Default::default(), ..spec },
            windows: input(MAIN_INPUT)?.0,
            params: serde_json::to_string(&config.params.unwrap_or_default())?,
            logs: worker.logging.of(id),
            plugin,
            sides,
            settings,
            concurrency,
        })
    }

    pub(super) fn title(&self) -> String {
        format!("step `{}` ({})", self.spec.name, self.plugin.identity)
    }

    /// Those of its outputs in order, with the error output last.
    pub(super) fn tags(&self) -> impl Iterator<Item = &str> {
        let tagged = self.plugin.description.outputs.iter().chain(&self.spec.error_output);
        [MAIN_OUTPUT].into_iter().chain(tagged.map(String::as_str))
    }

    /// Its families of timers, each with its id and the slot that it stands for.
    pub(super) fn families(&self) -> impl Iterator<Item = (String, Family, usize)> {
        let needs = self.plugin.description.needs.iter().enumerate();
        needs.flat_map(|(slot, need)| Family::all_of(need).iter().map(move |&family| (family.id(need), family, slot)))
    }
}
