//! Steps that keep state. Each has two halves: an operator in the stage before it, which sends each element to the
//! partition that owns its key, and a [`Receiver`] for each partition, which is the root of a stage.

pub(crate) mod bag;
mod partition;

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use dofn_model::time::START_OF_TIME;
use dofn_model::{Picker, Windowing};
use dofn_sandbox::Need;
use dofn_state::Table;
use serde::{Deserialize, Serialize};

pub(crate) use self::partition::{KEY_GROUPS, Partition, Position, TableName, hash_key, owner_of, spread};
use crate::plan::Collection;
use crate::run::{Halt, Outlet, Payload};
use crate::transforms::{Start, Transform, View};

/// The tag of the output for elements whose windows have expired.
pub(crate) const LATE: &str = "late";
/// A position has 8 bits for a slot.
pub(crate) const MAX_SLOTS: usize = 256;

/// A keyed step as planned. [`Transform::start`] makes its sending half.
#[async_trait(?Send)]
pub(crate) trait Keyed: Transform {
    fn partitions(&self, workers: usize) -> usize {
        workers.min(KEY_GROUPS)
    }

    /// None if it has no `late` output.
    fn lateness(&self) -> Option<Lateness>;

    /// What its stored state means.
    fn shape(&self) -> Shape;

    /// Whether it finds an element's windows from its event time, if it comes with none.
    fn assigns_windows(&self) -> bool {
        false
    }

    /// Whether it may be so slow that its sources should send it little at a time.
    fn sets_pace(&self) -> bool {
        false
    }

    /// The fields that it picks from its input.
    fn picker(&self) -> Option<&Picker> {
        None
    }

    /// The names of the groups that its results have.
    fn group_names(&self) -> &[String] {
        &[]
    }

    /// The side input that it holds.
    fn view(&self) -> Option<&std::sync::Arc<View>> {
        None
    }

    async fn receiver(&self, start: &Start<'_>, partition: &Partition<'_>) -> Result<Box<dyn Receiver>>;
}

/// One partition of a keyed step.
#[async_trait(?Send)]
pub(crate) trait Receiver {
    /// Takes what the sending half sent. Each element's own watermark, up to `reach`, has been reached before it.
    async fn receive(&mut self, payload: Payload, reach: i64, out: &mut Outlet<'_>) -> Result<(), Halt>;

    /// Fires some of what is due at this watermark and processing time, and says whether there may be more.
    async fn advance(&mut self, watermark: i64, now: i64, out: &mut Outlet<'_>) -> Result<bool, Halt>;

    /// Whether it runs a payload's elements at once, so that those that have arrived should be made one.
    fn overlaps_elements(&self) -> bool {
        false
    }

    /// Called when all its inputs have fallen silent.
    fn fall_idle(&mut self) {}

    fn times(&self) -> Times;

    /// The processing time at which something is due, as of the last `advance`.
    fn wake(&self) -> Option<i64> {
        None
    }

    /// Whether it holds anything that would have been emitted, had the input gone on to its end.
    fn has_unfired(&self) -> bool;

    fn each_table(&mut self, action: &mut dyn FnMut(&mut Table) -> Result<()>) -> Result<()>;
}

/// What a step's `late` output is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lateness {
    MustBeRead,
    /// Nothing can be late, or the step says that it drops it.
    MayBeRead,
}

impl Lateness {
    pub(crate) fn of(input: &Collection, windowing: &Windowing, drop_late: bool) -> Self {
        if input.has_moving_watermark && !windowing.is_global() && !drop_late {
            Self::MustBeRead
        } else {
            Self::MayBeRead
        }
    }
}

/// The kind and the name of a state or a timer.
pub(crate) type Slot = (String, String);

pub(crate) fn slot_of(need: &Need) -> Slot {
    (need.kind.name().into(), need.name.clone())
}

/// What must stay the same for a step's stored state to be read rightly.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Shape {
    /// Each is named as a message would name it.
    pub settings: BTreeMap<String, String>,
    /// In the order of their numbers in the tables.
    pub slots: Vec<Slot>,
    /// Those of them that deploys added, which a version that is rolled back to lacks.
    #[serde(default)]
    pub added: Vec<Slot>,
}

impl Shape {
    pub(crate) fn with(mut self, setting: &str, value: impl Serialize) -> Self {
        self.settings.insert(setting.into(), Self::show(value));
        self
    }

    /// A setting as it is stored.
    pub(crate) fn show(value: impl Serialize) -> String {
        serde_json::to_string(&value).unwrap_or_default()
    }
}

/// How far a keyed step has come.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Times {
    /// All that was due by this watermark has fired.
    pub watermark: i64,
    /// The latest event time of its input.
    pub latest: i64,
}

impl Times {
    pub(crate) const START: Self = Self { watermark: START_OF_TIME, latest: START_OF_TIME };

    /// Of two partitions together.
    pub(crate) fn merge(self, other: Self) -> Self {
        Self { watermark: self.watermark.min(other.watermark), latest: self.latest.max(other.latest) }
    }
}
