// The cards that need `tapstat serve --profile`. The graph is that of `tapstat profile`.
/* global FlameGraph */

import { viewQuery } from "./address.js";
import { ofModule, share } from "./cells.js";
import { count, element, patch } from "./draw.js";
import { table } from "./table.js";

/** @type {{graph: FlameGraph, holder: Element, text: string, view: string} | undefined} */
let drawn;

/** @param {Data} data */
function note({ profile }) {
  if (!profile) return "";
  const lost = profile.lost ? `; the host lost ${count(profile.lost)}` : "";
  return `by CPU time, last ${profile.seconds} s, ${count(profile.samples)} samples${lost}`;
}

/** @type {Panel} */
export const flameGraph = {
  id: "flame-graph",
  title: "Flame graph",
  span: 12,
  note: data =>
    note(data) + (data.profile && data.profile.is_cut ? "; narrow frames are left out" : ""),
  show(body, { is_profiling: isProfiling, profile }) {
    if (!isProfiling) {
      patch(body, element("p", "faint", "Sampling is off. For a flame graph and hot lines, start " +
        "the exporter as ", element("code", "", "tapstat serve --profile"), "."));
    } else if (!profile || !profile.samples) {
      patch(body, element("p", "faint", profile ? "No sample fell in this view." : "Loading"));
    } else if (!drawn || drawn.text !== profile.graph || !drawn.holder.isConnected) {
      const file = new DOMParser().parseFromString(profile.graph, "image/svg+xml").documentElement;
      const holder = drawn ? drawn.holder : element("div", "flame");
      if (!holder.isConnected) body.replaceChildren(holder);
      if (drawn) drawn.graph.update(file);
      const graph = drawn ? drawn.graph : new FlameGraph(holder, file);
      if (drawn && drawn.view !== viewQuery()) graph.zoom(graph.frames[0]);
      drawn = { graph, holder, text: profile.graph, view: viewQuery() };
    }
  },
};

/** @param {Line} row */
function placeCell({ file, line }) {
  if (!file) return [element("span", "faint", "No line is known")];
  const start = file.lastIndexOf("/") + 1;
  return [element("code", "", file.slice(start) + (line ? `:${line}` : "")), " ",
    element("span", "whose faint", file.slice(0, start))];
}

/** @type {Panel} */
export const hotLines = {
  id: "lines",
  title: "Hot lines",
  span: 12,
  isShown: ({ profile }) => Boolean(profile && profile.samples),
  note,
  show(body, { profile }) {
    const { lines, samples } = /** @type {Profile} */ (profile);
    table(body, lines, {
      columns: [{
        title: "Function", kind: "name", value: row => row.function,
        cell: row => [element("code", "", row.function), ...ofModule(row.module)],
      }, {
        title: "Line", kind: "name", value: row => `${row.file}:${row.line}`, cell: placeCell,
      }, {
        title: "Share", kind: "share", value: row => row.samples,
        cell: row => share(row.samples, row.compiled, lines[0].samples, samples),
      }],
      order: "Share",
      key: row => JSON.stringify([row.module, row.function, row.file, row.line]),
      pixels: 640,
      whenEmpty: "No sample fell in guest code.",
    });
  },
};
