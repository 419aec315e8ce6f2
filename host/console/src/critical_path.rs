//! The spans that decided when a trace ended.
//!
//! A step's span starts after its parent has ended, and a plugin's spans lie inside their parent. So the path runs back
//! from the span that ended last, at a join through the input that came last. Inside each span on the way, it takes the
//! children that ran one after another up to the end, and not those that ran beside them.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use dofn_telemetry::Span;

/// Their ids.
pub(crate) fn critical_path(spans: &[Span]) -> HashSet<u64> {
    let by_id: HashMap<u64, &Span> = spans.iter().map(|span| (span.context.span_id, span)).collect();
    let mut nested: HashMap<u64, Vec<&Span>> = HashMap::new();
    for span in spans {
        if by_id.get(&span.parent_id).is_some_and(|parent| parent.step() == span.step() && span.start < parent.end) {
            nested.entry(span.parent_id).or_default().push(span);
        }
    }
    nested.values_mut().for_each(|children| children.sort_by_key(|child| Reverse(child.end)));

    let (mut path, mut pending) = (HashSet::new(), Vec::new());
    let mut next = spans.iter().max_by_key(|span| span.end);
    while let Some(span) = next.filter(|span| path.insert(span.context.span_id)) {
        pending.push(span);
        let links = span.details.iter().flat_map(|details| &details.links).map(|link| &link.span_context);
        let links = links.filter(|link| link.trace_id() == span.context.trace_id.into());
        let before = links.map(|link| u64::from_be_bytes(link.span_id().to_bytes())).chain([span.parent_id]);
        next = before.filter_map(|id| by_id.get(&id).copied()).max_by_key(|span| span.end);
    }
    while let Some(span) = pending.pop() {
        let mut until = None;
        for child in nested.remove(&span.context.span_id).unwrap_or_default() {
            if until.is_none_or(|until| child.end <= until) {
                until = Some(child.start);
                path.insert(child.context.span_id);
                pending.push(child);
            }
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use dofn_telemetry::{Ids, StepSpan};

    use super::*;

    #[test]
    fn it_takes_the_slower_branch_into_a_join_and_not_calls_that_overlap_longer_ones() {
        let (mut ids, mut spans) = (Ids::new(), Vec::<Span>::new());
        let at = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
        let script = [
            ("In", "read", None, 0..1),
            ("Slow", "slow", Some(0), 2..50),
            ("Slow", "first", Some(1), 3..10),
            ("Slow", "beside", Some(1), 12..20),
            ("Slow", "second", Some(1), 11..49),
            ("Quick", "quick", Some(0), 2..5),
            ("Log", "aside", Some(0), 2..58),
            ("Join", "join", Some(5), 60..61),
        ];
        for (step, name, parent, time) in script {
            let parent = parent.map(|at: usize| spans[at].context.clone());
            let span = StepSpan::new("", step, &[]).start(parent.as_ref(), at(time.start), &mut ids);
            spans.push(Span { name: name.into(), end: at(time.end), ..span });
        }
        let slow = spans[1].context.clone();
        spans[7].add_link(&slow);
        let path = critical_path(&spans);
        let names = spans.iter().filter(|span| path.contains(&span.context.span_id)).map(|span| &*span.name);
        assert_eq!(Vec::from_iter(names), ["read", "slow", "first", "second", "join"]);
    }
}
