//! What is around each value that crosses to or from a runner: its time, its windows, its pane and perhaps a trace context.

use anyhow::{Result, bail, ensure};
use dofn_model::{Pane, Timing, Window};
use prost::Message;

use super::{Coder, Reader, Writer, describe};
use crate::proto::{ElementMetadata, Map};

/// Beam's earliest time, which its SDKs give an element that has none.
pub(crate) const MIN_MILLIS: i64 = i64::MIN / 1_000;
/// In the order of their numbers.
const TIMINGS: [Timing; 4] = [Timing::Early, Timing::OnTime, Timing::Late, Timing::Unknown];
const HAS_METADATA: u8 = 0x80;

pub(crate) fn micros(millis: i64) -> i64 {
    millis.saturating_mul(1_000)
}

pub(crate) fn millis(micros: i64) -> i64 {
    micros.div_euclid(1_000).max(MIN_MILLIS)
}

/// The kinds of window that a plugin can be told of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WindowCoder {
    /// All of time.
    Global,
    /// From a start to an end.
    Interval,
}

impl WindowCoder {
    pub(crate) fn find(coders: &Map<Vec<u8>>, id: &str) -> Result<Self> {
        match Coder::find(coders, id) {
            Ok(Coder::Window(coder)) => Ok(coder),
            _ => bail!("its windows are of a custom kind, and a plugin's must be global or intervals"),
        }
    }

    #[inline]
    pub(crate) fn read(self, reader: &mut Reader<'_>) -> Result<Window> {
        if self == Self::Global {
            return Ok(Window::GLOBAL);
        }
        let end = reader.instant()?;
        Ok(Window { start: micros(end.saturating_sub(reader.varint()?)), end: micros(end) })
    }

    #[inline]
    pub(crate) fn write(self, window: Window, out: &mut Vec<u8>) {
        if self == Self::Interval {
            out.instant(millis(window.end));
            out.varint(millis(window.end) - millis(window.start));
        }
    }
}

/// Beam's pane, which says more than ours.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PaneInfo {
    /// What a plugin sees.
    pub pane: Pane,
    /// How many panes that were not early came before, if this one is late.
    pub on_time_index: u64,
}

impl PaneInfo {
    /// Also says whether metadata follows.
    #[inline]
    pub(super) fn read(reader: &mut Reader<'_>) -> Result<(Self, bool)> {
        let [bits] = reader.array()?;
        let (timing, indexes) = (TIMINGS[usize::from(bits >> 2 & 3)], bits >> 4 & 7);
        ensure!(indexes <= 2, "a pane is malformed");
        let index = if indexes > 0 { reader.varint()? } else { 0 };
        let on_time_index = if indexes == 2 { reader.varint()? } else { index };
        let pane = Pane { timing, index: index as u32, last: bits & 2 != 0 && timing != Timing::Unknown };
        let on_time_index = if timing == Timing::Early { 0 } else { on_time_index as u64 };
        Ok((Self { pane, on_time_index }, bits & HAS_METADATA != 0))
    }

    #[inline]
    pub(super) fn write(self, has_metadata: bool, out: &mut Vec<u8>) {
        let Pane { timing, index, last } = self.pane;
        let indexes = match timing != Timing::Early && self.on_time_index != u64::from(index) {
            true => 2,
            false => u8::from(index > 0),
        };
        let number = TIMINGS.iter().position(|known| *known == timing).unwrap_or_default() as u8;
        let ends = u8::from(last || timing == Timing::Unknown) << 1 | u8::from(index == 0);
        out.push((HAS_METADATA * u8::from(has_metadata)) | indexes << 4 | number << 2 | ends);
        [index.into(), self.on_time_index as i64].into_iter().take(indexes.into()).for_each(|it| out.varint(it));
    }
}

/// What a frame says of one value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stamp {
    /// Its event time.
    pub millis: i64,
    /// It is in all of these.
    pub windows: Vec<Window>,
    /// Its pane.
    pub pane: PaneInfo,
    /// Its trace context, from a runner that carries one.
    pub metadata: Option<ElementMetadata>,
}

/// A coder of windowed values.
#[derive(Clone, Debug)]
pub struct Frame {
    /// That of the values.
    pub value: Coder,
    /// Whether the other end reads metadata.
    pub takes_metadata: bool,
    windows: WindowCoder,
    /// That of every value, if it is not sent.
    constant: Option<Stamp>,
}

impl Frame {
    /// The one with this id among a pipeline's coders.
    pub fn find(coders: &Map<Vec<u8>>, id: &str) -> Result<Self> {
        let (name, spec, ids) = describe(coders, id)?;
        let ("windowed_value:v1" | "windowed_value:v2" | "param_windowed_value:v1", [value, windows]) =
            (name.as_str(), &ids[..])
        else {
            bail!("`{}` is no coder of windowed values", spec.urn)
        };
        let (value, windows) = (Coder::find(coders, value)?, WindowCoder::find(coders, windows)?);
        let mut frame = Self { value, windows, takes_metadata: name.ends_with("v2"), constant: None };
        if name.starts_with("param") {
            let mut stamp = Stamp::default();
            frame.read(&mut Reader(&spec.payload), &mut stamp)?;
            frame.constant = Some(stamp);
        }
        Ok(frame)
    }

    /// Reads what comes before a value.
    #[inline]
    pub fn read(&self, reader: &mut Reader<'_>, stamp: &mut Stamp) -> Result<()> {
        if let Some(constant) = &self.constant {
            stamp.clone_from(constant);
            return Ok(());
        }
        stamp.millis = reader.instant()?;
        stamp.windows.clear();
        reader.each(|reader| self.windows.read(reader).map(|window| stamp.windows.push(window)))?;
        let has_metadata;
        (stamp.pane, has_metadata) = PaneInfo::read(reader)?;
        stamp.metadata = if has_metadata { Some(ElementMetadata::decode(reader.bytes(true)?)?) } else { None };
        Ok(())
    }

    /// Writes what comes before a value.
    #[inline]
    pub fn write(&self, stamp: &Stamp, out: &mut Vec<u8>) {
        if self.constant.is_none() {
            out.instant(stamp.millis);
            out.length(stamp.windows.len());
            stamp.windows.iter().for_each(|&window| self.windows.write(window, out));
            stamp.pane.write(stamp.metadata.is_some(), out);
            stamp.metadata.iter().for_each(|metadata| out.bytes(&metadata.encode_to_vec()));
        }
    }
}
