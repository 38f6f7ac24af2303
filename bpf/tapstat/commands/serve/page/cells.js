// What several tables show alike: whose a row is, and its share.

import { NO_VIEW, chosen, link } from "./address.js";
import { bar, element, having, percent } from "./draw.js";

/** A container's or a build's id is known by its start, as in docker and git. */
const LONG_ID = /^([0-9a-f]{12})[0-9a-f]{8,}$/;

/** @param {number} pid */
export const processLink = pid => link("", { ...NO_VIEW, pid: String(pid) }, String(pid));

/**
 * It narrows the view, so a tenant's module stays that tenant's.
 * @param {string} module
 */
export const moduleLink = module => link("", { module }, module);

/** @param {string | undefined} module is left out once the whole view is about it */
export const ofModule = module =>
  (module && !chosen("module") ? [" ", element("span", "whose", moduleLink(module))] : []);

/** @param {Labels} labels */
export const labelLinks = (labels = {}) => Object.entries(labels).flatMap(([key, value]) => [
  " ",
  having(link("chip", { ...NO_VIEW, label: `${key}=${value}` },
    `${key}=${value.replace(LONG_ID, "$1")}`), { title: `${key}=${value}` }),
]);

/**
 * A bar that the largest row fills, in the colours of the tiers, and a percentage of the total.
 * @param {number} amount
 * @param {number} compiled the part of the amount
 * @param {number} largest
 * @param {number} total
 */
export const share = (amount, compiled, largest, total) => [element("span", "gauge",
  bar({ compiled: compiled / largest, interpreted: (amount - compiled) / largest }),
  element("span", "", percent(Math.min(amount, total), total)))];
