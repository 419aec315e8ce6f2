//! Checks what a guest emitted, and makes bundles of it. Nothing that a guest returns is trusted before `check`.

use std::collections::BTreeMap;

use dofn_model::time::{self, NO_TIMESTAMP};
use dofn_model::{Bundle, BytesColumn, Element, HeaderColumn, TraceContext};

use crate::Limits;
use crate::fault::{Breach, OverLimit};

/// The parent of an output that belongs to the bundle as a whole.
pub(crate) const NO_PARENT: u32 = u32::MAX;
pub(crate) const OWN_KEY: u8 = 1;
pub(crate) const OWN_TIMESTAMP: u8 = 2;
pub(crate) const OWN_HEADERS: u8 = 4;

/// What each output counts for beyond its bytes, so that a flood of empty ones is bounded too.
const ROW_OVERHEAD: usize = 64;

/// The `outputs` record of `wit/bundle.wit`, with sound columns.
#[derive(Default)]
pub(crate) struct Emitted {
    pub values: BytesColumn,
    pub is_json: bool,
    pub parents: Vec<u32>,
    pub tags: Vec<u8>,
    pub overrides: Vec<u8>,
    pub keys: BytesColumn,
    pub timestamps: Vec<i64>,
    pub headers: HeaderColumn,
    pub spans: Vec<(u32, u32)>,
    pub failures: Vec<(usize, String)>,
}

impl Emitted {
    /// Its size without what the outputs inherit.
    pub(crate) fn own_bytes(&self) -> usize {
        let rows = self.values.len() + self.headers.parts().1.len();
        self.values.bytes() + self.keys.bytes() + self.headers.bytes() + rows * ROW_OVERHEAD
    }

    /// Checks every index against the first `taken` rows of `input`, and returns the size that the outputs will have.
    pub(crate) fn check(&self, input: &Bundle, taken: usize, tags: usize, limits: &Limits) -> wasmtime::Result<usize> {
        let rows = self.values.len();
        let breach = |cause: String| Err(Breach(cause).into());
        if self.parents.len() != rows {
            return breach(format!("it returned {rows} values but {} parents", self.parents.len()));
        }
        let others =
            [self.tags.len(), self.overrides.len(), self.keys.len(), self.timestamps.len(), self.headers.len()];
        if others.into_iter().any(|length| length > rows) || self.spans.iter().any(|&(row, _)| row as usize >= rows) {
            return breach(format!("it returned {rows} values, and another column with more rows"));
        }
        // Adding one takes NO_PARENT to zero, which lets this loop be a plain maximum.
        let parents = self.parents.iter().map(|parent| parent.wrapping_add(1)).max().unwrap_or_default() as usize;
        let named = self.failures.iter().map(|(row, _)| row + 1).fold(parents, usize::max);
        if named > taken {
            return breach(format!("it named the input at index {} in a bundle of {taken}", named - 1));
        }
        if let Some(tag) = self.tags.iter().find(|&&tag| usize::from(tag) > tags) {
            return breach(format!("it emitted to tag {tag}, but describes {tags} tagged outputs"));
        }
        if let Some(time) = self.timestamps.iter().find(|&&time| time != NO_TIMESTAMP && !time::RANGE.contains(&time)) {
            return breach(format!("the event time {time} is outside the years 0 to 9998; it counts microseconds"));
        }

        let mut bytes = self.own_bytes();
        if bytes > limits.output_size {
            return Err(OverLimit::Output(limits.output_size).into());
        }
        // If all of them together are within the limits even with the longest key, no one needs to be looked at.
        let longest_key = input.keys.iter().flatten().map(<[u8]>::len).max().unwrap_or_default();
        if input.headers.is_empty() && bytes + rows * longest_key <= limits.element_size.min(limits.output_size) {
            bytes += rows * input.keys.bytes() / input.len();
        } else {
            bytes = rows * ROW_OVERHEAD;
            for row in 0..rows {
                let element = self.get(row, input);
                let size = element.size();
                bytes += size + element.headers.count() * ROW_OVERHEAD;
                if size > limits.element_size {
                    return Err(OverLimit::Element(limits.element_size).into());
                }
                if bytes > limits.output_size {
                    return Err(OverLimit::Output(limits.output_size).into());
                }
            }
        }
        Ok(bytes)
    }

    #[inline]
    fn get<'a>(&'a self, row: usize, input: &'a Bundle) -> Element<'a> {
        let mut element = match self.parents[row] {
            NO_PARENT => {
                let Element { timestamp, window, pane, line, watermark, id, .. } = input.get(input.len() - 1);
                Element { timestamp, window, pane, line, watermark, id, ..Element::default() }
            }
            parent => Element { failure: None, ..input.get(parent as usize) },
        };
        element.value = self.values.get(row);
        let overrides = self.overrides.get(row).copied().unwrap_or_default();
        if overrides & OWN_KEY != 0 {
            element.key = self.keys.get(row);
        }
        if overrides & OWN_TIMESTAMP != 0 {
            element.timestamp = self.timestamps.get(row).copied().filter(|&time| time != NO_TIMESTAMP);
        }
        if overrides & OWN_HEADERS != 0 {
            element.headers = self.headers.get(row);
        }
        element
    }

