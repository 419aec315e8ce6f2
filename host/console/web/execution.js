// Execution details: when each fused stage ran, and how busy it was.

import { plot } from "#chart.js";
import { h } from "#dom.js";
import { count, percent, time } from "#format.js";
import { badge, bar, callout, note, stepLink, table } from "#parts.js";
import { param, to } from "#route.js";

/**
 * Five times, evenly spread.
 * @param {number} seconds
 */
export const axis = (seconds) =>
  h(
    "div.axis",
    {},
    [0, 1, 2, 3, 4].map((at) => h("span", {}, time((seconds * at) / 4))),
  );

/**
 * @param {Job} job
 * @param {Rates[]} all For each stage.
 */
export function executionDetails(job, all) {
  const end = all[0].seconds.at(-1) || 1;
  const top = Math.max(0.01, ...all.map((stage) => Math.max(...stage.busy_threads)));
  const rows = job.stages.map((stage, at) => {
    const [{ seconds, busy_threads: busy }, isChosen] = [all[at], param("stage") === String(stage.number)];
    const [from, until] = [stage.began ?? end, stage.ended ?? end].map((it) => (100 * it) / end);
    const row = h(
      "a.row",
      {
        id: `stage:${stage.number}`,
        href: to("execution", { stage: isChosen ? null : stage.number }),
        "aria-current": isChosen,
      },
      h(
        "span.label",
        {},
        h("strong", {}, `Stage ${stage.number} `),
        badge(stage.status),
        h("span.kind", {}, stage.steps.join(", ")),
      ),
      h(
        "span.track.tall",
        {},
        h("span.active", { style: `left:${from}%;width:${Math.max(until - from, 0)}%` }),
        plot(`Busy threads of stage ${stage.number}`, seconds, busy, (it) => `${it.toFixed(2)} threads`, { top }),
      ),
      h("span.figure", {}, time(stage.busy_seconds)),
    );
    return h("div", {}, row, isChosen && steps(job, stage));
  });
  return h(
    "div.page",
    {},
    h("h2", {}, "Execution details"),
    note(
      `A stage is a run of steps that are fused: they share a thread, with no queue between them. The shade runs from its first element to the end of its input, and the line is how many threads it keeps busy, up to ${top.toFixed(2)}.`,
    ),
    h("div.timeline", {}, h("div.row.head", {}, h("span", {}, "Stage"), axis(end), h("span.figure", {}, "Busy")), rows),
  );
}

/** @type {(job: Job, stage: Stage) => Element} */
function steps(job, stage) {
  const own = job.steps.filter((step) => stage.steps.includes(step.name));
  const most = Math.max(...own.map((step) => step.wall_time.total));
  return h(
    "div.inset",
    {},
    job.findings.filter((finding) => stage.steps.includes(finding.step)).map(callout),
    table(
      ["Step", "Type", ">Elements in", ">In shuffle", ">Wall time", ""],
      own.map(({ name, type, elements_in: taken, wall_time: { total, shuffle } }) => [
        stepLink(name),
        type,
        count(taken),
        percent(shuffle / total || 0),
        time(total),
        bar(total / most),
      ]),
    ),
  );
}
