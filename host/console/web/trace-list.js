// The trace explorer's filters and list.

import { isSaved } from "#data.js";
import { h } from "#dom.js";
import { clock, count, instant, time } from "#format.js";
import { bar, choice, note, table, traceLink } from "#parts.js";
import { param } from "#route.js";

const MAX_ROWS = 200;

/** @type {[string, string, (trace: TraceSummary) => string[]][]} Each parameter, its label, and a trace's values. */
const FACETS = [
  ["service", "Service", (trace) => trace.services],
  ["step", "Step", (trace) => trace.steps],
  ["version", "Plugin version", (trace) => trace.versions],
  ["status", "Status", (trace) => [trace.status]],
];

/** @param {TraceSummary} trace */
function matches(trace) {
  const [millis, attribute] = [
    1000 * trace.seconds,
    param("attribute")
      ?.trim()
      .replace(/\s*=\s*/, "="),
  ];
  /** @param {string} pair */
  const isWanted = (pair) => !attribute || (attribute.includes("=") ? pair === attribute : pair.includes(attribute));
  return (
    FACETS.every(([name, , values]) => !param(name) || values(trace).includes(param(name) ?? "")) &&
    millis >= Number(param("min") ?? 0) &&
    millis <= Number(param("max") ?? Infinity) &&
    trace.attributes.some(isWanted)
  );
}

/** @param {TraceSummary[]} all */
function filters(all) {
  const selects = FACETS.map(([name, label, values]) => {
    const known = [...new Set([...all.flatMap(values), param(name) ?? ""])].filter(Boolean).sort();
    const options = known.map((value) => h("option", { value, selected: value === param(name) }, value));
    return h("label", {}, label, h("select", { id: name, name }, h("option", { value: "" }, "Any"), options));
  });
  /** @type {(name: string, label: string, more: Record<string, string>) => Element} */
  const input = (name, label, more) =>
    h("label", {}, label, h("input", { id: name, name, value: param(name) ?? "", ...more }));
  const number = { type: "number", min: "0", step: "any" };
  return h(
    "div.filters",
    {},
    h(
      "form",
      { "data-view": "traces" },
      selects,
      input("min", "Min duration (ms)", number),
      input("max", "Max duration (ms)", number),
      input("attribute", "Attribute", { placeholder: "key=value" }),
      h("button", {}, isSaved ? "Filter" : "Refresh"),
    ),
    h(
      "form",
      { "data-view": "trace" },
      input("id", "Trace id", { placeholder: "32 hex digits, or a traceparent", size: "32" }),
      h("button", {}, "Find"),
    ),
  );
}

/** @param {TraceSummary[]} all The latest first. */
export function traceList(all) {
  const found = all.filter(matches);
  if (param("order")) found.sort((a, b) => b.seconds - a.seconds);
  const longest = Math.max(...found.map((trace) => trace.seconds));
  const rows = found
    .slice(0, MAX_ROWS)
    .map((trace) => [
      traceLink(trace.id),
      h(
        trace.status === "ok" ? "span.status.succeeded" : "span.status.failed",
        {},
        trace.status === "ok" ? "✓ OK" : "✕ Error",
      ),
      trace.name,
      h("span", { title: instant(trace.start) }, clock(trace.start)),
      count(trace.span_count),
      time(trace.seconds),
      bar(trace.seconds / longest),
    ]);
  const shown = found.length > MAX_ROWS ? `, of which the first ${MAX_ROWS} are shown` : "";
  return h(
    "div.page",
    {},
    h("h2", {}, "Trace explorer"),
    filters(all),
    h(
      "div.switches",
      {},
      choice("traces", "order", param("order"), [
        [null, "Latest"],
        ["slowest", "Slowest"],
      ]),
      h("span.note", { role: "status" }, `${count(found.length)} of ${count(all.length)} traces${shown}`),
    ),
    all.length
      ? table(["Trace", "Status", "First span", "Start (UTC)", ">Spans", ">Duration", ""], rows)
      : note(
          "No element has been sampled or has failed. To trace all, run with --otel-properties otel.traces.sampler=always_on.",
        ),
  );
}