    /// Adds to `parents`, by tag, the input of each output that [`Emitted::assemble`] will add. One that has none of its own
    /// counts as that of the `last` input.
    pub(crate) fn list_parents<Failure>(
        &self,
        failed: &BTreeMap<usize, Failure>,
        last: usize,
        parents: &mut [Vec<usize>],
    ) {
        for row in self.kept(failed) {
            parents[self.tag(row)].push(last.min(self.parents[row] as usize));
        }
    }

    fn kept<Failure>(&self, failed: &BTreeMap<usize, Failure>) -> impl Iterator<Item = usize> {
        (0..self.values.len()).filter(|&row| !failed.contains_key(&(self.parents[row] as usize)))
    }

    fn tag(&self, row: usize) -> usize {
        self.tags.get(row).copied().unwrap_or_default().into()
    }

    /// Adds the checked outputs to `bundles`, by tag, except those of inputs that `failed`.
    ///
    /// `context_of` gives the context of a sampled input's span, from the input's row and the span's handle.
    pub(crate) fn assemble<'a, Failure>(
        mut self,
        input: &Bundle,
        failed: &BTreeMap<usize, Failure>,
        context_of: impl Fn(usize, u32) -> Option<&'a TraceContext>,
        bundles: &mut [Bundle],
    ) {
        if self.values.is_empty() {
            return;
        }
        let mut spans = std::mem::take(&mut self.spans);
        spans.sort_unstable();
        let context_of = |row: usize, parents: &[u32]| {
            let handle = spans.binary_search_by_key(&(row as u32), |(row, _)| *row).map_or(0, |found| spans[found].1);
            context_of(parents[row] as usize, handle)
        };
        let is_json = self.is_json || (input.is_json && self.values == input.values);
        bundles.iter_mut().for_each(|bundle| bundle.is_json = is_json && (bundle.is_json || bundle.is_empty()));
        let overrides = self.overrides.first().copied().unwrap_or_default();
        let are_alike = self.overrides.iter().filter(|&&own| own == overrides).count() == self.values.len();
        let all_plain =
            (are_alike || self.overrides.is_empty()) && self.tags.is_empty() && !self.parents.contains(&NO_PARENT);
        if all_plain && failed.is_empty() && bundles[0].is_empty() {
            // The usual case: the guest's columns move as they are, and the others are gathered one by one.
            let mut bundle = Bundle { is_json, ..input.derive(&self.parents, self.values) };
            if overrides & OWN_KEY != 0 {
                bundle.keys = self.keys;
            }
            if overrides & OWN_TIMESTAMP != 0 {
                bundle.timestamps = self.timestamps;
            }
            if overrides & OWN_HEADERS != 0 {
                bundle.headers = self.headers;
            }
            bundles[0] = bundle;
            for (row, context) in bundles[0].contexts.iter_mut() {
                if let Some(own) = context_of(row, &self.parents) {
                    *context = own.clone();
                }
            }
            return;
        }
        for row in self.kept(failed) {
            let mut element = self.get(row, input);
            element.context = element.context.map(|inherited| context_of(row, &self.parents).unwrap_or(inherited));
            bundles[self.tag(row)].push(element);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_outputs_are_either_refused_or_safe_to_assemble() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut input = Bundle::default();
        (0..3).for_each(|_| input.push(Element { value: Some(b"in"), key: Some(b"key"), ..Element::default() }));
        let mut accepted = 0;
        for _ in 0..50_000 {
            let mut emitted = Emitted::default();
            (0..random.usize(..4)).for_each(|_| emitted.values.push(Some(b"out")));
            let mut small = |most: usize, limit: u32| -> Vec<u32> {
                (0..random.usize(..=most)).map(|_| random.u32(..=limit).wrapping_sub(1)).collect()
            };
            emitted.parents = small(3, 4);
            emitted.tags = small(2, 2).into_iter().map(|tag| tag.wrapping_add(1) as u8).collect();
            emitted.overrides = small(2, 8).into_iter().map(|flags| flags as u8).collect();
            emitted.spans = small(1, 4).into_iter().map(|row| (row, row)).collect();
            emitted.failures = small(1, 4).into_iter().map(|row| (row as usize, String::new())).collect();
            if emitted.check(&input, input.len(), 1, &Limits::default()).is_ok() {
                let failed: BTreeMap<usize, String> = emitted.failures.iter().cloned().collect();
                let kept = emitted.parents.iter().filter(|&&parent| !failed.contains_key(&(parent as usize))).count();
                let mut bundles = [input.sibling(), input.sibling()];
                emitted.assemble(&input, &failed, |_, _| None, &mut bundles);
                assert_eq!(bundles[0].len() + bundles[1].len(), kept);
                accepted += 1;
            }
        }
        assert!((500..25_000).contains(&accepted), "{accepted}");
    }
}
