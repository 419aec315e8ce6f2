// The frame around the views, and what makes them change.

import * as data from "#data.js";
import { h, update } from "#dom.js";
import { executionDetails } from "#execution.js";
import { time } from "#format.js";
import { jobGraph, moveFocus } from "#graph.js";
import { jobInfo } from "#job-info.js";
import { badge, note } from "#parts.js";
import { current, param, to } from "#route.js";
import { stepInfo } from "#step-info.js";
import { traceList } from "#trace-list.js";
import { traceView } from "#trace.js";

const REFRESH_MILLIS = 2_000;
const TABS = { graph: "Job graph", execution: "Execution details", traces: "Trace explorer" };

/** The latest drawing that has begun. An earlier one that ends later is dropped. */
let turn = 0;
let lastChosen = "";

/**
 * @param {Job} job
 * @param {boolean} isAskedFor Whether the user has done something, and not just time has passed.
 */
async function view(job, isAskedFor) {
  switch (current().view) {
    case "execution": {
      const all = await data.execution();
      return all && executionDetails(job, all);
    }
    case "traces":
      return data.traces(!isAskedFor).then((all) => all && traceList(all));
    case "trace": {
      const given = (param("id") ?? "").trim().toLowerCase();
      const id = given.match(/[\da-f]{32}/)?.[0] ?? given;
      return traceView(id, id ? await data.trace(id) : null);
    }
  }
  const [steps, wanted] = [[...job.steps, ...job.composites], param("step")];
  const chosen =
    steps.find((it) => it.name === wanted) ??
    steps.find((it) => wanted && it.name.toLowerCase().includes(wanted.toLowerCase()));
  const [graph, details] = await Promise.all([data.graph(), chosen ? data.details(chosen.name) : null]);
  const info = chosen
    ? stepInfo(job, chosen, details)
    : [param("step") && note(`The job has no step “${param("step")}”.`), ...jobInfo(job)];
  const panel = h(
    "aside",
    { id: `panel:${chosen?.name ?? ""}`, tabindex: -1, "aria-label": chosen ? "Step info" : "Job info" },
    ...info,
  );
  return h(
    "div.split",
    {},
    h("button.skip", { type: "button" }, "Skip the graph"),
    graph ? jobGraph(job, graph, chosen) : h("div.graph"),
    panel,
  );
}

function tokenForm() {
  const input = h("input", { name: "token", type: "password", autocomplete: "off", autofocus: true });
  const advice =
    "This job is served beyond loopback. Its token is DOFN_TOKEN, or else in consoles/ in dofn's cache folder.";
  return h(
    "div.page",
    {},
    h("h2", {}, "The job's token"),
    note(advice),
    h("div.filters", {}, h("form", {}, h("label", {}, "Token", input), h("button", {}, "Open"))),
  );
}

/** @param {Job | null} job */
const hasEnded = (job) => ["succeeded", "failed", "stopped"].includes(job?.status ?? "");

/** @param {Job | null} job */
function header(job) {
  const shown = current().view === "trace" ? "traces" : current().view;
  const tabs = Object.entries(TABS).map(([name, label]) =>
    h("a", { href: `#/${name}`, "aria-current": name === shown && "page" }, label),
  );
  const live = data.connection.isLost ? "The job cannot be reached. These are its last figures." : "Live";
  const state = data.isSaved ? "Saved report" : hasEnded(job) ? "The job has ended" : live;
  return h(
    "header.top",
    {},
    h("span.brand", {}, "dofn"),
    job && [
      h("h1", {}, job.name),
      (hasEnded(job) || !data.connection.isLost) && badge(job.status),
      h("span.note", {}, time(job.seconds)),
    ],
    h("nav", { "aria-label": "Views" }, tabs),
    h(data.connection.isLost ? "span.state.lost" : "span.state", { role: "status" }, state),
  );
}

/** @param {boolean} isAskedFor */
async function draw(isAskedFor) {
  const [own, job] = [++turn, await data.job()];
  const content = data.connection.needsToken ? tokenForm() : job && (await view(job, isAskedFor));
  const [app, focused] = [document.getElementById("app"), document.activeElement?.id];
  if (own !== turn || !app) return;
  const isStale = data.connection.isLost && !hasEnded(job);
  const missing = h(
    "div.page",
    {},
    note("This view was not loaded while the job ran. --report FILE.html saves them all."),
  );
  update(
    app,
    h(
      "div",
      { id: "app" },
      header(job),
      h(isStale ? "main.stale" : "main", { id: `${current().view}-view` }, content ?? missing),
    ),
  );
  document.title = job ? `${job.name} · dofn` : "dofn";
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });

  const chosen =
    document.querySelector("a.step[aria-current], a.row[aria-current]") ?? document.querySelector("a.step");
  const place = `${chosen?.id} ${param("zoom")}`;
  if (place !== lastChosen) chosen?.scrollIntoView({ block: "nearest", inline: lastChosen ? "nearest" : "center" });
  lastChosen = chosen ? place : "";
}

/** @param {HTMLFormElement} form */
function submit(form) {
  const fields = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  const target = form.dataset.view ? to(form.dataset.view, fields) : location.hash;
  if ("token" in fields) sessionStorage.setItem("token", fields.token.trim());
  if (target === location.hash) draw(true);
  else location.hash = target;
}

addEventListener("hashchange", () => draw(true));
addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target instanceof HTMLFormElement) submit(event.target);
});
addEventListener("change", ({ target }) => {
  const form = target instanceof Element && target.closest("form");
  if (form && form.dataset.view !== "trace") submit(form);
});
addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.matches(".skip")) document.querySelector("aside")?.focus();
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && current().view === "graph") location.hash = to("graph", { step: null });
  moveFocus(event);
});

await draw(true);
while (!data.isSaved) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLIS));
  if (!document.hidden && !data.connection.needsToken) await draw(false);
}
