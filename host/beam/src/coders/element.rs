//! Elements as Beam values: any value can be read as one, and they are written as the element row.

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};
use dofn_model::{Element, Failure};

use super::{Coder, Reader, Row, Writer};
use crate::proto::{BOOLEAN, BYTES, FieldType, STRING, Schema};

/// The schema of the element row.
pub(crate) fn element_schema() -> Schema {
    let [bytes, text, flag] = [BYTES, STRING, BOOLEAN].map(FieldType::atomic);
    let header = [("name", text.clone(), ""), ("value", bytes.clone().or_null(), "")];
    let headers = FieldType::array(FieldType::row(Schema::new("6f1d0f0e-43a5-4c0b-9d5e-0d0f4e000002", header)));
    let error = ["step", "message", "trace_id"].map(|name| (name, text.clone(), ""));
    let error = FieldType::row(Schema::new("6f1d0f0e-43a5-4c0b-9d5e-0d0f4e000003", error));
    let fields = [
        ("value", bytes.clone(), "The payload, or null for a tombstone."),
        ("key", bytes, "What state is kept by."),
        ("headers", headers, "In order; names may repeat."),
        ("traceparent", text.clone(), "The W3C context of the span that it was emitted in."),
        ("tracestate", text, "The rest of that context."),
        ("sampled", flag, "Whether it is traced, or null if no plugin has decided that yet."),
        ("error", error, "Why a step gave up on it, if it is a dead letter."),
    ];
    Schema::new("6f1d0f0e-43a5-4c0b-9d5e-0d0f4e000001", fields.map(|(name, it, text)| (name, it.or_null(), text)))
}

/// A field of the element row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part {
    Value,
    Key,
    Headers,
    Traceparent,
    Tracestate,
    Sampled,
    Error,
}

impl Part {
    /// None unless there is a `value`, and every field is one of the element row's.
    pub(super) fn all_of(fields: &[(String, Coder)]) -> Option<Vec<Self>> {
        let is_header = |coder: &Coder| match coder {
            Coder::Row(Row { fields, .. }) => {
                matches!(&fields[..], [(_, Coder::Text), (_, Coder::Bytes | Coder::Text)])
            }
            _ => false,
        };
        let part = |(name, coder): &(String, Coder)| match (name.as_str(), coder) {
            ("value", Coder::Bytes | Coder::Text) => Some(Self::Value),
            ("key", Coder::Bytes | Coder::Text) => Some(Self::Key),
            ("headers", Coder::List(header)) if is_header(header) => Some(Self::Headers),
            ("traceparent", Coder::Text) => Some(Self::Traceparent),
            ("tracestate", Coder::Text) => Some(Self::Tracestate),
            ("sampled", Coder::Bool) => Some(Self::Sampled),
            ("error", Coder::Row(_)) => Some(Self::Error),
            _ => None,
        };
        fields.iter().map(part).collect::<Option<Vec<_>>>().filter(|parts| parts.contains(&Self::Value))
    }
}

/// What a value gives an element.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Parts<'a> {
    pub value: Option<Cow<'a, [u8]>>,
    pub key: Option<Cow<'a, [u8]>>,
    pub headers: Vec<(&'a [u8], Option<&'a [u8]>)>,
    pub traceparent: Option<&'a [u8]>,
    pub tracestate: Option<&'a [u8]>,
    /// Whether a plugin has had it, so that it has been sampled or passed over.
    pub is_decided: bool,
}

impl<'a> Parts<'a> {
    #[inline]
    pub(crate) fn read(&mut self, coder: &Coder, reader: &mut Reader<'a>, nested: bool) -> Result<()> {
        match coder {
            Coder::Bytes | Coder::Text => self.value = Some(reader.bytes(nested)?.into()),
            Coder::Nullable(coder) if reader.flag()? => self.read(coder, reader, nested)?,
            Coder::Nullable(_) => {}
            Coder::Prefixed(coder) => self.read(coder, &mut Reader(reader.bytes(true)?), false)?,
            Coder::Pair(key_coder, coder) => {
                let key = key_coder.content(reader, true)?;
                match coder.is_element_row() {
                    true => self.read(coder, reader, nested)?,
                    false => self.value = coder.content(reader, nested)?,
                }
                // An element with no key reaches a stateful step under the empty one.
                if !coder.is_element_row() || key.as_ref().is_some_and(|key| !key.is_empty()) {
                    self.key = key;
                }
            }
            Coder::Row(row @ Row { parts: Some(parts), .. }) => {
                row.each(reader, |at, coder, reader| self.read_field(parts[at], coder, reader))?
            }
            _ => self.value = coder.content(reader, nested)?,
        }
        Ok(())
    }

