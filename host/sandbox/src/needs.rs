//! What a plugin asks of the host, and the trait through which a driver gives it.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use dofn_model::{BytesColumn, TraceContext};
use dofn_telemetry::Printable;

use crate::bindings::lifecycle;

const MAX_NEEDS: usize = 200;
const MAX_NAME: usize = 200;

/// One of the `needs` in a plugin's description. Its position there is its slot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    /// The class of thing.
    pub kind: Kind,
    /// What the plugin calls it.
    pub name: String,
}

/// The kinds of need that `wit/lifecycle.wit` describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Kind {
    Value,
    Bag,
    Map,
    EventTimer,
    ProcessingTimer,
    SideSingleton,
    SideIterable,
    SideMap,
    Group,
    ElementId,
    EventTime,
    Combiner,
    Http,
    Grpc,
    Sql,
    Folder,
    Variable,
}

/// In the order of [`Kind`].
const KINDS: [(Kind, &str); 17] = [
    (Kind::Value, "value"),
    (Kind::Bag, "bag"),
    (Kind::Map, "map"),
    (Kind::EventTimer, "event-timer"),
    (Kind::ProcessingTimer, "processing-timer"),
    (Kind::SideSingleton, "side-singleton"),
    (Kind::SideIterable, "side-iterable"),
    (Kind::SideMap, "side-map"),
    (Kind::Group, "group"),
    (Kind::ElementId, "element-id"),
    (Kind::EventTime, "event-time"),
    (Kind::Combiner, "combiner"),
    (Kind::Http, "http"),
    (Kind::Grpc, "grpc"),
    (Kind::Sql, "sql"),
    (Kind::Folder, "folder"),
    (Kind::Variable, "env"),
];

impl Kind {
    /// What the contract calls it.
    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    /// Whether it is a timer.
    pub fn is_timer(self) -> bool {
        matches!(self, Self::EventTimer | Self::ProcessingTimer)
    }

    /// Whether the host keeps one for each key and window.
    pub fn is_keyed(self) -> bool {
        matches!(self, Self::Value | Self::Bag | Self::Map) || self.is_timer()
    }

    /// If it is a grant, its key in a step's `allow`.
    pub fn grant_key(self) -> Option<&'static str> {
        match self {
            Self::Http | Self::Grpc | Self::Sql | Self::Variable => Some(self.name()),
            Self::Folder => Some("folders"),
            _ => None,
        }
    }

    /// Whether it is a view of a side input.
    pub fn is_side_input(self) -> bool {
        matches!(self, Self::SideSingleton | Self::SideIterable | Self::SideMap)
    }
}

pub(crate) fn check(said: Vec<lifecycle::Need>) -> Result<Vec<Need>> {
    ensure!(said.len() <= MAX_NEEDS, "it has more than {MAX_NEEDS} needs");
    let mut seen = HashSet::new();
    let check = |lifecycle::Need { kind, name, .. }| {
        let shown = Printable(&format!("{kind:.MAX_NAME$} `{name:.MAX_NAME$}`")).to_string();
        let known = KINDS.iter().find(|(_, known)| *known == kind);
        let (kind, _) =
            *known.with_context(|| format!("it needs the {shown}, which this version of dofn cannot give"))?;
        let is_named = kind.is_keyed() || kind.is_side_input() || kind == Kind::Group || kind.grant_key().is_some();
        let is_label = (1..=MAX_NAME).contains(&name.len()) && !name.contains(char::is_control);
        ensure!(
            !is_named || (is_label && seen.insert((kind.grant_key(), name.clone()))),
            "the name of its {shown} is repeated, or is not one line of 1 to {MAX_NAME} bytes"
        );
        Ok(Need { kind, name: if is_named { name } else { String::new() } })
    };
    said.into_iter().map(check).collect()
}

/// A need as one element of a step's input uses it.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The element's row in the whole input.
    pub row: usize,
    /// What the step's [`Wiring`](crate::Wiring) calls the need.
    pub slot: usize,
    /// The need's kind, which is one that the call allows.
    pub kind: Kind,
}

/// Part of a collection. A map's items are a key and its value in turn.
#[derive(Debug, Default)]
pub struct Page {
    /// The items.
    pub items: BytesColumn,
    /// The cursor of the next page.
    pub next: Option<u64>,
}

/// Keeps a plugin's state and timers, and its views of side inputs and groups. An error ends the job.
///
/// Changes are seen at once, but last only if [`Backend::commit`] follows them. No call waits for other tasks, because
/// an asynchronous host call costs several times as much.
pub trait Backend: Send {
    /// Makes the calls that follow part of this transaction. Several are open only for elements of different keys.
    fn switch_to(&mut self, transaction: usize);

    /// Reads a value, or with `key` an entry of a map.
    fn get(&mut self, access: Access, key: Option<&[u8]>) -> Result<Option<Vec<u8>>>;

    /// Writes or removes a value, or with `key` an entry of a map.
    fn put(&mut self, access: Access, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<()>;

    /// Reads a value for each of `rows`, as `packed-state.load` gives them.
    fn load(&mut self, slot: usize, rows: &[usize]) -> Result<(Vec<u32>, BytesColumn)>;

    /// Writes or removes a value for each of `rows`.
    fn store(&mut self, slot: usize, rows: &[usize], values: &BytesColumn) -> Result<()>;

    /// Adds to a bag.
    fn append(&mut self, access: Access, value: &[u8]) -> Result<()>;

    /// Reads part of a collection. The cursor is the guest's, so it may be any number.
    fn read(&mut self, access: Access, cursor: u64) -> Result<Page>;

    /// Empties a state, or cancels a timer.
    fn clear(&mut self, access: Access) -> Result<()>;

    /// Sets a timer while `span` is current. Gives the row before which a timer may have to fire.
    fn set_timer(&mut self, access: Access, time: i64, span: Option<&TraceContext>) -> Result<usize>;

    /// An element's stable id.
    fn element_id(&self, row: usize) -> u128;

    /// The memory that it holds in order to take back the changes.
    fn pending_bytes(&self) -> usize;

    /// The rows that have made the changes.
    fn changed_rows(&self) -> Vec<usize>;

    /// Takes back the latest changes, for as long as they are `row`'s or, without one, all of them.
    fn undo(&mut self, row: Option<usize>) -> Result<()>;

    /// Makes the changes last.
    fn commit(&mut self) -> Result<()>;
}
