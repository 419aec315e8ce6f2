//! The lossless one-line JSON form of an element, used by files, dead letters and replays.

use std::borrow::Cow;
use std::fmt;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::trace::{TRACEPARENT, TRACESTATE};
use crate::{Bundle, Element, Failure, HeaderColumn, Pane, TraceContext, Window, json, time};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an envelope, which is a JSON object")]
struct Envelope<'a> {
    #[serde(borrow)]
    key: Option<&'a RawValue>,
    key_base64: Option<String>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    value_base64: Option<String>,
    #[serde(borrow)]
    timestamp: Option<&'a RawValue>,
    #[serde(borrow)]
    headers: Option<HeaderList<'a>>,
    #[serde(borrow)]
    window: Option<Interval<'a>>,
    pane: Option<Pane>,
    error: Option<Failure>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Interval<'a> {
    #[serde(borrow)]
    start: &'a RawValue,
    #[serde(borrow)]
    end: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BinaryHeader {
    base64: String,
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default)]
struct HeaderList<'a>(Vec<(Name<'a>, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for HeaderList<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(HeaderList::default())
    }
}

impl<'de> Visitor<'de> for HeaderList<'de> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("headers as an object or as a list of [name, value] pairs")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(header) = map.next_entry()? {
            self.0.push(header);
        }
        Ok(self)
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut list: S) -> Result<Self, S::Error> {
        while let Some(header) = list.next_element()? {
            self.0.push(header);
        }
        Ok(self)
    }
}

type Bytes<'a> = Option<Cow<'a, [u8]>>;

fn bytes<'a>(field: &str, plain: Option<&'a RawValue>, base64: Option<String>) -> Result<Bytes<'a>, String> {
    match (plain, base64) {
        (Some(_), Some(_)) => Err(format!("it has both `{field}` and `{field}_base64`")),
        (Some(plain), None) => Ok(json::unquote(plain.get())?.map(|text| match text {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        })),
        (None, Some(encoded)) => match BASE64_STANDARD.decode(encoded) {
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(error) => Err(format!("its {field} is not base64: {error}")),
        },
        (None, None) => Ok(None),
    }
}

fn header_value(value: &RawValue) -> Result<Bytes<'_>, String> {
    match value.get().starts_with('{').then(|| serde_json::from_str::<BinaryHeader>(value.get())) {
        Some(Ok(binary)) => bytes("header", None, Some(binary.base64)),
        _ => bytes("header", Some(value), None),
    }
}

fn instant(time: &RawValue) -> Result<i64, String> {
    time::parse(&json::unquote(time.get())?.unwrap_or("null".into()))
}

/// Adds the element that `text` describes to `bundle`, as read from `line`.
pub fn decode(text: &[u8], line: u64, bundle: &mut Bundle) -> Result<(), String> {
    let text = json::text(text)?;
    // serde would also take a list, and match its items to the fields by position.
    if text.trim_start().starts_with('[') {
        return Err("it is a list, and an envelope is a JSON object".into());
    }
    let envelope: Envelope<'_> = serde_json::from_str(text).map_err(|error| json::describe(&error))?;
    let list = envelope.headers.unwrap_or_default().0;
    let values = list.iter().map(|(_, value)| header_value(value)).collect::<Result<Vec<_>, _>>()?;
    let mut headers = HeaderColumn::default();
    headers.put(0, list.iter().zip(&values).map(|((name, _), value)| (name.0.as_bytes(), value.as_deref())));
    let window = match envelope.window {
        Some(Interval { start, end }) => Window { start: instant(start)?, end: instant(end)? },
        None => Window::GLOBAL,
    };
    if window.start >= window.end {
        return Err("its window does not end after it starts".into());
    }
    bundle.push(Element {
        value: bytes("value", envelope.value, envelope.value_base64)?.as_deref(),
        key: bytes("key", envelope.key, envelope.key_base64)?.as_deref(),
        timestamp: envelope.timestamp.map(instant).transpose()?,
        headers: headers.get(0),
        window,
        pane: envelope.pane.unwrap_or_default(),
        failure: envelope.error.as_ref(),
        line,
        ..Element::default()
    });
    Ok(())
}

/// Writes the fields of one JSON object.
struct Fields<'a> {
    out: &'a mut Vec<u8>,
    any: bool,
}

impl Fields<'_> {
    fn name(&mut self, name: &str) -> &mut Vec<u8> {
        self.out.extend_from_slice(if std::mem::replace(&mut self.any, true) { b",\"" } else { b"\"" });
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":");
        self.out
    }

    fn text_or_base64(&mut self, name: &str, bytes: &[u8]) {
        match str::from_utf8(bytes) {
            Ok(text) => json::write(self.name(name), text),
            Err(_) => json::write(self.name(&format!("{name}_base64")), &BASE64_STANDARD.encode(bytes)),
        }
    }
}

