//! A message on its way from the worker that encodes it to its sink's thread.
//!
//! It is its event time as 8 bytes, its count of headers as 4, and then its key, its value, and each header's name and
//! value. Each of those is its length as 4 bytes, or all ones for null, and its bytes. Numbers are little-endian. Kafka's
//! log of a transaction stores this form.

use std::borrow::Cow;

use anyhow::{Context, Result};
use dofn_model::time::NO_TIMESTAMP;
use dofn_model::trace::{TRACEPARENT, TRACESTATE};
use dofn_model::{Element, TraceContext};

const NULL: u32 = u32::MAX;

pub(crate) type Header<'a> = (Cow<'a, str>, Option<Cow<'a, [u8]>>);

pub(crate) struct Message<'a> {
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<Header<'a>>,
}

/// Which headers a sink writes.
#[derive(Clone, Copy)]
pub(crate) struct Headers {
    /// The element's own.
    pub own: bool,
    /// What goes before `traceparent` and `tracestate`, or None to write no context.
    pub context_prefix: Option<&'static str>,
}

impl<'a> Message<'a> {
    /// An element's context replaces the one in its headers, and a dead letter says why it failed.
    #[inline]
    pub(crate) fn of(element: Element<'a>, rule: Headers) -> Result<Self, String> {
        let Element { timestamp, key, value, headers: own, context, failure, .. } = element;
        let mut headers: Vec<Header<'a>> = Vec::new();
        let keeps_context = rule.context_prefix.is_some() && context.is_none();
        let prefix = rule.context_prefix.unwrap_or_default().as_bytes();
        let is_context = |name: &[u8]| TraceContext::is_header(name.strip_prefix(prefix).unwrap_or(name));
        for (name, value) in own.filter(|(name, _)| rule.own && (keeps_context || !is_context(name))) {
            let name = str::from_utf8(name).map_err(|_| "a header's name is not text")?;
            if failure.is_none() || !name.starts_with("dofn.error.") {
                headers.push((name.into(), value.map(Cow::Borrowed)));
            }
        }
        if let Some((prefix, context)) = rule.context_prefix.zip(context) {
            headers.push((format!("{prefix}{TRACEPARENT}").into(), Some(context.traceparent().into_bytes().into())));
            let state = context.state.iter().map(|state| Some(state.as_bytes().into()));
            headers.extend(state.map(|state| (format!("{prefix}{TRACESTATE}").into(), state)));
        }
        if let Some(failure) = failure {
            let parts = [
                ("dofn.error.step", Some(&failure.step)),
                ("dofn.error.message", Some(&failure.message)),
                ("dofn.error.trace_id", Some(&failure.trace_id)),
                ("dofn.error.origin", failure.origin.as_ref()),
            ];
            // As long as an attribute of Pub/Sub's can be.
            let cut = |text: &'a String| Some(text.as_bytes()[..text.floor_char_boundary(1_024)].into());
            headers.extend(parts.into_iter().filter_map(|(name, text)| Some((name.into(), cut(text?)))));
        }
        Ok(Self { timestamp, key, value, headers })
    }

    fn parts(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let headers = self.headers.iter().flat_map(|(name, value)| [Some(name.as_bytes()), value.as_deref()]);
        [self.key, self.value].into_iter().chain(headers)
    }

    /// The bytes of its key, value and headers.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.parts().flatten().map(<[u8]>::len).sum()
    }

    #[inline]
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.timestamp.unwrap_or(NO_TIMESTAMP).to_le_bytes());
        out.extend((self.headers.len() as u32).to_le_bytes());
        self.parts().for_each(|part| put(out, part));
    }

    /// Takes one from the front of `bytes`.
    #[inline]
    pub(crate) fn read(bytes: &mut &'a [u8]) -> Result<Self> {
        let mut read = || {
            let timestamp = Some(i64::from_le_bytes(number(bytes)?)).filter(|&time| time != NO_TIMESTAMP);
            let (count, key, value) = (u32::from_le_bytes(number(bytes)?), take(bytes)?, take(bytes)?);
            let header = |_| Some((str::from_utf8(take(bytes)??).ok()?.into(), take(bytes)?.map(Cow::Borrowed)));
            Some(Self { timestamp, key, value, headers: (0..count).map(header).collect::<Option<_>>()? })
        };
        read().context("a stored message is damaged")
    }
}

#[inline]
fn put(out: &mut Vec<u8>, part: Option<&[u8]>) {
    out.extend(part.map_or(NULL, |bytes| bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(part.unwrap_or_default());
}

#[inline]
fn number<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

#[inline]
fn take<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match u32::from_le_bytes(number(bytes)?) {
        NULL => Some(None),
        length => bytes.split_off(..length as usize).map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_read_as_it_was_written_and_no_part_of_one_is() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let mut part = || random.bool().then(|| vec![random.u8(..); random.usize(..4)]);
            let (key, value, header) = (part(), part(), part());
            let headers = vec![("é".into(), header.map(Cow::Owned)); random.usize(..3)];
            let message = Message {
                timestamp: random.bool().then_some(-5),
                key: key.as_deref(),
                value: value.as_deref(),
                headers,
            };
            let mut bytes = Vec::new();
            message.write(&mut bytes);
            let read = Message::read(&mut &bytes[..]).unwrap();
            assert!(read.parts().eq(message.parts()) && read.timestamp == message.timestamp);
            assert!((0..bytes.len()).all(|end| Message::read(&mut &bytes[..end]).is_err()));
        }
    }
}
