// Build and update the page. A string only ever becomes a text node or an attribute's value.

const SVG_TAGS = new Set(["svg", "path", "rect", "line", "title"]);
const HANDLERS = ["onclick", "onpointermove", "onpointerleave"];

export const $ = (selector, within = document) => within.querySelector(selector);

/** `h("td.number", {title}, child, ...)`. The attributes are optional; empty children are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (isPresent(value)) node.setAttribute(name, value);
  }
  node.append(...rest.flat(Infinity).filter(isPresent));
  return node;
}

/** Give `parent` these children, touching only what differs, so that focus, a selection or a click survives. */
export function show(parent, ...children) {
  patchChildren(parent, h("div", children));
}

export const button = (label, onclick) => h("button", { type: "button", onclick }, label);
export const badge = (label, tone) => h(`span.badge.${tone}`, label);
export const nothing = (text) => h("p.nothing", text);

export function table(headings, rows) {
  const head = h("thead", h("tr", headings.map((heading) => h("th", heading))));
  return h("div.scroll", h("table", head, h("tbody", rows.map((cells) => h("tr", cells.map((cell) => h("td", cell)))))));
}

/** A stacked bar of `[amount, tone]` parts. */
export function bar(total, parts) {
  let before = 0;
  const percent = (amount) => `${(100 * amount) / (total || 1)}%`;
  const rects = parts.map(([amount, tone]) => {
    const x = percent(before);
    before += amount;
    return h(`rect.${tone}`, { x, width: percent(Math.max(0, amount)), height: "100%" });
  });
  return h("svg.bar", { "aria-hidden": true }, rects);
}

function isPresent(value) {
  return value !== undefined && value !== null && value !== false && value !== "";
}

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  wanted.forEach((node, place) => (parent.childNodes[place] ? patch(parent.childNodes[place], node) : parent.append(node)));
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patch(node, model) {
  if (node.nodeName !== model.nodeName) return node.replaceWith(model);
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  for (const handler of HANDLERS) node[handler] = model[handler];
  patchChildren(node, model);
}
