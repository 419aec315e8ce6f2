//! Files and the standard streams: JSON Lines, text and CSV in, JSON Lines and text out.

mod csv;
mod digest;
mod lines;
mod output;
mod pattern;
mod sink;
mod source;
mod stream;
mod writer;

use std::fs::{File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use dofn_engine::Registry;

/// The path that means standard input or standard output.
const STANDARD_STREAM: &str = "-";

/// What a line holds.
#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
    Envelope,
}

pub(crate) fn register(registry: &mut Registry) {
    registry.source("ReadFromJson", lines::json).takes::<lines::Config>();
    registry.source("ReadFromText", lines::text).takes::<lines::Config>();
    registry.source("ReadFromCsv", csv::source).takes::<csv::Config>();
    registry.sink("WriteToJson", sink::FileSink::json).takes::<sink::Config>();
    registry.sink("WriteToText", sink::FileSink::text).takes::<sink::Config>();
}

/// A standard stream without the standard library's buffer.
fn duplicate(stream: impl AsFd) -> std::io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

/// The same for every path and link that leads to one file.
fn identity(file: &Metadata) -> String {
    format!("{}:{}", file.dev(), file.ino())
}
