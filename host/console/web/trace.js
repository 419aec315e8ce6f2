// One trace on a timeline.

import { h } from "#dom.js";
import { axis } from "#execution.js";
import { count, instant, time, words } from "#format.js";
import { facts, note, section, stepLink } from "#parts.js";
import { param, to } from "#route.js";

const MAX_INDENT = 14;

/**
 * Each span after its parent, with its depth.
 * @param {Span[]} spans
 */
function tree(spans) {
  const ids = new Set(spans.map((span) => span.id));
  const children = Map.groupBy(spans, (span) => (span.parent && ids.has(span.parent) ? span.parent : null));
  /** @type {(parent: string | null, depth: number) => [Span, number][]} */
  const below = (parent, depth) =>
    (children.get(parent) ?? []).flatMap((span) => [[span, depth], ...below(span.id, depth + 1)]);
  return below(null, 0);
}

/**
 * @param {string} id
 * @param {Trace | null | undefined} trace
 */
export function traceView(id, trace) {
  const heading = h("h2", {}, h("a", { href: to("traces") }, "Traces"), " / ", h("span.id", {}, id));
  if (!trace)
    return h(
      "div.page",
      {},
      heading,
      note("There is no such trace here. It was not sampled, or has made room for others."),
    );
  /** @param {number} seconds */
  const share = (seconds) => `${(100 * seconds) / (trace.seconds || 1)}%`;
  const rows = tree(trace.spans).map(([span, depth]) => {
    const isChosen = param("span") === span.id;
    const marks = [
      span.error !== null && h("span.status.failed", {}, "✕ Error"),
      span.is_critical && h("span.unseen", {}, "on the critical path"),
    ];
    const row = h(
      `a.row.${span.role}.${span.is_critical ? "critical" : ""}`,
      {
        id: `span:${span.id}`,
        href: to("trace", { span: isChosen ? null : span.id }),
        "aria-current": isChosen,
        title: span.name,
      },
      h(
        "span.label",
        { style: `padding-left:${10 * Math.min(depth, MAX_INDENT)}px` },
        h(`span.key.${span.role}`, {}, span.name),
        h("span.unseen", {}, `${span.role} span`),
        marks,
      ),
      h(
        "span.track",
        {},
        h("span.span", { style: `left:min(${share(span.at)},100% - 3px);width:${share(span.seconds)}` }),
        span.events.map((event) => h("span.event", { style: `left:${share(event.at)}`, title: event.name })),
      ),
      h("span.figure", {}, time(span.seconds)),
    );
    return h("div", {}, row, isChosen && spanDetails(span, trace));
  });
  const cut = trace.span_count > trace.spans.length ? `, of which ${count(trace.spans.length)} were kept` : "";
  const keys = ["runner", "plugin", "client"].map((role) => h(`span.key.${role}`, {}, words(role)));
  return h(
    "div.page",
    {},
    heading,
    h(
      "div.switches",
      {},
      h("span.note", {}, `${instant(trace.start)} · ${time(trace.seconds)} · ${count(trace.span_count)} spans${cut}`),
      h("span.legend", {}, keys, h("span.key.critical", {}, "Critical path")),
    ),
    h(
      "div.timeline",
      {},
      h("div.row.head", {}, h("span", {}, "Span"), axis(trace.seconds), h("span.figure", {}, "Duration")),
      rows,
    ),
  );
}

/** @param {Attributes} all */
const attributes = (all) => facts(Object.entries(all).map(([key, value]) => [key, h("code", {}, value)]));

/** @type {(span: Span, trace: Trace) => Element} */
function spanDetails(span, trace) {
  const isOrphan = span.parent !== null && !trace.spans.some((other) => other.id === span.parent);
  const links = span.links.map(({ trace_id: id, span_id: target, attributes: own }) =>
    h("li", {}, h("a.id", { href: to("trace", { id, span: target }) }, `${id} / ${target}`), attributes(own)),
  );
  const events = span.events.map((event) =>
    h("li", {}, h("strong", {}, event.name), ` at ${time(event.at)}`, attributes(event.attributes)),
  );
  return h(
    "div.inset",
    {},
    facts([
      ["Step", stepLink(span.step)],
      ["Made by", words(span.role)],
      ["Starts at", time(span.at)],
      ["Span id", h("code", {}, span.id)],
      isOrphan && [
        "Parent",
        `${span.parent}, which ${span.parent_is_remote ? "another process made" : "was not kept"}`,
      ],
    ]),
    span.error && h("pre.error", {}, span.error),
    section("Attributes", attributes(span.attributes)),
    events.length > 0 && section("Events", h("ol.entries", {}, events)),
    links.length > 0 && section("Links", h("ol.entries", {}, links)),
  );
}
