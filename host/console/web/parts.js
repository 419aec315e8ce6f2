// The pieces that several views are made of.

import { h } from "#dom.js";
import { words } from "#format.js";
import { to } from "#route.js";

/** @import { Child } from "#dom.js" */

const SIGNS = { failed: "✕", running: "▶", starting: "○", stopping: "◼", stopped: "◼", succeeded: "✓" };

/** @param {Status} status */
export const badge = (status) =>
  h(`span.status.${status}`, {}, h("span", { "aria-hidden": "true" }, `${SIGNS[status]}\ufe0e`), words(status));

/** @type {(title: string, ...body: Child[]) => Element} */
export const section = (title, ...body) => h("section", { "aria-label": title }, h("h3", {}, title), ...body);

/** @param {string} text */
export const note = (text) => h("p.note", {}, text);

/** @param {([string, Child, string?] | false)[]} rows Each label, its value, and perhaps its meaning. */
export function facts(rows) {
  const shown = rows.filter((row) => row !== false);
  return h(
    "dl",
    {},
    ...shown.map(([label, value, title]) => h("div", {}, h("dt", { title }, label), h("dd", {}, value))),
  );
}

/**
 * @param {string[]} headings One that starts with `>` has figures under it.
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  /** @type {(tag: string, at: number) => string} */
  const cell = (tag, at) => (headings[at].startsWith(">") ? `${tag}.figure` : tag);
  const head = headings.map((heading, at) => h(cell("th", at), { scope: "col" }, heading.replace(/^>/, "")));
  const body = rows.map((row) => h("tr", {}, ...row.map((value, at) => h(cell("td", at), {}, value))));
  return h("div.table", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/** @param {string} name */
export const stepLink = (name) => h("a", { href: to("graph", { step: name }) }, name);

/** @param {string} id */
export const traceLink = (id) => h("a.id", { href: to("trace", { id, span: null }), title: id }, id.slice(0, 12));

/** @param {number} share */
export const bar = (share) => h("span.bar", {}, h("span", { style: `width:${100 * (share || 0)}%` }));

/** @param {string} text With code between backticks. */
const prose = (text) =>
  h(
    "p",
    {},
    text.split("`").map((piece, at) => (at % 2 ? h("code", {}, piece) : piece)),
  );

/** @param {Finding} finding */
export function callout({ step, status, title, evidence, remedy }) {
  const heading = h("strong", {}, status ? "Bottleneck in " : "Diagnosis for ", stepLink(step), `: ${title}`);
  return h(
    "div.callout",
    {},
    heading,
    prose(`${evidence.charAt(0).toUpperCase()}${evidence.slice(1)}.`),
    prose(remedy),
  );
}

/**
 * Links that set one parameter of the URL.
 * @param {string} view
 * @param {string} name
 * @param {string | null} chosen
 * @param {[string | null, string][]} options Each value, with its label.
 */
export function choice(view, name, chosen, options) {
  /** @param {[string | null, string]} option */
  const link = ([value, label]) =>
    h("a", { href: to(view, { [name]: value }), "aria-current": value === chosen }, label);
  return h("span.choice", {}, options.map(link));
}

/**
 * A step, or the steps in a composite.
 * @param {Job} job
 * @param {Step} whole
 */
export const members = (job, whole) =>
  whole.type === "Composite" ? job.steps.filter((step) => step.name.startsWith(`${whole.name}/`)) : [whole];

/** @type {(job: Job, whole: Step) => Finding[]} */
export const findingsIn = (job, whole) =>
  job.findings.filter((finding) => members(job, whole).some((step) => step.name === finding.step));
