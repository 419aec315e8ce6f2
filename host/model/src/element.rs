//! One element, as a view into a bundle.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Headers, TraceContext};

/// Everything about one element. Values, keys and header values may be null, which is not empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Element<'a> {
    /// The payload. None is a tombstone.
    pub value: Option<&'a [u8]>,
    /// What the element is grouped and partitioned by.
    pub key: Option<&'a [u8]>,
    /// The event time, in microseconds since the Unix epoch.
    pub timestamp: Option<i64>,
    /// The message's headers or attributes.
    pub headers: Headers<'a>,
    /// The window that the element is in.
    pub window: Window,
    /// The firing of its window that produced it.
    pub pane: Pane,
    /// The span that was current when it was emitted.
    pub context: Option<&'a TraceContext>,
    /// Why a step gave up on it, if it is a dead letter.
    pub failure: Option<&'a Failure>,
    /// The line of the bundle's source that it came from, or zero.
    pub line: u64,
    /// The watermark when it was read or fired, by which it is on time or late. None if that had not yet moved.
    pub watermark: Option<i64>,
    /// What tells it from others, and is the same in a replay. Zero in a job whose plugins ask for none.
    pub id: u128,
}

impl Element<'_> {
    /// The bytes of its value, key and headers.
    pub fn size(&self) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers: usize = self.headers.clone().map(|(name, value)| name.len() + length(value)).sum();
        length(self.value) + length(self.key) + headers
    }
}

/// An interval of event time in microseconds, from `start` up to but not including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The first instant in the window.
    pub start: i64,
    /// The first instant after the window.
    pub end: i64,
}

impl Window {
    /// All of time.
    pub const GLOBAL: Self = Self { start: i64::MIN, end: i64::MAX };
}

impl Default for Window {
    fn default() -> Self {
        Self::GLOBAL
    }
}

/// One firing of a window. The default is that of an element that no grouping has produced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pane {
    /// When it fired, relative to the watermark.
    pub timing: Timing,
    /// How many panes of the window came before.
    pub index: u32,
    /// Whether the window will fire no more.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub last: bool,
}

/// When a pane fired, relative to the watermark passing the end of its window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    /// Not fired by a trigger.
    #[default]
    Unknown,
    /// Before.
    Early,
    /// As it passed.
    OnTime,
    /// After.
    Late,
}

/// Why a step gave up on an element.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Failure {
    /// The step's name.
    pub step: String,
    /// The reason.
    pub message: String,
    /// The trace that shows the failure, in hexadecimal.
    pub trace_id: String,
    /// The file and line that the element came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
}

/// Where an element was read, shown as `FILE:LINE` or as `TOPIC/PARTITION@OFFSET`.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    /// The file's name.
    pub source: &'a str,
    /// Counted from one.
    pub line: u64,
}

impl Origin<'_> {
    /// Whether the source is a log, whose name ends in `@` and whose offsets are one less than its lines.
    pub fn is_offset(&self) -> bool {
        self.source.ends_with('@')
    }
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_offset() {
            true => write!(out, "{}{}", self.source, self.line - 1),
            false => write!(out, "{}:{}", self.source, self.line),
        }
    }
}
