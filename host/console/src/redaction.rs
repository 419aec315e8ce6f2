//! Keeps elements out of a saved report, where they would get in by way of errors and calls.

use dofn_telemetry::{EXCEPTION, Span};
use opentelemetry::KeyValue;
use opentelemetry::trace::Status;

pub(crate) const GAP: &str = "…";

/// A failure's message without its quotations, its long numbers, and the words that the element has.
pub(crate) fn message(element: &str, message: &str) -> String {
    let is_gap = |character: char| !character.is_alphanumeric();
    let (element, mut masked) = (element.to_lowercase(), String::new());
    let words = Vec::from_iter(element.split(is_gap));
    let is_number = |word: &str| word.bytes().filter(u8::is_ascii_digit).count() > 3;
    let is_its = |word: &str| words.contains(&word) || is_number(word) || (word.len() > 3 && element.contains(word));
    // From the first mark to the last, since a quotation may hold marks of its own.
    let message = match (message.find(['"', '`']), message.rfind(['"', '`'])) {
        (Some(first), Some(last)) => {
            format!("{}{GAP}{}", &message[..first], if last > first { &message[last + 1..] } else { "" })
        }
        _ => message.into(),
    };
    for piece in message.split_inclusive(is_gap) {
        let word = piece.trim_end_matches(is_gap);
        masked += if !word.is_empty() && is_its(&word.to_lowercase()) { GAP } else { word };
        masked += &piece[word.len()..];
    }
    masked
}

/// Without the texts of its errors, or what the host took from an element or a request.
pub(crate) fn span(span: &Span) -> Span {
    let is_safe =
        |own: &KeyValue| !["url.full", "db.query.text", "messaging.kafka.message.key"].contains(&own.key.as_str());
    let mut span = span.clone();
    span.attributes.retain(is_safe);
    if span.error().is_some() {
        span.details_mut().status = Status::error("");
    }
    for event in span.details.iter_mut().flat_map(|details| &mut details.events) {
        let is_exception = event.name == EXCEPTION;
        event.attributes.retain(|own| is_safe(own) && (!is_exception || own.key.as_str() == "exception.type"));
    }
    span
}
