//! `GroupByKey`, `CoGroupByKey`, `GroupIntoBatches` and `Combine`.
//!
//! The `sender` turns elements into [`Parts`], combining those of one key and window where it can. The `receiver` adds
//! each part to a `record` for its key and window, which `aligned` or `sessions` keeps. `panes` decides when a record
//! fires, and `results` makes elements of what has fired.

mod aligned;
mod carry;
mod chunks;
mod combiner;
mod config;
mod key;
mod number;
mod panes;
mod parts;
mod receiver;
mod record;
mod results;
mod sender;
mod sessions;
mod total;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dofn_model::{Picker, Windowing};
use dofn_telemetry::StepSpan;

pub(crate) use self::chunks::Groups;
pub(super) use self::config::{Batches, Combine, Common, co_group_by_key, combine, group_by_key, group_into_batches};
use self::key::GroupBy;
pub(crate) use self::parts::Parts;
use self::total::Function;
use super::{Operator, Start, Transform};
use crate::deploy::PluginUse;
use crate::keyed::{Keyed, Lateness, Partition, Receiver, Shape};
use crate::plan::Collection;

pub(crate) struct Grouping(Arc<Spec>);

struct Spec {
    kind: String,
    name: String,
    /// With the trigger that makes batches, if it does.
    windowing: Windowing,
    group_by: GroupBy,
    /// The fields that `group_by` and the functions read.
    picker: Picker,
    /// The names of the lists of values in a result. There are none in a `Combine`.
    lists: Vec<String>,
    list_of_port: Vec<u8>,
    aggregates: Vec<Aggregate>,
    combiner: Option<Combiner>,
    result_fields: Vec<String>,
    makes_batches: bool,
    has_moving_watermark: bool,
    /// Whether one source can move the watermark past another, whose elements are then late by more than their own.
    has_idle_inputs: bool,
    lateness: Lateness,
    shape: Shape,
    /// Whether nothing fires before the end of a bounded input.
    fires_at_end: bool,
    pool: carry::Pool,
}

struct Aggregate {
    label: Vec<u8>,
    function: Function,
    field: Option<usize>,
}

struct Combiner {
    /// How many built-in functions come before it in a result.
    position: usize,
    label: Vec<u8>,
    field: Option<usize>,
    plugin: Arc<PluginUse>,
}

impl Spec {
    /// Whether elements can be combined before it is known which pane they are for.
    fn combines_early(&self) -> bool {
        self.lists.is_empty() && self.windowing.trigger.early.is_none()
    }

    /// Whether parts can stay ahead of the shuffle from one bundle to the next.
    fn carries(&self) -> bool {
        self.fires_at_end && self.combines_early() && self.combiner.is_none()
    }

    /// The built-in functions other than counts, each with its position among all.
    #[inline]
    fn aggregates_of_fields(&self) -> impl Iterator<Item = (usize, &Aggregate)> {
        self.aggregates.iter().enumerate().filter(|(_, aggregate)| aggregate.field.is_some())
    }

    fn span(&self) -> StepSpan {
        StepSpan::new(&self.kind, &self.name, &[])
    }
}

#[async_trait(?Send)]
impl Transform for Grouping {
    fn plugin(&self) -> Option<&Arc<PluginUse>> {
        self.0.combiner.as_ref().map(|combiner| &combiner.plugin)
    }

    fn output(&self, input: Collection) -> Collection {
        let Spec { name, windowing, .. } = &*self.0;
        let untimed =
            windowing.is_global().then(|| format!("the results of `{name}`, in the global window, have none"));
        let windowing = if self.0.makes_batches { input.windowing } else { Some(windowing.continuation()) };
        Collection { windowing, untimed, is_grouped: true, ..input }
    }

    async fn start(&self, start: &Start<'_>) -> Result<Box<dyn Operator>> {
        Ok(Box::new(sender::Sender::start(self.0.clone(), start).await?))
    }
}

#[async_trait(?Send)]
impl Keyed for Grouping {
    fn lateness(&self) -> Option<Lateness> {
        Some(self.0.lateness)
    }

    fn shape(&self) -> Shape {
        self.0.shape.clone()
    }

    fn assigns_windows(&self) -> bool {
        true
    }

    fn picker(&self) -> Option<&Picker> {
        Some(&self.0.picker)
    }

    fn group_names(&self) -> &[String] {
        &self.0.lists
    }

    async fn receiver(&self, start: &Start<'_>, partition: &Partition<'_>) -> Result<Box<dyn Receiver>> {
        receiver::start(self.0.clone(), start, partition).await
    }
}

/// Whether any step needs the lists in the results themselves, and whether any iterates them.
fn uses_of_lists(start: &Start<'_>) -> (bool, bool) {
    let iterates =
        start.plan.readers_of(start.step).map(|reader| reader.role.transform().is_some_and(|it| it.iterates_groups()));
    (iterates.clone().any(|iterates| !iterates), iterates.clone().any(|iterates| iterates))
}
