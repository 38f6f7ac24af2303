// Numbers as text, and text as elements. A guest's text only ever enters as a text node.

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} units
 */
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return `${Number(value.toPrecision(3))}${units[unit]}`;
}

/** @param {number} value */
export const count = value => scaled(value, 1000, ["", " k", " M", " G", " T"]);

/** @param {number} value */
export const bytes = value => scaled(value, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);

/**
 * @param {number} part
 * @param {number} whole
 */
export const percent = (part, whole) => (whole ? `${(100 * part / whole).toFixed(1)}%` : "–");

/** @param {number} seconds */
export function ago(seconds) {
  if (seconds < 120) return `${Math.max(Math.round(seconds), 0)} s ago`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min ago`;
  if (seconds < 172800) return `${Math.floor(seconds / 3600)} h ago`;
  return `${Math.floor(seconds / 86400)} days ago`;
}

/** @param {number[]} values */
export const sum = values => values.reduce((total, value) => total + value, 0);

/**
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @template T
 * @param {T[]} items
 */
export const last = items => items[items.length - 1];

/**
 * @template {Element} T
 * @param {T} made
 * @param {Record<string, string | number>} attributes
 */
export function having(made, attributes) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  return made;
}

/** @param {Record<string, number>} parts each colour's class, and its share of the width */
export function bar(parts) {
  const made = element("span", "bar");
  for (const [colour, share] of Object.entries(parts)) {
    made.appendChild(element("span", colour)).style.width = `${100 * share}%`;
  }
  return made;
}

/** @param {Node} node */
const keyOf = node => (node instanceof Element ? node.getAttribute("data-key") : null);

/**
 * @param {Node} old
 * @param {Node} made
 */
function update(old, made) {
  if (!(old instanceof Element && made instanceof Element)) {
    if (old.nodeValue !== made.nodeValue) old.nodeValue = made.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !made.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of made.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy refuses a style that is set as an attribute.
    if (name === "style") /** @type {HTMLElement} */ (old).style.cssText = value;
    else old.setAttribute(name, value);
  }
  patch(old, ...made.childNodes);
}

/**
 * Like replaceChildren, but it changes only what differs, so that focus and open stacks survive.
 * An element with a data-key keeps its identity when it moves.
 * @param {Element} parent
 * @param {(Node | string)[]} children
 */
export function patch(parent, ...children) {
  const keyed = new Map([...parent.children].map(child => [keyOf(child), child]));
  children.forEach((child, index) => {
    const made = typeof child === "string" ? document.createTextNode(child) : child;
    const here = parent.childNodes[index] || null;
    const key = keyOf(made);
    const old = key === null ? here : keyed.get(key);
    keyed.delete(key);
    const isReused = old && old.nodeName === made.nodeName && keyOf(old) === key;
    if (old && isReused) update(old, made);
    const placed = old && isReused ? old : made;
    if (placed !== here) parent.insertBefore(placed, here);
  });
  for (const rest of [...parent.childNodes].slice(children.length)) rest.remove();
}
