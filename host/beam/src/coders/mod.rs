//! Beam's standard coders.
//!
//! A [`Coder`] reads any value as JSON, and the shapes that have a value and a key as the parts of an element. A [`Frame`] is
//! what a runner puts around each value. All that we write is the element row, in a frame, and timers.

mod element;
mod frame;
mod json;
mod row;
mod timer;
mod wire;

use anyhow::{Context, Result, bail, ensure};

pub(crate) use self::element::{Parts, RowWriter, element_schema};
pub use self::frame::{Frame, PaneInfo, Stamp, WindowCoder};
pub(crate) use self::frame::{MIN_MILLIS, micros, millis};
pub use self::row::Row;
pub use self::timer::{Firing, Timer};
pub use self::wire::{Reader, Writer};
use crate::proto::{self, Map, component};

/// The most coders that one is made of. Components may refer to each other, even in a circle.
const MAX_PARTS: usize = 200;

/// What [`Coder::find`] and [`Frame::find`] know, as `beam:coder:NAME`.
pub const KNOWN: [&str; 17] = [
    "bool:v1",
    "bytes:v1",
    "double:v1",
    "global_window:v1",
    "interval_window:v1",
    "iterable:v1",
    "kv:v1",
    "length_prefix:v1",
    "nullable:v1",
    "param_windowed_value:v1",
    "row:v1",
    "sharded_key:v1",
    "string_utf8:v1",
    "timer:v1",
    "varint:v1",
    "windowed_value:v1",
    "windowed_value:v2",
];

/// How a value is encoded.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs)]
pub enum Coder {
    Bytes,
    Text,
    Bool,
    Byte,
    Int16,
    Int32,
    Int64,
    Float,
    Double,
    Instant,
    Decimal,
    Window(WindowCoder),
    Pair(Box<Coder>, Box<Coder>),
    Sharded(Box<Coder>),
    List(Box<Coder>),
    Map(Box<Coder>, Box<Coder>),
    Nullable(Box<Coder>),
    /// With its length in front, for a runner that does not know it.
    Prefixed(Box<Coder>),
    Row(Row),
}

/// A coder's name, such as `kv:v1`, its payload and the ids of its components.
fn describe(coders: &Map<Vec<u8>>, id: &str) -> Result<(String, proto::FunctionSpec, Vec<String>)> {
    let proto::Coder { spec, component_coder_ids } = component(coders, id)?;
    let spec = spec.with_context(|| format!("the coder `{id}` has no spec"))?;
    Ok((spec.urn.trim_start_matches("beam:coder:").into(), spec, component_coder_ids))
}

impl Coder {
    /// The one with this id among a pipeline's coders.
    pub fn find(coders: &Map<Vec<u8>>, id: &str) -> Result<Self> {
        Self::find_within(coders, id, &mut 0)
    }

    fn find_within(coders: &Map<Vec<u8>>, id: &str, seen: &mut usize) -> Result<Self> {
        *seen += 1;
        ensure!(*seen <= MAX_PARTS, "the coder has more than {MAX_PARTS} parts");
        let (name, spec, ids) = describe(coders, id)?;
        let mut part = |id: &str| Self::find_within(coders, id, seen).map(Box::new);
        Ok(match (name.as_str(), &ids[..]) {
            ("bytes:v1", []) => Self::Bytes,
            ("string_utf8:v1", []) => Self::Text,
            ("bool:v1", []) => Self::Bool,
            ("varint:v1", []) => Self::Int64,
            ("double:v1", []) => Self::Double,
            ("global_window:v1", []) => Self::Window(WindowCoder::Global),
            ("interval_window:v1", []) => Self::Window(WindowCoder::Interval),
            ("kv:v1", [key, value]) => Self::Pair(part(key)?, part(value)?),
            ("sharded_key:v1", [key]) => Self::Sharded(part(key)?),
            ("iterable:v1", [item]) => Self::List(part(item)?),
            ("nullable:v1", [value]) => Self::Nullable(part(value)?),
            ("length_prefix:v1", [value]) => Self::Prefixed(part(value)?),
            ("row:v1", []) => Self::Row(Row::of(&spec.read()?)?),
            _ => bail!("dofn cannot read the coder `{}`", spec.urn),
        })
    }
}
