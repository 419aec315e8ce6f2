//! Spans that fit in one request.

use super::encode;
use crate::Span;
use crate::load::Load;

/// Spans within the limit of one request, or a single span that exceeds it.
pub struct Batch {
    /// Each is an encoded `ScopeSpans`.
    pub parts: Vec<Vec<u8>>,
    pub load: Load,
}

impl Batch {
    /// Takes as many of the first spans as fit, and at least one.
    pub fn take(spans: &mut &[Span], limit: Load) -> Option<Self> {
        let mut load = Load::of_span(spans.first()?);
        while let Some(more) = spans.get(load.spans).map(|next| load + Load::of_span(next))
            && more.is_within(limit)
        {
            load = more;
        }
        Some(Self { parts: encode::scopes(spans.split_off(..load.spans)?), load })
    }

    pub fn append(&mut self, other: Self) {
        self.parts.extend(other.parts);
        self.load = self.load + other.load;
    }
}
