//! Whether a version can run in a step that was planned for another, and how its outputs and needs meet the step's.

use anyhow::{Context, Result, bail, ensure};
use dofn_sandbox::{Description, Kind, Need, Wiring};

use super::PluginUse;
use crate::StepInfo;
use crate::keyed::{LATE, MAX_SLOTS, Slot, slot_of};

const RESTART: &str = "that takes a restart";

/// What a step offers a version.
pub(super) struct Socket<'a> {
    pub step: &'a StepInfo,
    pub planned: &'a PluginUse,
    /// Whether its source leaves it to fail what is not JSON.
    pub checks_json: bool,
}

fn show(Need { kind, name }: &Need) -> String {
    if name.is_empty() { format!("`{}`", kind.name()) } else { format!("the {} `{name}`", kind.name()) }
}

/// Whether the step can hold state of this kind that it was not planned with.
fn is_state(kind: Kind) -> bool {
    kind.is_keyed() && !kind.is_timer()
}

/// Fails if state that the serving version keeps would be left behind.
pub(super) fn check_state(serving: &Description, new: &Description) -> Result<()> {
    match serving.needs.iter().find(|need| is_state(need.kind) && !new.needs.contains(need)) {
        Some(need) => bail!("it no longer has {}, so what is stored in it would be lost", show(need)),
        None => Ok(()),
    }
}

impl Socket<'_> {
    /// `slots` are those of the step's tables. States that the version adds are added there.
    pub(super) fn wire(&self, new: &Description, slots: &mut Vec<Slot>) -> Result<Wiring> {
        let planned = &self.planned.description;
        let (was, now) = (planned.state_version, new.state_version);
        ensure!(was == now, "it declares state version {now}, and the step's is {was}");
        // The graph was built around these. The others only give a plugin something.
        let shapes_graph =
            |kind: Kind| kind.is_timer() || kind.is_side_input() || [Kind::Combiner, Kind::EventTime].contains(&kind);
        let is_missed = |need: &&Need| match need.kind {
            Kind::Group => !new.needs(|kind| kind == Kind::Group),
            kind => shapes_graph(kind) && !new.needs.contains(need),
        };
        if let Some(need) = planned.needs.iter().find(is_missed) {
            bail!("it no longer has {} among its needs; {RESTART}", show(need));
        }
        Ok(Wiring {
            tags: self.tags(new)?,
            slots: new.needs.iter().map(|need| self.slot(need, slots)).collect::<Result<_>>()?,
            checks_json: self.checks_json && !new.reads_json(),
        })
    }

    fn tags(&self, new: &Description) -> Result<Vec<Option<usize>>> {
        let (own, late) = self.step.tags.split_at(self.planned.description.outputs.len());
        let errors = self.step.error_handling.as_ref().map(|handling| handling.output.as_str());
        let is_taken = |tag: &&String| Some(tag.as_str()) == errors || (*tag == LATE && !late.is_empty());
        if let Some(tag) = new.outputs.iter().find(is_taken) {
            bail!("it has an output `{tag}`, which is the name of one of the step's own");
        }
        let is_combiner = new.needs(|kind| kind == Kind::Combiner);
        ensure!(!is_combiner || new.outputs.is_empty(), "a combiner can have no tagged outputs");
        let position = |(tag, is_read): &(String, bool)| {
            let position = new.outputs.iter().position(|own| own == tag);
            ensure!(position.is_some() || !is_read, "it lacks the output `{tag}`, which another step reads");
            Ok(position)
        };
        own.iter().map(position).collect()
    }

    /// A state or a timer goes by its number in the tables, and any other need by its position in the plan's.
    fn slot(&self, need: &Need, slots: &mut Vec<Slot>) -> Result<usize> {
        let PluginUse { description: planned, settings, .. } = self.planned;
        let position = planned.needs.iter().position(|planned| planned == need);
        if let Some(key) = need.kind.grant_key() {
            let granted = settings.grants.check(key, &need.name);
            granted.map(|()| 0).map_err(|refusal| anyhow::anyhow!("it wants more grants: `{}`: {refusal}", need.name))
        } else if need.kind.is_keyed() && (position.is_some() || (is_state(need.kind) && planned.needs(Kind::is_keyed)))
        {
            let slot = slot_of(need);
            let number = slots.iter().position(|known| *known == slot).unwrap_or(slots.len());
            slots.extend((number == slots.len()).then_some(slot));
            ensure!(number < MAX_SLOTS, "the step would have more than {MAX_SLOTS} states and timers");
            Ok(number)
        } else {
            let harmless = (need.kind == Kind::EventTime).then_some(0);
            position.or(harmless).with_context(|| format!("it needs {}, which the step has not; {RESTART}", show(need)))
        }
    }
}
