// The job graph.

import { arrange } from "#arrange.js";
import { h } from "#dom.js";
import { abridge, count, percent, short, sum, time, words } from "#format.js";
import { badge, findingsIn } from "#parts.js";
import { current, param, to } from "#route.js";

/** @import { Arrangement, Box } from "#arrange.js" */

/** A little less than half the space between two rows. */
const HALF_GAP = 20;

/**
 * @param {Job} job
 * @param {Graph} graph
 * @param {Step | undefined} chosen
 */
export function jobGraph(job, graph, chosen) {
  const steps = new Map([...job.steps, ...job.composites].map((step) => [step.name, step]));
  /** @type {(name?: string | null) => string[]} A name and those of its composites, the outermost first. */
  const lineage = (name) => (name ? [...lineage(steps.get(name)?.parent), name] : []);
  const wanted = [...current().params.getAll("open"), ...lineage(chosen?.parent)];
  const open = new Set(wanted.filter((name) => steps.get(name)?.type === "Composite"));
  const all = arrange(graph, open);
  const zoom = Math.min(2, Math.max(0.02, Number(param("zoom")) || 1));
  const boxes = all.boxes.flatMap((place) => {
    const step = steps.get(place.name);
    return step ? [box(job, step, place, open, chosen)] : [];
  });
  const canvas = h(
    "div.canvas",
    { style: `width:${all.width}px;height:${all.height}px;zoom:${zoom}` },
    edges(job, all, lineage, chosen),
    boxes,
  );
  return h(
    "div.graph",
    {},
    toolbar(job, all, zoom, open),
    h("div.scroller", { id: "graph", role: "group", "aria-label": "Job graph" }, canvas),
  );
}

/** @type {(job: Job, all: Arrangement, zoom: number, open: Set<string>) => Element} */
function toolbar(job, { width, height }, zoom, open) {
  const room = document.getElementById("graph") ?? { clientWidth: innerWidth * 0.6, clientHeight: innerHeight * 0.75 };
  const fit = Math.min(1, (room.clientWidth - 16) / width, (room.clientHeight - 16) / height);
  /** @type {(label: string, name: string, level: number) => Element} */
  const button = (label, name, level) =>
    h("a", { href: to("graph", { zoom: level.toPrecision(2) }), "aria-label": name }, label);
  const toggleAll = open.size
    ? { open: null, step: null }
    : { open: job.composites.map((it) => it.name), step: param("step") };
  return h(
    "form.toolbar",
    { "data-view": "graph" },
    h("input", {
      id: "find",
      name: "step",
      type: "search",
      list: "names",
      placeholder: "Find a step",
      "aria-label": "Find a step",
      value: param("step") ?? "",
    }),
    h(
      "datalist",
      { id: "names" },
      [...job.steps, ...job.composites].map((step) => h("option", { value: step.name })),
    ),
    h(
      "span.choice",
      {},
      button("−", "Zoom out", zoom / 1.25),
      button(percent(zoom), "Actual size", 1),
      button("+", "Zoom in", zoom * 1.25),
      button("Fit", "Fit", fit),
    ),
    job.composites.length > 0 &&
      h("span.choice", {}, h("a", { href: to("graph", toggleAll) }, open.size ? "Collapse all" : "Expand all")),
    h("span.legend", {}, h("span.key.side_input", {}, "Side input"), h("span.key.errors", {}, "Errors")),
  );
}

/** @type {(job: Job, step: Step, place: Box, open: Set<string>, chosen: Step | undefined) => Element} */
function box(job, step, { x, y, width, height, isOpen }, open, chosen) {
  const outputs = job.collections.filter((it) => step.outputs.includes(it.name) && it.kind !== "errors");
  const share = step.wall_time.total / sum(job.steps.map((it) => it.wall_time.total)) || 0;
  const [finding] = findingsIn(job, step);
  const alarm = step.outage ? "Outage" : finding && words(finding.status === "stuck" ? finding.status : finding.cause);
  const flow =
    step.status === "running"
      ? `${short(sum(outputs.map((it) => it.elements_per_second)))}/s`
      : `${short(sum(outputs.map((it) => it.elements)))} out`;
  const link = h(
    "a.step",
    {
      id: `step:${step.name}`,
      href: to("graph", { step: step.name, open: [...open] }),
      "aria-current": step === chosen,
      title: step.name,
    },
    h("strong", {}, abridge(step.parent ? step.name.slice(step.parent.length + 1) : step.name)),
    !isOpen && h("span.kind", {}, step.plugin ? `${step.plugin.name} ${step.plugin.version}` : step.type),
    h(
      "span.figures",
      {},
      badge(step.status),
      h("span", {}, flow),
      h("span", { title: `${percent(share)} of the job's wall time` }, time(step.wall_time.total)),
    ),
  );
  const toggled = isOpen ? [...open].filter((name) => name !== step.name) : [...open, step.name];
  const toggle = {
    id: `toggle:${step.name}`,
    href: to("graph", { open: toggled, step: step.name }),
    "aria-expanded": String(isOpen),
  };
  return h(
    `div.box.${isOpen ? "open" : ""}.${alarm && !isOpen ? "alarmed" : ""}.${step.status}`,
    { style: `left:${x}px;top:${y}px;width:${width}px;height:${height}px;--share:${100 * share}%` },
    link,
    step.type === "Composite" &&
      h("a.toggle", { ...toggle, "aria-label": `${isOpen ? "Collapse" : "Expand"} ${step.name}` }, isOpen ? "−" : "+"),
    !isOpen &&
      h(
        "span.flags",
        {},
        alarm && h("span.alarm", {}, alarm),
        step.failures > 0 && h("span.failures", {}, `${count(step.failures)} failed`),
      ),
  );
}

