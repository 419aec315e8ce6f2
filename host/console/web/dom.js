// Makes elements, and brings the page in line with them. Text only ever becomes text nodes, so nothing is parsed as markup.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */

const SVG = new Set(["svg", "path", "rect", "title", "defs", "marker", "text"]);

/**
 * @param {string} selector A tag and its classes, as in `div.box.open`.
 * @param {Record<string, string | number | boolean | null | undefined>} attributes
 * @param {Child[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  element.append(...children.flat(2).filter((child) => typeof child === "string" || child instanceof Node));
  return element;
}

/**
 * Changes only what differs, so that a refresh keeps the focus, the selection and the scroll positions.
 * @param {Element} shown
 * @param {Element} wanted
 */
export function update(shown, wanted) {
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const value = "value" in wanted ? wanted.value : null;
  const [before, after] = [[...shown.childNodes], [...wanted.childNodes]];
  after.forEach((next, at) => {
    const old = before[at];
    if (!old) shown.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (old instanceof Element && next instanceof Element) {
      if (old.id === next.id) update(old, next);
      else old.replaceWith(next);
    } else if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
  });
  before.slice(after.length).forEach((old) => old.remove());
  if (shown.matches("input, select") && shown !== document.activeElement) Object.assign(shown, { value });
}
