// What Step info shows of a plugin's versions, and of what a step has said and failed.

import { isSaved } from "#data.js";
import { h } from "#dom.js";
import { NONE, clock, count, instant, size, time, words } from "#format.js";
import { note, section, table, traceLink } from "#parts.js";

const MAX_VERSIONS = 6;
const MAX_DEPLOYS = 20;

/** @type {[string, (version: Version) => string][]} */
const FIGURES = [
  ["Plugin", (it) => `${it.plugin.name} ${it.plugin.version}`],
  ["Digest", (it) => it.plugin.digest.slice(7, 19)],
  ["Status", (it) => words(it.status)],
  ["Elements", (it) => count(it.elements)],
  ["Failures", (it) => count(it.failures)],
  ["Time in guest", (it) => time(it.seconds_in_guest)],
  ["Calls", (it) => count(it.calls)],
  ["Time in calls", (it) => time(it.seconds_in_calls)],
  ["Latency p50", (it) => time(it.latency_seconds?.p50)],
  ["Latency p99", (it) => time(it.latency_seconds?.p99)],
  ["Peak memory", (it) => size(it.peak_memory_bytes)],
  ["Restarts", (it) => count(it.restarts)],
];

/** @type {(step: Step, details: Details) => (Element | false)[]} */
export function pluginInfo(step, { versions: own, failures, logs, slowest_traces: slowest }) {
  const live = own?.versions.filter((it) => it.status !== "retired") ?? [];
  const versions = [...new Set([...live, ...(own?.versions.toReversed() ?? [])])].slice(0, MAX_VERSIONS);
  const headings = ["", ...versions.map((it) => `>#${it.number}`)];
  const names = [...new Set(versions.flatMap((it) => Object.keys(it.metrics)))].sort();
  const deploys = own?.history.toReversed().slice(0, MAX_DEPLOYS) ?? [];
  return [
    !!own &&
      section(
        "Plugin versions",
        table(
          headings,
          FIGURES.map(([label, show]) => [label, ...versions.map(show)]),
        ),
      ),
    !!own && section("Deploy history", h("ol.entries", {}, deploys.map(deploy))),
    names.length > 0 &&
      section(
        "Plugin metrics",
        table(
          headings,
          names.map((name) => [name, ...versions.map((it) => metric(it.metrics[name]))]),
        ),
      ),
    section(
      "Recent failures",
      failures.length ? h("ol.entries", {}, failures.toReversed().map(failure)) : note("None."),
      step.failures > failures.length && note(`The latest of ${count(step.failures)}.`),
      isSaved && failures.length > 0 && note("A report holds no elements, and shows … for what may be theirs."),
    ),
    section(
      "Slowest traces",
      slowest.length
        ? table(
            ["Trace", ">Longest span here"],
            slowest.map((it) => [traceLink(it.id), time(it.seconds)]),
          )
        : note("None yet."),
    ),
    (!!own || logs.length > 0) &&
      section(
        "Logs",
        logs.length ? h("ol.entries.logs", { tabindex: 0 }, logs.toReversed().map(logLine)) : note("None."),
      ),
  ];
}

/** @param {Version["metrics"][string] | undefined} own */
function metric(own) {
  const { p50, p99 } = own?.quantiles ?? {};
  return own?.count
    ? `${count(own.count)} samples, p50 ${count(p50)}, p99 ${count(p99)}`
    : count(own?.counter ?? own?.gauge);
}

/** @param {Deploy} event */
function deploy({ time, action, by, version, plugin, detail }) {
  const what = `${words(action)}: #${version}, ${plugin.name} ${plugin.version}`;
  return h(
    "li",
    {},
    h("div.meta", {}, h("span", {}, instant(time)), h("span", {}, `by ${by}`)),
    what,
    detail && h("pre", {}, detail),
  );
}

/** @param {Failure} failure */
function failure({ time, message, trace_id: id, plugin, origin, key, value, is_cut: isCut }) {
  return h(
    "li",
    {},
    h(
      "div.meta",
      {},
      h("span", { title: instant(time) }, clock(time)),
      h("span", {}, origin ?? NONE),
      plugin && h("span", {}, plugin.version),
      traceLink(id),
    ),
    h("pre.error", {}, message),
    key !== null && h("pre", {}, `key: ${key}`),
    value !== null && h("pre", {}, isCut ? `${value}…` : value),
  );
}

/** @param {Details["logs"][number]} line */
function logLine({ time, level, plugin, trace_id: id, message }) {
  const about = [
    h("span", { title: instant(time) }, clock(time)),
    h("span", {}, level),
    plugin && h("span", {}, plugin.version),
    id && traceLink(id),
  ];
  return h("li", {}, h("div.meta", {}, about), h(level === "ERROR" ? "pre.error" : "pre", {}, message));
}
