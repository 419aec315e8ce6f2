//! `ReadFromJson` and `ReadFromText`: an element for each line.

use std::io::BufRead;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use dofn_engine::{Decoded, Feed, Fields, Foresight, Setup};
use dofn_model::pipeline::Error;
use dofn_model::units::show_size;
use dofn_model::{Bundle, BytesColumn, envelope, json};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Format;
use super::source::{FileFormat, FileSource, MAX_RECORD};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Config {
    path: String,
    key_field: Option<String>,
    timestamp_field: Option<String>,
    encoding: Option<String>,
    #[serde(default)]
    envelope: bool,
}

struct Decoder {
    format: Format,
    fields: Fields,
}

pub(super) fn json(setup: &Setup<'_>) -> Result<FileSource, Error> {
    source(setup, Format::Json)
}

pub(super) fn text(setup: &Setup<'_>) -> Result<FileSource, Error> {
    source(setup, Format::Text)
}

fn source(setup: &Setup<'_>, format: Format) -> Result<FileSource, Error> {
    let config: Config = setup.config.read()?;
    let format = if config.envelope { Format::Envelope } else { format };
    let fields = Fields::new(config.key_field.as_deref(), config.timestamp_field.as_deref());
    FileSource::new(setup, &config.path, config.encoding, Arc::new(Decoder { format, fields }))
}

impl FileFormat for Decoder {
    fn has_event_time(&self) -> bool {
        self.format == Format::Envelope || self.fields.has_timestamp()
    }

    fn reads_json(&self) -> bool {
        self.format == Format::Json
    }

    fn read(self: Arc<Self>, name: &Arc<str>, text: &mut dyn BufRead, feed: &Feed<'_>) -> Result<()> {
        let mut lines =
            Lines { decoder: self, feed, unsent: Bundle { source: Some(name.clone()), ..Bundle::default() }, count: 0 };
        // The start of a line whose end has not been read yet.
        let mut partial = Vec::new();
        loop {
            let buffer = text.fill_buf().with_context(|| format!("cannot read {name} after line {}", lines.count))?;
            if buffer.is_empty() {
                break;
            }
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', buffer) {
                if partial.is_empty() {
                    lines.push(&buffer[start..end], buffer.len() - start)?;
                } else {
                    partial.extend_from_slice(&buffer[start..end]);
                    lines.push(&std::mem::take(&mut partial), buffer.len())?;
                }
                start = end + 1;
            }
            partial.extend_from_slice(&buffer[start..]);
            let length = buffer.len();
            text.consume(length);
            // The next read may wait.
            lines.send()?;
            ensure!(
                partial.len() <= MAX_RECORD,
                "{name}:{} is longer than the limit of {} for a line",
                lines.count + 1,
                show_size(MAX_RECORD)
            );
        }
        if !partial.is_empty() {
            lines.push(&partial, 0)?;
        }
        lines.send()
    }
}

/// Gathers one file's lines into bundles.
struct Lines<'a> {
    decoder: Arc<Decoder>,
    feed: &'a Feed<'a>,
    unsent: Bundle,
    count: u64,
}

impl Lines<'_> {
    /// `coming` is about how many bytes are ready from this line on.
    #[inline(always)]
    fn push(&mut self, line: &[u8], coming: usize) -> Result<()> {
        self.count += 1;
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if self.decoder.format != Format::Text && line.trim_ascii_start().is_empty() {
            return Ok(());
        }
        if self.unsent.is_empty() {
            let bytes = coming.min(self.feed.wanted_bytes()) + line.len();
            let rows = bytes / line.len().max(32) * 5 / 4;
            (self.unsent.values, self.unsent.lines) =
                (BytesColumn::with_capacity(rows, bytes), Vec::with_capacity(rows));
        }
        self.unsent.values.push(Some(line));
        self.unsent.lines.push(self.count);
        if self.feed.is_enough(self.unsent.len(), self.unsent.values.bytes()) { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        let next = self.unsent.sibling();
        let lines = std::mem::replace(&mut self.unsent, next);
        let (decoder, later) = (self.decoder.clone(), self.feed.foresight());
        self.feed.send(lines.len(), lines.bytes(), move || decoder.decode(lines, &later))
    }
}

impl Decoder {
    fn decode(&self, lines: Bundle, later: &Foresight) -> Decoded {
        let mut decoded = match self.format {
            Format::Envelope => open_envelopes(&lines),
            // Looking for fields checks the JSON too.
            Format::Json if !later.parses_json && self.fields.is_empty() => {
                let failure = |(row, line): (usize, Option<&[u8]>)| {
                    Some((
                        row,
                        format!(
                            "the line is not JSON: {}; JSON Lines has one value on each line",
                            json::check(line?).err()?
                        ),
                    ))
                };
                Decoded { failures: lines.values.iter().enumerate().filter_map(failure).collect(), bundle: lines }
            }
            Format::Json | Format::Text => Decoded { bundle: lines, failures: Vec::new() },
        };
        self.fields.apply(&mut decoded, later);
        // Rows that failed the check never reach the main output.
        decoded.bundle.is_json = self.format == Format::Json && !later.parses_json;
        decoded
    }
}

fn open_envelopes(lines: &Bundle) -> Decoded {
    let mut decoded = Decoded { bundle: lines.sibling(), failures: Vec::new() };
    for (row, line) in lines.iter().enumerate() {
        if let Err(cause) = envelope::decode(line.value.unwrap_or_default(), line.line, &mut decoded.bundle) {
            decoded.failures.push((row, format!("the line is not an envelope: {cause}")));
            decoded.bundle.push(line);
        }
    }
    decoded
}
