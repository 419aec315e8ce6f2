//! Where a job keeps its state, and the checkpoint that it starts from. `run/coordinator.rs` takes new ones.

mod manifest;
mod restore;

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use dofn_model::time::{END_OF_TIME, START_OF_TIME};
use dofn_state::{Sealed, Store};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use self::manifest::Manifest;
use crate::keyed::{Partition, Slot, TableName, Times};
use crate::registry::Role;
use crate::{History, Plan, Replay, Resumption, Source};

/// Where a job keeps its state.
#[derive(Clone, Debug)]
pub struct StateOptions {
    /// The folder for checkpoints. Without one, state lasts as long as the job.
    pub folder: Option<PathBuf>,
    /// The time from one checkpoint to the next.
    pub interval: Duration,
    /// The bytes of state to keep in memory. The rest goes to disk.
    pub memory: usize,
}

impl Default for StateOptions {
    fn default() -> Self {
        Self { folder: None, interval: Duration::from_secs(10), memory: 1 << 30 }
    }
}

/// What a job found in its folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restored {
    /// No checkpoint, or one from before anything was read.
    Nothing,
    /// A checkpoint from after this many records.
    After(u64),
    /// The job has finished, and will read nothing.
    Finished,
}

pub(crate) struct Storage {
    pub store: Arc<Store>,
    pub checkpoints: Option<Checkpoints>,
    /// What the job starts from, with an entry for each of its steps.
    start: Manifest,
}

pub(crate) struct Checkpoints {
    pub interval: Duration,
    folder: PathBuf,
    /// Whether some input will be read again from the checkpoint.
    rewinds: bool,
    latest: Mutex<Manifest>,
}

/// An acknowledgement would have to wait for as long as a step keeps anything of its element, which may be for ever.
fn refuse_to_lose_state(plan: &Plan) -> Result<()> {
    let acknowledged =
        plan.sources().filter(|(_, source)| source.replay() == Replay::Acknowledged && !plan.is_bounded());
    for (source, _) in acknowledged {
        if let Some(keeper) = plan.keeper_of(source.position) {
            bail!(
                "step `{}` keeps windows or state from `{}`, and a crash would lose them after their elements were \
                 acknowledged; run the job with --state DIR",
                keeper.name,
                source.info.name
            );
        }
    }
    Ok(())
}

impl Storage {
    /// `deployed` has the history that earlier runs left for each step.
    pub(crate) fn open(
        options: &StateOptions,
        plan: &Plan,
        deployed: &[Option<History>],
        workers: usize,
    ) -> Result<Self> {
        let Some(folder) = &options.folder else {
            refuse_to_lose_state(plan)?;
            let start = restore::fit(Manifest::default(), &BTreeSet::new(), plan, deployed)?;
            return Ok(Self { store: Store::temporary(options.memory), checkpoints: None, start });
        };
        let store = Store::open(folder, options.memory)?;
        let tables: Vec<TableName> = store.tables()?.iter().map(|name| name.parse()).collect::<Result<_>>()?;
        let saved = store.manifest().map_or(Ok(Manifest::default()), |bytes| Manifest::parse(&bytes));
        let start = saved
            .and_then(|saved| {
                restore::fit(saved, &tables.iter().map(|table| table.step.clone()).collect(), plan, deployed)
            })
            .map_err(|error| {
                let folder = folder.display();
                let advice = format!("Nothing was changed. To start afresh, remove {folder} or name another folder.");
                anyhow::anyhow!("cannot resume from the checkpoint in {folder}: {error:#}\n{advice}")
            })?;

        let is_replayed = |source: &dyn Source| {
            source.replay() != Replay::FromStart
                || (0..source.partitions()).all(|partition| source.is_bounded(partition))
        };
        let mut rewinds = plan.sources().all(|(_, source)| is_replayed(source));
        for step in &plan.steps {
            let saved = &start.steps[&*step.info.name];
            step.info.earlier.get_or_init(|| saved.totals);
            saved.first_failure.iter().for_each(|failure| drop(step.info.first_failure.set(failure.clone())));
            if let Role::Source(source) = &step.role {
                let is_unread = |partition| saved.watermarks.get(partition) != Some(&END_OF_TIME);
                rewinds |= (0..source.source.partitions()).any(|it| source.source.is_bounded(it) && is_unread(it));
            }
            let own = tables.iter().filter(|table| table.step == *step.info.name && !start.finished);
            own.into_iter().try_for_each(|table| table.repartition(&store, step.role.inlets(workers).max(1)))?;
        }
        let folder = folder.canonicalize().with_context(|| folder.display().to_string())?;
        let checkpoints = Checkpoints { interval: options.interval, folder, rewinds, latest: start.clone().into() };
        Ok(Self { store, checkpoints: Some(checkpoints), start })
    }

