//! The spans of one bundle: a `ProcessElement` span for each sampled element, and the guest's own under them.
//!
//! A guest's handle is a position in the list, plus a random base. It resolves only while its own element is active, so
//! a guest can reach no other element's trace, and a handle that it kept from an earlier bundle means nothing.

use std::sync::Arc;
use std::time::SystemTime;

use dofn_model::{Bundle, Sparse, TraceContext};
use dofn_telemetry::{Ids, Span, StepSpan, VersionMetrics};
use opentelemetry::trace::SpanKind;
use opentelemetry::{InstrumentationScope, KeyValue};

/// The handle of a span that was not recorded.
pub(super) const DROPPED: u32 = u32::MAX;

const MAX_SPANS_PER_ELEMENT: usize = 1_000;
const MAX_BYTES_PER_ELEMENT: usize = 1 << 20;
const MAX_BYTES_PER_BUNDLE: usize = 32 << 20;

pub(crate) struct SpanTree {
    /// The `ProcessElement` spans, and then the guest's.
    nodes: Vec<Node>,
    /// One for each `ProcessElement` span, at the same position.
    elements: Vec<Usage>,
    /// For each sampled row, the position of its `ProcessElement` span.
    roots: Sparse<usize>,
    active: Option<Active>,
    ids: Ids,
    first_handle: u32,
    bytes: usize,
}

pub(super) struct Node {
    pub span: Span,
    /// The attributes on its events and links.
    pub nested_attributes: usize,
    row: usize,
    parent: usize,
    open: bool,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    entered: bool,
    spans: usize,
    dropped_spans: usize,
    bytes: usize,
}

#[derive(Clone, Copy)]
struct Active {
    root: usize,
    current: usize,
    /// Where the spans started since `enter` begin.
    first: usize,
}

impl SpanTree {
    /// None if no element of the bundle is sampled.
    pub(crate) fn new(input: &Bundle, step: &StepSpan, ids: &mut Ids) -> Option<Self> {
        input.sampled().next()?;
        let now = SystemTime::now();
        let (mut nodes, mut roots) = (Vec::with_capacity(2 * input.contexts.len()), Sparse::default());
        for (row, parent) in input.sampled() {
            roots.set(row, nodes.len());
            let span = step.start(Some(parent), now, ids);
            nodes.push(Node { span, nested_attributes: 0, row, parent: nodes.len(), open: true });
        }
        let elements = vec![Usage::default(); nodes.len()];
        let first_handle = (ids.span() as u32 >> 1) + 1;
        Some(Self { nodes, elements, roots, active: None, ids: ids.fork(), first_handle, bytes: 0 })
    }