/// Appends a key as an envelope has it, as the first field of an object.
pub fn write_key(key: &[u8], out: &mut Vec<u8>) {
    Fields { out, any: false }.text_or_base64("key", key);
}

/// Whether a value reads back unchanged when it stands in the envelope as JSON.
fn embeds(value: &[u8]) -> bool {
    !value.starts_with(b"\"")
        && value != b"null"
        && value.trim_ascii().len() == value.len()
        && !json::has_breaks(value)
        && str::from_utf8(value).is_ok_and(json::is_valid)
}

fn write_headers(fields: &mut Fields<'_>, element: &Element<'_>) {
    let traceparent = element.context.map(TraceContext::traceparent);
    let tracestate = element.context.and_then(|context| context.state.as_deref());
    let own = [(TRACEPARENT, traceparent.as_deref()), (TRACESTATE, tracestate)];
    let headers: Vec<(&[u8], Option<&[u8]>)> = (element.headers.clone())
        .filter(|(name, _)| !TraceContext::is_header(name))
        .chain(own.into_iter().filter_map(|(name, value)| Some((name.as_bytes(), Some(value?.as_bytes())))))
        .collect();
    if headers.is_empty() {
        return;
    }
    let mut names: Vec<&[u8]> = headers.iter().map(|(name, _)| *name).collect();
    names.sort_unstable();
    let repeats = names.windows(2).any(|pair| pair[0] == pair[1]);
    let [open, between, separator, close] = if repeats { ["[[", ",", "],[", "]]"] } else { ["{", ":", ",", "}"] };

    let out = fields.name("headers");
    for (position, (name, value)) in headers.into_iter().enumerate() {
        out.extend_from_slice(if position == 0 { open } else { separator }.as_bytes());
        json::write(out, &String::from_utf8_lossy(name));
        out.extend_from_slice(between.as_bytes());
        match value.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes)).transpose() {
            Ok(text) => json::write(out, &text),
            Err(bytes) => json::write(out, &serde_json::json!({ "base64": BASE64_STANDARD.encode(bytes) })),
        }
    }
    out.extend_from_slice(close.as_bytes());
}

/// Appends an element's envelope, with no line break. Its context replaces any trace headers that it had.
pub fn encode(element: &Element<'_>, out: &mut Vec<u8>) {
    out.push(b'{');
    let mut fields = Fields { out, any: false };
    if let Some(key) = element.key {
        fields.text_or_base64("key", key);
    }
    match element.value {
        Some(value) if embeds(value) => fields.name("value").extend_from_slice(value),
        Some(value) => fields.text_or_base64("value", value),
        None => {}
    }
    if let Some(timestamp) = element.timestamp {
        let _ = write!(fields.name("timestamp"), "\"{}\"", time::display(timestamp));
    }
    write_headers(&mut fields, element);
    if element.window != Window::GLOBAL {
        let (start, end) = (time::display(element.window.start), time::display(element.window.end));
        let _ = write!(fields.name("window"), r#"{{"start":"{start}","end":"{end}"}}"#);
    }
    if element.pane != Pane::default() {
        json::write(fields.name("pane"), &element.pane);
    }
    if let Some(failure) = element.failure {
        json::write(fields.name("error"), failure);
    }
    out.push(b'}');
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bundle::tests::random_bundle;

    #[test]
    fn every_element_survives_a_round_trip_on_one_line() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2_000 {
            for element in random_bundle(&mut random).iter() {
                let (mut line, mut read) = (Vec::new(), Bundle::default());
                encode(&element, &mut line);
                assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
                decode(&line, 0, &mut read).unwrap();
                assert_eq!(read.get(0), element, "{}", String::from_utf8_lossy(&line));
            }
        }
    }

    #[test]
    fn a_bad_envelope_says_what_is_wrong() {
        for (line, cause) in [
            (r#"{"valu": 1}"#, "unknown field `valu`"),
            (r#"{"value": 1, "value_base64": "AA=="}"#, "both"),
            (r#"{"key_base64": "!"}"#, "not base64"),
            (r#"{"timestamp": "soon"}"#, "`soon`"),
            (r#"{"headers": 3}"#, "[name, value] pairs"),
            (r#"{"window": {"start": 2, "end": 1}}"#, "does not end after"),
            ("[1]", "a JSON object"),
        ] {
            let error = decode(line.as_bytes(), 1, &mut Bundle::default()).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
