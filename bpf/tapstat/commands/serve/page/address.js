// The address holds all that a reader chooses: the view, and each table's order and length.

import { element, having } from "./draw.js";

/** The arguments that choose guests. The exporter gets these, and no others. */
export const VIEW = ["pid", "module", "label"];
export const NO_VIEW = { pid: "", module: "", label: "" };

/** @param {string} name */
export const chosen = name => new URLSearchParams(location.search).get(name) || "";

/** @param {Iterable<[string, string]>} pairs */
function query(pairs) {
  const given = new URLSearchParams([...pairs].filter(([, value]) => value));
  return String(given) && `?${given}`;
}

export const viewQuery = () => query(VIEW.map(name => [name, chosen(name)]));

/** @param {Record<string, string>} changes an empty value removes its argument */
export const addressWith = changes => location.pathname +
  query(new Map([...new URLSearchParams(location.search), ...Object.entries(changes)]));

/**
 * @param {string} className
 * @param {Record<string, string>} changes
 * @param {(Node | string)[]} children
 */
export const link = (className, changes, ...children) =>
  having(element("a", className, ...children), { href: addressWith(changes) });
