//! Fits a checkpoint to a plan that may have been edited since, or says why it does not fit. Nothing is written.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::manifest::{Manifest, SavedStep};
use crate::keyed::{MAX_SLOTS, Shape};
use crate::plan::PlannedStep;
use crate::registry::Role;
use crate::{History, Plan, Replay};

/// The manifest that the plan starts from. `stateful` names the steps that have entries in tables.
pub(super) fn fit(
    mut saved: Manifest,
    stateful: &BTreeSet<String>,
    plan: &Plan,
    deployed: &[Option<History>],
) -> Result<Manifest> {
    // A job that failed before it read anything can be put right in any way.
    let is_blank = saved.records() == 0 && stateful.is_empty() && !saved.finished;
    let mut fitted = Manifest::default();
    fitted.finished = saved.finished;
    for (step, history) in plan.steps.iter().zip(deployed) {
        let name = &*step.info.name;
        let fresh = SavedStep { kind: step.info.kind.clone(), shape: shape_of(step), ..SavedStep::default() };
        let stored = saved.steps.get_mut(name).and_then(|old| old.shape.as_mut());
        if let (Some(history), Some(stored), Some(planned)) = (history, stored, &fresh.shape) {
            history.excuse(stored, planned);
        }
        let step = match saved.steps.remove(name) {
            None if saved.finished && matches!(step.role, Role::Source(_) | Role::Sink(_)) => {
                bail!("the job has already finished, so the new step `{name}` would do nothing")
            }
            None => fresh,
            Some(_) if is_blank && !keeps_place(step) => fresh,
            Some(old) => match fit_step(old, fresh.clone(), step, stateful.contains(name), saved.finished) {
                Err(_) if is_blank => fresh,
                fitted => fitted.with_context(|| format!("step `{name}`"))?,
            },
        };
        fitted.steps.insert(name.into(), step);
    }
    let is_orphan = |(name, step): &(&String, &SavedStep)| step.mark.is_some() || stateful.contains(*name);
    if let Some((name, step)) = saved.steps.iter().find(is_orphan).filter(|_| !is_blank) {
        bail!("it has the state of a step `{name}` ({}), which the pipeline no longer has under that name", step.kind);
    }
    Ok(fitted)
}

/// Whether its mark matters before anything has been read.
fn keeps_place(step: &PlannedStep) -> bool {
    match &step.role {
        Role::Source(planned) => planned.source.replay() != Replay::FromStart,
        role => matches!(role, Role::Sink(_)),
    }
}

fn shape_of(step: &PlannedStep) -> Option<Shape> {
    match &step.role {
        Role::Source(source) => Some(Shape { settings: source.shape.clone(), ..Shape::default() }),
        role => role.keyed().map(|keyed| keyed.shape()),
    }
}

fn fit_step(old: SavedStep, new: SavedStep, step: &PlannedStep, has_state: bool, finished: bool) -> Result<SavedStep> {
    if old.mark.is_none() && !has_state && (old.shape.is_none() || new.shape.is_none()) {
        return Ok(if old.kind == new.kind { SavedStep { shape: new.shape, times: None, ..old } } else { new });
    }
    ensure!(old.kind == new.kind, "its type has changed from {} to {}", old.kind, new.kind);
    match (&step.role, &old.mark) {
        (Role::Source(source), Some(mark)) => source.source.resume(mark)?,
        (Role::Sink(sink), Some(mark)) => sink.check(mark, finished)?,
        _ => {}
    }
    let shape = match (old.shape.clone(), new.shape) {
        (Some(old), Some(new)) => Some(fit_shape(old, new)?),
        (Some(_), None) => bail!("it no longer keeps state, so what is stored for it would be lost"),
        (None, new) => new,
    };
    Ok(SavedStep { shape, ..old })
}

/// Stored slots keep their numbers, and new ones follow.
fn fit_shape(old: Shape, new: Shape) -> Result<Shape> {
    for (setting, was) in &old.settings {
        let now = new.settings.get(setting).map_or("", String::as_str);
        let show = |value: &str| if value.is_empty() { "none".into() } else { value.to_string() };
        ensure!(was == now, "its {setting} has changed from {} to {}", show(was), show(now));
    }
    if let Some((kind, name)) = old.slots.iter().find(|slot| !new.slots.contains(slot) && !old.added.contains(slot)) {
        bail!("its plugin no longer has the {kind} `{name}`, so what is stored in it would be lost");
    }
    let added: Vec<_> = new.slots.into_iter().filter(|slot| !old.slots.contains(slot)).collect();
    let slots = [old.slots, added].concat();
    ensure!(slots.len() <= MAX_SLOTS, "it has more than {MAX_SLOTS} states and timers");
    Ok(Shape { settings: new.settings, slots, added: old.added })
}
