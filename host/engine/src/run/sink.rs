//! A sink's work on the workers: encoding elements for its writer.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use dofn_model::Bundle;
use dofn_telemetry::{Span, StepSpan};

use super::{Halt, Outlet, Payload};
use crate::Sink;
use crate::transforms::Operator;

/// A unit's output is sent early once it has this many bytes.
const PIECE_BYTES: usize = 1 << 20;
const PIECE_SPANS: usize = 8_192;

/// Encoded elements, and their spans that end when they are written.
#[derive(Default)]
pub(crate) struct Encoded {
    pub bytes: Vec<u8>,
    pub elements: usize,
    pub spans: Vec<Span>,
}

pub(super) struct Encoder {
    sink: Arc<dyn Sink>,
    span: StepSpan,
    piece: Encoded,
}

impl Encoder {
    pub(super) fn new(step: &str, sink: Arc<dyn Sink>) -> Self {
        Self { sink, span: StepSpan::new("Write", step, &[]), piece: Encoded::default() }
    }

    async fn encode(&mut self, input: &Bundle, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let start = SystemTime::now();
        let mut spans: Vec<(usize, Span)> = input
            .sampled()
            .map(|(row, parent)| (row, self.span.start(Some(parent), start, &mut out.recorder().ids)))
            .collect();
        spans.sort_by_key(|(row, _)| *row);
        spans.iter_mut().for_each(|(row, span)| self.sink.describe(&input.get(*row), span));
        // Whatever reads the output continues the trace from the `Write` span.
        let mut written = Cow::Borrowed(input);
        if self.sink.writes_context() {
            spans.iter().for_each(|(row, span)| written.to_mut().contexts.set(*row, span.context.clone()));
        }

        let mut spans = spans.into_iter().peekable();
        let mut first = 0;
        while first < input.len() {
            let failure = self.sink.encode(&written, first, &mut self.piece.bytes).err();
            let end = failure.as_ref().map_or(input.len(), |(row, _)| *row);
            self.piece.elements += end - first;
            self.piece.spans.extend(std::iter::from_fn(|| spans.next_if(|(row, _)| *row < end)).map(|(_, span)| span));
            if let Some((row, message)) = failure {
                let span = spans.next_if(|(of, _)| *of == row).map(|(_, span)| span);
                let rejection = out.recorder().reject(&self.span, input, row, span, message.into());
                out.deliver(input, &[], vec![rejection]).await?;
            }
            first = end + 1;
        }
        if self.piece.bytes.len() >= PIECE_BYTES || self.piece.spans.len() >= PIECE_SPANS {
            self.end_unit(out).await?;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Operator for Encoder {
    async fn process(&mut self, input: &Bundle, out: &mut Outlet<'_>) -> Result<(), Halt> {
        if input.contexts.len() <= PIECE_SPANS {
            return self.encode(input, out).await;
        }
        // One sampled element may have a million outputs, whose spans must not all be held at once.
        for first in (0..input.len()).step_by(PIECE_SPANS) {
            self.encode(&input.slice(first..input.len().min(first + PIECE_SPANS)), out).await?;
        }
        Ok(())
    }

    async fn end_unit(&mut self, out: &mut Outlet<'_>) -> Result<(), Halt> {
        let piece = std::mem::take(&mut self.piece);
        if piece.elements == 0 { Ok(()) } else { out.send(0, Payload::Encoded(piece)).await }
    }
}
