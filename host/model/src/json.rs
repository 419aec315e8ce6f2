//! Values as JSON, without building a tree.

use std::borrow::Cow;

use serde::de::IgnoredAny;

/// Says why `bytes` are not one JSON value.
pub fn check(bytes: &[u8]) -> Result<(), String> {
    serde_json::from_str::<IgnoredAny>(text(bytes)?).map(drop).map_err(|error| describe(&error))
}

/// As [`check`], for text that may well not be JSON: making the parser's error costs more than all the rest.
pub fn is_valid(text: &str) -> bool {
    let may_be_json = match text.as_bytes().trim_ascii() {
        [b'{' | b'[' | b'"' | b'-' | b'0'..=b'9', ..] => true,
        word => matches!(word, b"true" | b"false" | b"null"),
    };
    may_be_json && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// The bytes as text, which JSON must be.
pub fn text(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|error| format!("byte {} is not UTF-8", error.valid_up_to() + 1))
}

/// An error in one line of JSON, without the parser's "line 1", which would mislead next to the file's line.
pub fn describe(error: &serde_json::Error) -> String {
    error.to_string().replace(" at line 1 column ", " at column ")
}

/// What a piece of JSON stands for as a key or a value: a string's text, nothing for null, else the JSON itself.
#[inline]
pub fn unquote(json: &str) -> Result<Option<Cow<'_, str>>, String> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(plain) if !plain.contains('\\') => Ok(Some(plain.into())),
        Some(_) => serde_json::from_str(json).map(|text: String| Some(text.into())).map_err(|error| describe(&error)),
        None => Ok((json != "null").then_some(json.into())),
    }
}

/// Appends a value that is JSON as it is, on one line, and other text as a string. Says whether it was either.
#[must_use]
pub fn embed(out: &mut Vec<u8>, value: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(value) else { return false };
    if !is_valid(text) {
        write(out, text);
        return true;
    }
    if has_breaks(value) {
        // In JSON, a line break can only be white space.
        out.extend(value.iter().filter(|byte| !b"\r\n".contains(byte)));
    } else {
        out.extend_from_slice(value);
    }
    true
}

/// Whether the bytes would take more than one line.
pub fn has_breaks(bytes: &[u8]) -> bool {
    memchr::memchr2(b'\n', b'\r', bytes).is_some()
}

/// Appends `value` as JSON. Writing to memory cannot fail for the types that are used here.
pub fn write(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    let _ = serde_json::to_writer(out, value);
}