    #[inline]
    fn read_field(&mut self, part: Part, coder: &Coder, reader: &mut Reader<'a>) -> Result<()> {
        match part {
            Part::Value => self.value = Some(reader.bytes(true)?.into()),
            Part::Key => self.key = Some(reader.bytes(true)?.into()),
            Part::Traceparent => self.traceparent = Some(reader.bytes(true)?),
            Part::Tracestate => self.tracestate = Some(reader.bytes(true)?),
            Part::Sampled => self.is_decided = reader.flag().map(|_| true)?,
            Part::Error => drop(coder.json(reader, true)?),
            Part::Headers => reader.each(|reader| {
                let (Coder::List(header), mut both) = (coder, [None; 2]) else { return Ok(()) };
                if let Coder::Row(header) = &**header {
                    header.each(reader, |at, _, reader| reader.bytes(true).map(|bytes| both[at] = Some(bytes)))?;
                }
                let name = both[0].unwrap_or_default();
                ensure!(str::from_utf8(name).is_ok(), "a header's name is not UTF-8");
                self.headers.push((name, both[1]));
                Ok(())
            })?,
        }
        Ok(())
    }
}

impl Coder {
    fn is_element_row(&self) -> bool {
        matches!(self.bare().0, Self::Row(Row { parts: Some(_), .. }))
    }

    /// Without a length in front, and whether it had one.
    fn bare(&self) -> (&Self, bool) {
        if let Self::Prefixed(coder) = self { (coder, true) } else { (self, false) }
    }

    /// Bytes and text as they are, and anything else as JSON.
    fn content<'a>(&self, reader: &mut Reader<'a>, nested: bool) -> Result<Option<Cow<'a, [u8]>>> {
        Ok(match self {
            Self::Bytes | Self::Text => Some(reader.bytes(nested)?.into()),
            Self::Nullable(coder) if reader.flag()? => coder.content(reader, nested)?,
            Self::Nullable(_) => None,
            Self::Prefixed(coder) => coder.content(&mut Reader(reader.bytes(true)?), false)?,
            _ => Some(serde_json::to_vec(&self.json(reader, nested)?)?.into()),
        })
    }
}

/// Writes the element row, alone or as the value of its key.
#[derive(Clone, Default)]
pub(crate) struct RowWriter {
    is_keyed: bool,
    is_prefixed: bool,
    scratch: Vec<u8>,
}

impl RowWriter {
    pub(crate) fn new(coder: &Coder) -> Result<Self> {
        let (is_keyed, (row, is_prefixed)) = match coder {
            Coder::Pair(key, row) if *key.bare().0 == Coder::Bytes => (true, row.bare()),
            row => (false, row.bare()),
        };
        if *row != Coder::Row(Row::of(&element_schema())?) {
            bail!("a plugin gives the element row, and the runner wants another type, as after a Flatten with one");
        }
        Ok(Self { is_keyed, is_prefixed, scratch: Vec::new() })
    }

    #[inline]
    pub(crate) fn write(&mut self, element: &Element<'_>, out: &mut Vec<u8>) {
        if self.is_keyed {
            out.bytes(element.key.unwrap_or_default());
        }
        if self.is_prefixed {
            self.scratch.clear();
            write_row(element, &mut self.scratch);
            out.bytes(&self.scratch);
        } else {
            write_row(element, out);
        }
    }
}

#[inline]
fn start_row<const N: usize>(present: [bool; N], out: &mut Vec<u8>) {
    let nulls = present.iter().rev().fold(0, |bits, present| bits << 1 | u8::from(!present));
    if nulls == 0 { out.extend([N as u8, 0]) } else { out.extend([N as u8, 1, nulls]) }
}

#[inline]
fn write_row(element: &Element<'_>, out: &mut Vec<u8>) {
    let Element { value, key, context, failure, .. } = *element;
    let (headers, state) = (element.headers.clone().count(), context.and_then(|context| context.state.as_deref()));
    let (has_context, has_failed) = (context.is_some(), failure.is_some());
    start_row([value.is_some(), key.is_some(), headers > 0, has_context, state.is_some(), true, has_failed], out);
    [value, key].into_iter().flatten().for_each(|bytes| out.bytes(bytes));
    if headers > 0 {
        out.length(headers);
        for (name, value) in element.headers.clone() {
            start_row([true, value.is_some()], out);
            [Some(name), value].into_iter().flatten().for_each(|bytes| out.bytes(bytes));
        }
    }
    context.inspect(|context| out.bytes(context.traceparent().as_bytes()));
    state.inspect(|state| out.bytes(state.as_bytes()));
    out.push(context.is_some_and(|context| context.is_sampled()).into());
    if let Some(Failure { step, message, trace_id, .. }) = failure {
        start_row([true; 3], out);
        [step, message, trace_id].into_iter().for_each(|text| out.bytes(text.as_bytes()));
    }
}
