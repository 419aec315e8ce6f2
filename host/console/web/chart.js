// A rate over the job's time.

import { h } from "#dom.js";
import { time } from "#format.js";

/**
 * @param {string} label
 * @param {number[]} seconds One more than there are rates.
 * @param {number[]} rates
 * @param {(rate: number) => string} show
 * @param {{since?: number, top?: number}} bounds
 */
export function plot(label, seconds, rates, show, { since = 0, top = Math.max(...rates, 1e-9) } = {}) {
  const end = seconds.at(-1) ?? 0;
  /** @param {number} at */
  const x = (at) => (1000 * (seconds[at] - since)) / (end - since || 1);
  const line = rates.map((rate, at) => `${at ? "V" : `M${x(0)},`}${100 - (98 * rate) / top}H${x(at + 1)}`).join("");
  const readouts = rates.map((rate, at) =>
    h(
      "rect",
      { x: x(at), width: x(at + 1) - x(at), height: 100 },
      h("title", {}, `${show(rate)} at ${time(seconds[at + 1])}`),
    ),
  );
  return h(
    "svg.plot",
    { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
    h("path.area", { d: line && `${line}V100H${x(0)}Z` }),
    h("path.line", { d: line }),
    readouts,
  );
}

/**
 * A plot of the last `span` seconds, with its axes.
 * @param {number[]} allSeconds
 * @param {number[]} allRates
 * @param {(rate: number) => string} show
 * @param {number} span
 */
export function chart(allSeconds, allRates, show, span) {
  const end = allSeconds.at(-1) ?? 0;
  const first = Math.max(
    0,
    allSeconds.findLastIndex((at) => at <= end - span),
  );
  const [seconds, rates] = [allSeconds.slice(first), allRates.slice(first)];
  const [since, top] = [seconds[0] ?? 0, Math.max(...rates, 0)];
  return h(
    "figure.chart",
    {},
    h("span.top", {}, show(top)),
    plot(`Throughput, at most ${show(top)}`, seconds, rates, show, { since, top: top || 1 }),
    h("figcaption", {}, h("span", {}, time(since > 1e-3 ? since : 0)), h("span", {}, time(end))),
  );
}
