// The panel beside the graph while no step is chosen.

import { h } from "#dom.js";
import { count, instant, percent, sum, time } from "#format.js";
import { badge, bar, callout, facts, note, section, stepLink, table } from "#parts.js";

const COSTLIEST = 15;

/** @param {Job} job */
export function jobInfo(job) {
  const total = sum(job.steps.map((step) => step.wall_time.total));
  const costly = job.steps.toSorted((a, b) => b.wall_time.total - a.wall_time.total).slice(0, COSTLIEST);
  const failing = job.steps.filter((step) => step.failures > 0);
  const outages = job.steps.filter((step) => step.outage);
  return [
    h("header", {}, h("h2", {}, "Job info")),
    facts([
      ["Status", badge(job.status)],
      ["Type", job.is_streaming ? "Streaming" : "Batch"],
      ["Start time", instant(job.started)],
      ["Elapsed time", time(job.seconds)],
      job.status === "running" && job.progress !== null && ["Input read", percent(job.progress)],
      ["Workers", count(job.workers)],
      ["Wall time", time(total), "Of all steps, over all threads"],
    ]),
    job.error && h("pre.error", {}, job.error),
    section(
      "Bottlenecks and diagnoses",
      outages.map((step) =>
        h("div.callout", {}, h("strong", {}, "Outage in ", stepLink(step.name)), h("p", {}, step.outage)),
      ),
      job.findings.length + outages.length ? job.findings.map(callout) : note("None."),
    ),
    section(
      job.steps.length > COSTLIEST ? `Wall time of the ${COSTLIEST} costliest steps` : "Wall time by step",
      table(
        ["Step", "", ">Share", ">Wall time"],
        costly.map(({ name, wall_time: own }) => [
          stepLink(name),
          bar(own.total / total),
          percent(own.total / total || 0),
          time(own.total),
        ]),
      ),
    ),
    failing.length > 0 &&
      section(
        "Failed elements",
        table(
          ["Step", ">Failed"],
          failing.map((step) => [stepLink(step.name), count(step.failures)]),
        ),
      ),
  ];
}
