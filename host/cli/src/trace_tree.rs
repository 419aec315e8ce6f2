//! One trace, drawn as a tree.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use dofn_model::units::show_time;
use dofn_telemetry::{Printable, Span};

const MAX_LINES: usize = 40;
const MAX_ATTRIBUTES: usize = 4;
const MAX_TEXT: usize = 60;

pub fn render(spans: &[Span]) -> String {
    let ids: HashSet<u64> = spans.iter().map(|span| span.context.span_id).collect();
    let mut children: HashMap<Option<u64>, Vec<&Span>> = HashMap::new();
    for span in spans {
        children.entry(ids.get(&span.parent_id).copied()).or_default().push(span);
    }
    children.values_mut().for_each(|siblings| siblings.sort_by_key(|span| span.start));

    let mut lines = Vec::new();
    for root in children.get(&None).into_iter().flatten() {
        draw(root, "", "", &children, &mut lines);
    }
    let mut text = format!("Trace {:032x}\n", spans.first().map_or(0, |span| span.context.trace_id));
    lines.iter().for_each(|line| text += line);
    if spans.len() > lines.len() {
        text += "… and more spans\n";
    }
    text
}

fn draw(span: &Span, lead: &str, indent: &str, children: &HashMap<Option<u64>, Vec<&Span>>, lines: &mut Vec<String>) {
    if lines.len() == MAX_LINES {
        return;
    }
    let short = |text: &str| Printable(&format!("{text:.MAX_TEXT$}")).to_string();
    let mut line = format!("{lead}{}  {}", short(&span.name), show_time(span.duration()));
    for attribute in span.attributes.iter().take(MAX_ATTRIBUTES) {
        let _ = write!(line, "  {}={}", short(attribute.key.as_str()), short(&attribute.value.as_str()));
    }
    if let Some(error) = span.error() {
        let _ = write!(line, "  ERROR {}", short(error));
    }
    lines.push(line + "\n");

    let below = children.get(&Some(span.context.span_id)).map_or(&[][..], Vec::as_slice);
    for (position, child) in below.iter().enumerate() {
        let (branch, stem) = if position + 1 == below.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        draw(child, &format!("{indent}{branch}"), &format!("{indent}{stem}"), children, lines);
    }
}
