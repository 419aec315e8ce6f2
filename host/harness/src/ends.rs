//! The source and the sink of a case's pipeline.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use dofn_engine::{Decoded, Feed, Mark, Opening, Sink, Source, Writer};
use dofn_model::time::{self, Clock};
use dofn_model::{Bundle, envelope};
use serde_json::Value;

use crate::case::Cue;

pub(crate) struct Script {
    pub cues: Vec<Cue>,
    pub clock: Clock,
}

impl Source for Script {
    fn is_bounded(&self, _: usize) -> bool {
        true
    }

    fn has_event_time(&self) -> bool {
        true
    }

    fn read(&self, _: usize, feed: &Feed<'_>) -> Result<()> {
        for cue in self.cues.iter().cloned() {
            match cue {
                Cue::Elements(bundle) if bundle.is_empty() => {}
                Cue::Elements(bundle) => {
                    feed.send(bundle.len(), bundle.bytes(), || Decoded { bundle: *bundle, failures: Vec::new() })?
                }
                Cue::AdvanceClock(micros) => {
                    feed.settle();
                    self.clock.set(self.clock.now().saturating_add(micros).min(*time::RANGE.end()));
                    feed.settle();
                }
            }
        }
        Ok(())
    }

    fn mark(&self) -> Value {
        Value::Null
    }

    fn resume(&self, _: &Value) -> Result<()> {
        Ok(())
    }
}

/// Keeps what it is given as lines: the id of the span that an element was emitted in, a space and its envelope.
#[derive(Clone, Default)]
pub(crate) struct Capture(Arc<Mutex<Vec<u8>>>);

impl Capture {
    pub(crate) fn elements(&self) -> Result<Vec<(u64, Value)>> {
        let lines = String::from_utf8(self.0.lock().unwrap_or_else(PoisonError::into_inner).clone())?;
        let parts = lines.lines().filter_map(|line| line.split_once(' '));
        parts.map(|(span, envelope)| Ok((span.parse()?, serde_json::from_str(envelope)?))).collect()
    }
}

impl Sink for Capture {
    fn writes_context(&self) -> bool {
        false
    }

    fn encode(&self, bundle: &Bundle, first: usize, out: &mut Vec<u8>) -> Result<(), (usize, String)> {
        for mut element in bundle.iter().skip(first) {
            out.extend(format!("{} ", element.context.take().map_or(0, |context| context.span_id)).bytes());
            envelope::encode(&element, out);
            out.push(b'\n');
        }
        Ok(())
    }

    fn open(&self, _: Opening<'_>) -> Result<Box<dyn Writer>> {
        Ok(Box::new(self.clone()))
    }
}

impl Writer for Capture {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend_from_slice(bytes);
        Ok(())
    }

    fn mark(&mut self) -> Result<Option<Mark>> {
        Ok(None)
    }

    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }
}
