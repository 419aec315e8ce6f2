//! `ReadFromCsv`: a JSON object for each row, with the header's names as its fields.
//!
//! The source's thread finds the rows, since a quoted cell may hold line breaks. The workers turn them into JSON.

mod columns;
mod preamble;
mod rows;

use std::io::{BufRead, Cursor, Read};
use std::sync::Arc;

use anyhow::{Context, Result};
use dofn_engine::{Decoded, Feed, Fields, Foresight, Setup};
use dofn_model::pipeline::Error;
use dofn_model::{Bundle, Element};
use schemars::JsonSchema;
use serde::Deserialize;

use self::columns::Columns;
use self::rows::{Parser, Rows};
use super::source::{FileFormat, FileSource};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Config {
    path: String,
    key_field: Option<String>,
    timestamp_field: Option<String>,
    encoding: Option<String>,
    delimiter: Option<char>,
    decimal: Option<char>,
    #[serde(default)]
    skip_rows: u64,
    #[serde(default)]
    text_columns: Vec<String>,
}

pub(super) fn source(setup: &Setup<'_>) -> Result<FileSource, Error> {
    let config: Config = setup.config.read()?;
    if config.delimiter.is_some_and(|delimiter| !delimiter.is_ascii() || "\"\r\n".contains(delimiter)) {
        return Err(setup
            .config
            .error_in("delimiter", "a delimiter is one ASCII character, and no quote or line break"));
    }
    if config.decimal.is_some_and(|decimal| !".,".contains(decimal)) {
        return Err(setup.config.error_in("decimal", "`decimal` is \".\" or \",\""));
    }
    FileSource::new(setup, &config.path.clone(), config.encoding.clone(), Arc::new(config))
}

impl FileFormat for Config {
    fn has_event_time(&self) -> bool {
        self.timestamp_field.is_some()
    }

    fn read(self: Arc<Self>, name: &Arc<str>, text: &mut dyn BufRead, feed: &Feed<'_>) -> Result<()> {
        let Some(start) = preamble::read(text, &self).with_context(|| format!("cannot read {name}"))? else {
            return Ok(());
        };
        let mut parser = Parser::new(start.delimiter, start.lines_before);
        let mut text = Cursor::new(start.header).chain(text);
        let mut rows = Rows::default();
        let mut columns: Option<Arc<Columns>> = None;
        let mut fits = false;
        loop {
            let (goes_on, may_wait) =
                parser.advance(&mut text, &mut rows).with_context(|| format!("cannot read {name}"))?;
            match &columns {
                _ if rows.is_empty() => {}
                None => {
                    let header = std::mem::take(&mut rows);
                    let found = Columns::new(&header, start.delimiter, &self);
                    columns = Some(Arc::new(found.with_context(|| format!("{name}:{}", header.line(0)))?));
                }
                Some(columns) => {
                    if !std::mem::replace(&mut fits, true) {
                        columns.check_first_row(&rows).with_context(|| format!("{name}:{}", rows.line(0)))?;
                    }
                    if may_wait || feed.is_enough(rows.len(), rows.bytes()) {
                        let (rows, columns, name) = (std::mem::take(&mut rows), columns.clone(), name.clone());
                        let fields = Fields::new(self.key_field.as_deref(), self.timestamp_field.as_deref());
                        let later = feed.foresight();
                        feed.send(rows.len(), rows.bytes(), move || decode(&rows, &columns, name, &fields, &later))?;
                    }
                }
            }
            if !goes_on {
                return Ok(());
            }
        }
    }
}

fn decode(rows: &Rows, columns: &Columns, name: Arc<str>, fields: &Fields, later: &Foresight) -> Decoded {
    let mut decoded = Decoded { bundle: Bundle { source: Some(name), ..Bundle::default() }, failures: Vec::new() };
    let mut object = Vec::new();
    for row in 0..rows.len() {
        object.clear();
        let value = match columns.write_object(rows.cells(row), &mut object) {
            Ok(()) => &object,
            Err(reason) => {
                decoded.failures.push((row, reason));
                rows.original(row)
            }
        };
        decoded.bundle.push(Element { value: Some(value), line: rows.line(row), ..Element::default() });
    }
    fields.apply(&mut decoded, later);
    decoded.bundle.is_json = true;
    decoded
}
