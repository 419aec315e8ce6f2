//! Where elements leave a stage: from columns to the runner's bytes.

use anyhow::Result;
use dofn_model::{Bundle, TraceContext};

use crate::coders::{Frame, MIN_MILLIS, PaneInfo, RowWriter, Stamp, millis};
use crate::proto::ElementMetadata;

/// About the size of a message.
const MESSAGE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Sink {
    frame: Frame,
    rows: RowWriter,
    writes_metadata: bool,
    unsent: Vec<u8>,
}

fn metadata(context: &TraceContext) -> ElementMetadata {
    ElementMetadata { traceparent: context.traceparent(), tracestate: context.state.as_deref().unwrap_or("").into() }
}

impl Sink {
    pub(super) fn new(frame: Frame, runner_takes_metadata: bool) -> Result<Self> {
        let (rows, writes_metadata) = (RowWriter::new(&frame.value)?, frame.takes_metadata || runner_takes_metadata);
        Ok(Self { frame, rows, writes_metadata, unsent: Vec::new() })
    }

    /// Gives `send` each message that is full.
    pub(super) fn write(&mut self, bundle: &Bundle, mut send: impl FnMut(Vec<u8>) -> Result<()>) -> Result<()> {
        let mut stamp = Stamp { windows: vec![Default::default()], ..Stamp::default() };
        for element in bundle.iter() {
            stamp.millis = element.timestamp.map_or(MIN_MILLIS, millis);
            stamp.windows[0] = element.window;
            stamp.pane = PaneInfo { pane: element.pane, on_time_index: element.line };
            stamp.metadata = element.context.filter(|_| self.writes_metadata).map(metadata);
            self.frame.write(&stamp, &mut self.unsent);
            self.rows.write(&element, &mut self.unsent);
            if self.unsent.len() >= MESSAGE_BYTES {
                send(std::mem::replace(&mut self.unsent, Vec::with_capacity(MESSAGE_BYTES * 9 / 8)))?;
            }
        }
        Ok(())
    }

    /// What has not been sent.
    pub(super) fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unsent)
    }
}