    pub(crate) fn restored(&self) -> Restored {
        match self.start.records() {
            _ if self.start.finished => Restored::Finished,
            0 => Restored::Nothing,
            records => Restored::After(records),
        }
    }

    /// For each partition of a source, the records that it had sent and its watermark. Its splits' watermarks follow.
    pub(crate) fn positions(&self, step: &str, source: &dyn Source) -> (Vec<u64>, Vec<i64>) {
        let saved = &self.start.steps[step];
        let position = |partition: usize| {
            // A pipe that had ended is a new one now.
            let goes_on =
                |&watermark: &i64| watermark < END_OF_TIME || source.is_bounded(partition.min(source.partitions() - 1));
            let watermark = saved.watermarks.get(partition).copied().filter(goes_on).unwrap_or(START_OF_TIME);
            (saved.records.get(partition).copied().unwrap_or_default(), watermark)
        };
        let inputs = if source.replay() == Replay::FromStart { 0 } else { saved.watermarks.len() };
        (0..source.partitions().max(inputs)).map(position).unzip()
    }

    pub(crate) fn partition<'a>(&'a self, step: &'a str, index: usize, count: usize) -> Partition<'a> {
        let saved = &self.start.steps[step];
        // A step that had fired everything starts anew. If its input is still over, it hears so again.
        let times = saved.times.filter(|times| times.watermark < END_OF_TIME).unwrap_or(Times::START);
        Partition { store: &self.store, step, index, count, slots: self.slots(step), times }
    }

    /// Those of a step's tables when the job starts.
    pub(crate) fn slots(&self, step: &str) -> &[Slot] {
        self.start.steps[step].shape.as_ref().map_or(&[], |shape| &shape.slots)
    }

    pub(crate) fn resumption(&self, step: &str) -> Option<Resumption<'_>> {
        let Checkpoints { folder, rewinds, .. } = self.checkpoints.as_ref()?;
        let job = xxh3_64_with_seed(step.as_bytes(), xxh3_64(folder.as_os_str().as_bytes()));
        Some(Resumption { job, folder, place: self.start.steps[step].mark.as_ref(), rewinds: *rewinds })
    }

    /// A manifest that lacks only what the sources, partitions and sinks save.
    pub(crate) fn begin_manifest(&self, plan: &Plan) -> Manifest {
        let mut manifest = self.start.clone();
        for step in plan.steps() {
            let saved = manifest.step(&step.name);
            (saved.totals, saved.first_failure, saved.times) = (step.totals(), step.first_failure.get().cloned(), None);
            if let (Some(shape), Some(plugin)) = (&mut saved.shape, &step.plugin) {
                let history = plugin.history();
                (shape.slots, shape.added) = (history.with_added(&shape.slots), history.with_added(&shape.added));
            }
        }
        manifest
    }

    pub(crate) fn commit(&self, sealed: Sealed<'_>, manifest: Manifest) -> Result<()> {
        sealed.commit(&serde_json::to_vec(&manifest)?)?;
        if let Some(checkpoints) = &self.checkpoints {
            *checkpoints.latest.lock().unwrap_or_else(PoisonError::into_inner) = manifest;
        }
        Ok(())
    }

    /// Records that a bounded job's outputs are prepared, so that another run would only commit them.
    pub(crate) fn finish(&self, plan: &Plan) -> Result<()> {
        let Some(checkpoints) = &self.checkpoints else { return Ok(()) };
        let mut manifest = checkpoints.latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
        manifest.finished = true;
        plan.steps.iter().for_each(|step| manifest.save_source(step, Vec::new()));
        self.commit(self.store.seal(), manifest)
    }

    /// Commits the outputs of a job that had finished.
    pub(crate) fn conclude(&self, plan: &Plan) -> Result<()> {
        plan.steps.iter().try_for_each(|step| match (&step.role, &self.start.steps[&*step.info.name].mark) {
            (Role::Sink(sink), Some(place)) => sink.conclude(place),
            _ => Ok(()),
        })
    }
}