/** @type {(job: Job, all: Arrangement, lineage: (name: string) => string[], chosen: Step | undefined) => Element} */
function edges(job, all, lineage, chosen) {
  const boxes = new Map(all.boxes.map((it) => [it.name, it]));
  const routes = new Map(all.routes.map(([from, to, points]) => [`${from}\n${to}`, points]));
  /** @param {string[]} names */
  const shown = (names) => names.map((name) => boxes.get(name)).find((it) => it && !it.isOpen);
  /** @type {Map<string, Element>} */
  const paths = new Map();
  for (const { name, kind, step, readers } of job.collections) {
    for (const reader of readers) {
      const [above, below] = [lineage(step), lineage(reader)];
      const [from, to] = [shown(above), shown(below)];
      if (!from || !to || from === to) continue;
      const level = above.findIndex((it, at) => it !== below[at]);
      const route = routes.get(`${above[level]}\n${below[level]}`);
      const isChosen = [from.name, to.name].includes(chosen?.name ?? "");
      /** @type {Point} */
      const start = [
        from.x + from.width * (kind === "errors" ? 0.8 : kind === "tagged" ? 0.3 : 0.5),
        from.y + from.height,
      ];
      /** @type {Point[]} An edge with no route is a stub until one of its ends is chosen. */
      const points =
        route || isChosen
          ? [start, ...across(start, route ?? [], to.x + to.width / 2), [to.x + to.width / 2, to.y - 2]]
          : [start, [start[0] + 14, start[1] + 22]];
      const path = h(
        `path.edge.${kind}.${isChosen ? "chosen" : ""}`,
        { d: curve(points) },
        h("title", {}, `${name} → ${reader}`),
      );
      paths.set(`${from.name}\n${to.name}\n${kind}`, path);
      if (!route && !isChosen)
        paths.set(from.name, h("text", { x: start[0] + 20, y: start[1] + 26 }, to.name.slice(0, 12)));
    }
  }
  const arrow = {
    id: "arrow",
    viewBox: "0 0 8 8",
    refX: 7,
    refY: 4,
    markerWidth: 8,
    markerHeight: 8,
    orient: "auto",
    markerUnits: "userSpaceOnUse",
  };
  const size = { width: all.width, height: all.height, "aria-hidden": "true" };
  return h("svg", size, h("defs", {}, h("marker", arrow, h("path", { d: "M0,0L8,4L0,8Z" }))), [...paths.values()]);
}

/**
 * An edge turns only between rows, so that it passes over no taller box.
 * @type {(start: Point, route: Point[], endX: number) => Point[]}
 */
function across([startX, startY], route, endX) {
  const [first, last] = [route[0], route[route.length - 1]];
  if (!first || first[1] < startY) return route;
  return [[startX, first[1] - HALF_GAP], ...(route.length > 1 ? route : []), [endX, last[1] + HALF_GAP]];
}

/** @param {Point[]} points */
function curve([first, ...rest]) {
  const pieces = rest.map(([x, y], at) => {
    const [fromX, fromY] = rest[at - 1] ?? first;
    return `C${fromX},${(fromY + y) / 2} ${x},${(fromY + y) / 2} ${x},${y}`;
  });
  return `M${first}${pieces.join("")}`;
}

/**
 * The arrow keys go to the nearest box in their direction.
 * @param {KeyboardEvent} event
 */
export function moveFocus(event) {
  const direction = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] }[event.key];
  if (!direction || event.altKey || !(event.target instanceof Element) || !event.target.matches("a.step")) return;
  const here = event.target.getBoundingClientRect();
  const others = [...document.querySelectorAll("a.step")].map((link) => {
    const { x, y } = link.getBoundingClientRect();
    return {
      link,
      ahead: (x - here.x) * direction[0] + (y - here.y) * direction[1],
      away: Math.hypot(x - here.x, y - here.y),
    };
  });
  const [nearest] = others.filter((it) => it.ahead > 1).sort((a, b) => 2 * a.away - a.ahead - (2 * b.away - b.ahead));
  if (nearest?.link instanceof HTMLElement) nearest.link.focus();
  event.preventDefault();
}
