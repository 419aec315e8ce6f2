// The panel of a step or a composite.

import { chart } from "#chart.js";
import { h } from "#dom.js";
import { NONE, count, instant, short, size, time, words } from "#format.js";
import { badge, bar, callout, choice, facts, findingsIn, members, note, section, stepLink, table } from "#parts.js";
import { pluginInfo } from "#plugin-info.js";
import { param, to } from "#route.js";

const PHASES = /** @type {const} */ ([
  ["start_up", "Start-up"],
  ["processing", "Processing"],
  ["shuffle", "Shuffle"],
  ["finish", "Finish"],
]);
/** In seconds. */
const RECENT = 120;

/** @type {(job: Job, step: Step, details: Details | null) => import("#dom.js").Child[]} */
export function stepInfo(job, step, details) {
  const [findings, { wall_time: wall, max_operation_latency: latency }] = [findingsIn(job, step), step];
  const bottleneck = findings.find((finding) => finding.status);
  const stages = step.stages.map((number) => job.stages[number - 1]);
  return [
    h(
      "header",
      {},
      h("h2", {}, "Step info"),
      h("a.close", { href: to("graph", { step: null }), "aria-label": "Close" }, "✕"),
    ),
    step.outage && h("div.callout", {}, h("strong", {}, "Outage"), h("p", {}, step.outage)),
    step.status === "failed" && job.error && h("pre.error", {}, job.error),
    findings.map(callout),
    facts([
      ["Step name", h("strong", {}, step.name)],
      ["Type", step.plugin ? `${step.type}, ${step.plugin.name} ${step.plugin.version}` : step.type],
      ["Status", badge(step.status)],
      step.failures > 0 && ["Failed elements", count(step.failures)],
      ["System watermark", instant(step.system_watermark), "All event times up to it are fully processed"],
      ["System watermark lag", time(step.system_lag_seconds), "The longest that an element has been waiting"],
      ["Data watermark", instant(step.data_watermark), "The estimate of how far the step's input is complete"],
      [
        "Data watermark lag",
        time(step.data_lag_seconds),
        "The latest event time of its input, less the data watermark",
      ],
      ["Bottleneck status", words(bottleneck?.status ?? "not a bottleneck")],
      !!bottleneck && ["Bottleneck cause", words(bottleneck.cause)],
      [
        "Max operation latency",
        `${time(latency.elements)} for elements${latency.window_expiry === null ? "" : `, ${time(latency.window_expiry)} for window expiry`}`,
        "Over the fused stage",
      ],
      ["Key parallelism", count(step.key_parallelism), "The approximate number of keys in use"],
      step.seconds_in_calls > 0 && [
        "Time in calls",
        time(step.seconds_in_calls),
        "Added up over all calls, which take no thread",
      ],
      ["Wall time", time(wall.total), "Its own, over all threads"],
    ]),
    h(
      "div.phases",
      {},
      facts(PHASES.map(([phase, label]) => [label, [bar(wall[phase] / wall.total), time(wall[phase])]])),
    ),
    step.windowing && windowing(step.windowing),
    collections("Input collections", job, step.inputs, details),
    collections("Output collections", job, step.outputs, details),
    step.partitions.length > 0 &&
      section(
        "Partitions",
        table(
          ["Partition", ">Backlog", "Watermark"],
          step.partitions.map((it) => [it.name, count(it.backlog), instant(it.watermark)]),
        ),
      ),
    section(
      "Optimized stages",
      table(
        ["Stage", "Starts at", "Status"],
        stages.map((it) => [
          h("a", { href: to("execution", { stage: it.number }) }, `Stage ${it.number}`),
          it.steps[0],
          badge(it.status),
        ]),
      ),
    ),
    sideInputs(
      job,
      members(job, step).map((member) => member.name),
    ),
    ...(details && step.type !== "Composite" ? pluginInfo(step, details) : []),
  ];
}

/** @param {Windowing} own */
function windowing(own) {
  /** @type {(label: string, seconds: number | null) => [string, string] | false} */
  const span = (label, seconds) => seconds !== null && [label, time(seconds)];
  return section(
    "Windowing",
    facts([
      ["Window function", words(own.function)],
      span("Window size", own.size_seconds),
      span("Window period", own.period_seconds),
      span("Start offset", own.start_offset_seconds),
      span("Gap", own.gap_seconds),
      own.function !== "global" && span("Allowed lateness", own.allowed_lateness_seconds),
      ["Accumulation mode", words(own.accumulation_mode)],
      ["Write amplification", count(own.write_amplification), "The windows that each element is in: size / period"],
    ]),
  );
}

/** @type {(title: string, job: Job, names: string[], details: Details | null) => Element} */
function collections(title, job, names, details) {
  const inBytes = param("unit") === "bytes";
  /** @param {number} rate */
  const show = (rate) => (inBytes ? `${size(rate)}/s` : `${short(rate)} elements/s`);
  const cards = job.collections
    .filter((it) => names.includes(it.name))
    .map(({ name, kind, elements, bytes }) => {
      const rates = details?.throughput[name];
      const own = rates?.[inBytes ? "bytes_per_second" : "elements_per_second"];
      return h(
        "div.card",
        {},
        h("h4", {}, name, kind !== "main" && h("span.tag", {}, words(kind))),
        rates && own && chart(rates.seconds, own, show, param("range") ? RECENT : Infinity),
        facts([
          ["Elements added", count(elements)],
          ["Estimated size", size(bytes)],
        ]),
      );
    });
  const switches = [
    choice("graph", "unit", inBytes ? "bytes" : null, [
      [null, "Elements/s"],
      ["bytes", "Bytes/s"],
    ]),
    job.seconds > RECENT &&
      choice("graph", "range", param("range"), [
        [null, "Whole job"],
        ["recent", "Last 2 min"],
      ]),
  ];
  return section(title, cards.length ? [h("div.switches", {}, switches), cards] : note("None: it is a source."));
}

/**
 * @param {Job} job
 * @param {string[]} steps
 */
function sideInputs(job, steps) {
  const read = job.side_inputs.filter((it) => steps.includes(it.consumer));
  const written = job.side_inputs.filter((it) => [it.view, ...it.producers].some((name) => steps.includes(name)));
  /** @type {(it: SideInput, heading: import("#dom.js").Child[]) => Element} */
  const card = (it, heading) =>
    h(
      "div.card",
      {},
      h("h4", {}, ...heading),
      facts([
        ["Time spent writing", time(it.seconds_writing)],
        ["Bytes written", size(it.bytes_written)],
        ["Time spent reading", time(it.seconds_reading)],
        ["Bytes read", size(it.bytes_read)],
      ]),
    );
  const cards = [
    ...read.map((it) => card(it, [`${it.name}, from `, it.producers.length ? stepLink(it.producers[0]) : NONE])),
    ...written
      .filter((it) => !read.includes(it))
      .map((it) => card(it, [`${it.name}, read by `, stepLink(it.consumer)])),
  ];
  return cards.length > 0 && section("Side input metrics", cards);
}
