// Opens composites. Each scope comes laid out with its composites closed, and what is around an open one moves apart.

/** @typedef {{name: string, x: number, y: number, width: number, height: number, isOpen: boolean}} Box */
/** @typedef {{boxes: Box[], routes: [string, string, Point[]][], width: number, height: number}} Arrangement */

const PADDING = 28;
const HEADER = 56;

/**
 * Maps one coordinate, given by how much the boxes with each centre have grown.
 * @param {Point[]} growths
 */
function stretch(growths) {
  /** @type {Map<number, number>} */
  const most = new Map();
  growths.forEach(([centre, growth]) => most.set(centre, Math.max(growth, most.get(centre) ?? 0)));
  /** @param {number} at */
  return (at) => [...most].reduce((moved, [centre, growth]) => moved + (growth * (1 + Math.sign(at - centre))) / 2, at);
}

/**
 * A composite comes before the boxes in it.
 * @param {Graph} graph
 * @param {Set<string>} open
 * @param {string | null} composite
 * @returns {Arrangement}
 */
export function arrange(graph, open, composite = null) {
  const scope = graph.scopes.find((it) => it.composite === composite) ?? { boxes: [], routes: [] };
  const sized = scope.boxes.map(([name, centre]) => {
    const inside = open.has(name) ? arrange(graph, open, name) : null;
    const [width, height] = inside ? [inside.width, inside.height + HEADER] : graph.box;
    return { name, centre, inside, width, height };
  });
  const grown = sized.filter((box) => box.inside);
  const x = stretch(grown.map((box) => [box.centre[0], box.width - graph.box[0]]));
  const y = stretch(grown.map((box) => [box.centre[1], box.height - graph.box[1]]));
  const placed = sized.map((box) => ({
    ...box,
    x: x(box.centre[0]) - box.width / 2,
    y: y(box.centre[1] - graph.box[1] / 2),
  }));
  const turns = scope.routes.flatMap(([, , points]) => points.map((point) => x(point[0])));
  const left = Math.min(...placed.map((box) => box.x), ...turns) - PADDING;
  const top = Math.min(...placed.map((box) => box.y)) - PADDING;

  /** @type {Arrangement} */
  const all = {
    boxes: [],
    routes: scope.routes.map(([from, to, points]) => [from, to, points.map((it) => [x(it[0]) - left, y(it[1]) - top])]),
    width: Math.max(...placed.map((box) => box.x + box.width), ...turns) - left + PADDING,
    height: Math.max(...placed.map((box) => box.y + box.height)) - top + PADDING,
  };
  for (const { name, inside, width, height, ...corner } of placed) {
    const [dx, dy] = [corner.x - left, corner.y - top];
    all.boxes.push({ name, x: dx, y: dy, width, height, isOpen: inside !== null });
    all.boxes.push(...(inside?.boxes ?? []).map((box) => ({ ...box, x: box.x + dx, y: box.y + dy + HEADER })));
    for (const [from, to, points] of inside?.routes ?? []) {
      all.routes.push([from, to, points.map((point) => [point[0] + dx, point[1] + dy + HEADER])]);
    }
  }
  return all;
}