    /// What the guest has added.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn enter(&mut self, row: usize) {
        let Some(&root) = self.roots.get(row) else { return };
        if !std::mem::replace(&mut self.elements[root].entered, true) {
            self.nodes[root].span.start = SystemTime::now();
        }
        self.active = Some(Active { root, current: root, first: self.nodes.len() });
    }

    pub(crate) fn exit(&mut self) {
        let Some(Active { root, first, .. }) = self.active.take() else { return };
        let now = SystemTime::now();
        self.nodes[root].span.end = now;
        for node in self.nodes[first..].iter_mut().filter(|node| node.open) {
            (node.span.end, node.open) = (now, false);
        }
    }

    /// The handle of the current span, if the active element is sampled.
    pub(crate) fn current(&self) -> Option<u32> {
        self.active.map(|active| active.current as u32 + self.first_handle)
    }

    fn position(&self, row: usize, handle: u32) -> Option<usize> {
        if handle == 0 {
            return self.roots.get(row).copied();
        }
        let position = handle.wrapping_sub(self.first_handle) as usize;
        self.nodes.get(position).is_some_and(|node| node.row == row).then_some(position)
    }

    /// The context of a row's span or, if the handle is not one of the row's, of its `ProcessElement` span.
    pub(crate) fn context(&self, row: usize, handle: u32) -> Option<&TraceContext> {
        let position = self.position(row, handle).or_else(|| self.position(row, 0))?;
        Some(&self.nodes[position].span.context)
    }

    fn active_position(&self, handle: u32) -> Option<usize> {
        self.position(self.nodes[self.active?.root].row, handle)
    }

    /// An open span of the active element.
    pub(super) fn open(&mut self, handle: u32) -> Option<&mut Node> {
        let position = self.active_position(handle)?;
        Some(&mut self.nodes[position]).filter(|node| node.open)
    }

    /// An open span of the active element that the guest started.
    pub(super) fn own(&mut self, handle: u32) -> Option<&mut Node> {
        self.active_position(handle).filter(|&position| position >= self.elements.len())?;
        self.open(handle)
    }

    /// Charges the active element for something that it adds, if there is room.
    pub(super) fn afford(&mut self, bytes: usize) -> bool {
        let Some(usage) = self.active.map(|active| &mut self.elements[active.root]) else { return false };
        let has_room = usage.bytes + bytes <= MAX_BYTES_PER_ELEMENT && self.bytes + bytes <= MAX_BYTES_PER_BUNDLE;
        if has_room {
            usage.bytes += bytes;
            self.bytes += bytes;
        }
        has_room
    }

    pub(super) fn start(&mut self, parent: u32, scope: Arc<InstrumentationScope>, name: String, kind: SpanKind) -> u32 {
        let Some(active) = self.active else { return DROPPED };
        if self.elements[active.root].spans == MAX_SPANS_PER_ELEMENT || !self.afford(size_of::<Node>() + name.len()) {
            self.elements[active.root].dropped_spans += 1;
            return DROPPED;
        }
        self.elements[active.root].spans += 1;
        let position = self.active_position(parent).unwrap_or(active.current);
        let (parent, now) = (&self.nodes[position], SystemTime::now());
        let span = Span {
            context: parent.span.context.child(self.ids.span(), true),
            parent_id: parent.span.context.span_id,
            parent_is_remote: false,
            name: name.into(),
            kind,
            start: now,
            end: now,
            attribution: parent.span.attribution,
            scope: Some(scope),
            attributes: Vec::new(),
            details: None,
        };
        self.nodes.push(Node { span, nested_attributes: 0, row: parent.row, parent: position, open: true });
        self.nodes.len() as u32 - 1 + self.first_handle
    }

    pub(super) fn end(&mut self, handle: u32) -> Option<()> {
        let node = self.own(handle)?;
        (node.span.end, node.open) = (SystemTime::now(), false);
        let was_current = self.current() == Some(handle);
        let active = self.active.as_mut().filter(|_| was_current)?;
        while !self.nodes[active.current].open {
            active.current = self.nodes[active.current].parent;
        }
        Some(())
    }

    pub(super) fn set_current(&mut self, handle: u32) -> Option<()> {
        self.active.as_mut()?.current = self.active_position(handle)?;
        Some(())
    }

    /// Gives each span with its row, and whether it is the row's `ProcessElement` span.
    pub(crate) fn finish(self, metrics: &VersionMetrics, mut take: impl FnMut(usize, bool, Span)) {
        for (position, Node { mut span, row, .. }) in self.nodes.into_iter().enumerate() {
            let usage = self.elements.get(position);
            if usage.is_some_and(|usage| !usage.entered) {
                // The guest did not say when it worked on this element, so the span covers the whole bundle.
                span.end = SystemTime::now();
            }
            if let Some(dropped) = usage.map(|usage| usage.dropped_spans).filter(|&dropped| dropped > 0) {
                span.attributes.push(KeyValue::new("dofn.dropped_spans", dropped as i64));
                metrics.dropped_spans.add(dropped);
            }
            take(row, usage.is_some(), span);
        }
    }
}
