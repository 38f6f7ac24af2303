// The cards of the page, in order. To add one, write a Panel and list it at the end of this file.

import { labelLinks, moduleLink, ofModule, processLink, share } from "./cells.js";
import { areas, chart, columns } from "./chart.js";
import { ago, bar, bytes, count, element, having, last, patch, percent, sum } from "./draw.js";
import { flameGraph, hotLines } from "./profile.js";
import { table } from "./table.js";

const NEARLY_FULL = 0.9;
/**
 * From what most needs a look. Running and idle are equal, or rows would trade places each second.
 * @type {Record<string, number>}
 */
const STATE_ORDER = {
  stopped: 0, silent: 1, preparing: 2, running: 3, idle: 3, unloaded: 4, ended: 4,
};

/** @param {Guest} guest */
const hasEnded = ({ state }) => STATE_ORDER[state] === STATE_ORDER.ended;

/** @param {Figures} figures */
const instructions = figures => figures.interpreted + figures.compiled;

/** @param {Figures} figures */
const fullness = figures => (figures.limit_bytes ? figures.memory_bytes / figures.limit_bytes : 0);

/**
 * @param {number} number
 * @param {string} one
 * @param {string} several
 */
const counted = (number, one, several) => `${count(number)} ${number === 1 ? one : several}`;

/** @type {Panel} */
const tiles = {
  id: "tiles",
  title: "",
  span: 12,
  show(body, { activity: { samples, process_count: processCount } }) {
    const now = last(samples);
    const traps = sum(samples.map(sample => sample.traps));
    /** @type {(id: string, name: string, figure: string, className?: string) => Node} */
    const tile = (id, name, figure, className = "") => element("div", "",
      element("dt", "", name), Object.assign(element("dd", className, figure), { id }));
    patch(body, element("dl", "",
      tile("rate", "Instructions a second", count(instructions(now) / now.seconds)),
      tile("compiled-share", "In compiled code", percent(now.compiled, instructions(now))),
      tile("process-count", "Processes", String(processCount)),
      tile("memory", "Linear memory", bytes(now.memory_bytes)),
      tile("trap-count", "Traps in 2 minutes", count(traps), traps ? "alarming" : "")));
  },
};

/**
 * @param {Sample[]} samples
 * @param {string} name
 * @param {string} colour
 * @param {(sample: Sample) => number} value
 */
const series = (samples, name, colour, value) => ({ name, colour, values: samples.map(value) });

/** @type {Panel} */
const tierChart = {
  id: "tier-chart",
  title: "Instructions a second",
  span: 4,
  show: (body, { activity: { samples } }) => chart(body, [
    series(samples, "Compiled", "compiled", sample => sample.compiled / sample.seconds),
    series(samples, "Interpreted", "interpreted", sample => sample.interpreted / sample.seconds),
  ], { mark: areas, format: count, summary: last }),
};

/** @type {Panel} */
const memoryChart = {
  id: "memory-chart",
  title: "Linear memory",
  span: 4,
  show(body, { activity: { samples, memories, guests } }) {
    const named = memories
      .map(({ pid, module, values }) => ({ name: pid ? `${module} (${pid})` : module, values }))
      .sort((left, right) => left.name.localeCompare(right.name))
      .map((memory, i) => ({ ...memory, colour: `memory-${i}` }));
    const rest = samples.map((sample, i) =>
      sample.memory_bytes - sum(named.map(({ values }) => values[i])));
    const others = { name: named.length ? "Others" : "Memory", colour: "others", values: rest };
    // A sum of limits would hide the one memory that is full; the table has each.
    const isOne = named.length === 1 && guests.filter(guest => guest.limit_bytes).length <= 1;
    const limits = isOne ? samples.map(sample => sample.limit_bytes) : [];
    chart(body, sum(rest) || !named.length ? [...named, others] : named,
      { mark: areas, format: bytes, summary: last, limits });
  },
};

/** @type {Panel} */
const compilerChart = {
  id: "compiler-chart",
  title: "Compilation and deoptimisation",
  span: 4,
  show: (body, { activity: { samples } }) => chart(body, [
    series(samples, "Compiled", "compiled", sample => sample.compilations),
    series(samples, "Failed", "alarming", sample => sample.failures),
    series(samples, "Deopts", "deopts", sample => sample.other_deopts),
    series(samples, "Deopts by a tracer", "others", sample => sample.tracer_deopts),
  ], { mark: columns, format: count, summary: sum }),
};

/** @param {Data} data */
const hasHeap = ({ activity: { samples } }) =>
  samples.some(sample => sample.heap_bytes || sample.allocated_bytes);

/** @type {Panel} */
const heapChart = {
  id: "heap-chart",
  title: "GC heap",
  span: 4,
  isShown: hasHeap,
  show: (body, { activity: { samples } }) => chart(body, [
    series(samples, "Live", "memory-0", sample => sample.live_bytes),
    series(samples, "New or free", "others", sample => sample.heap_bytes - sample.live_bytes),
  ], { mark: areas, format: bytes, summary: last }),
};

/** @type {Panel} */
const pauseChart = {
  id: "pause-chart",
  title: "GC pauses",
  span: 4,
  isShown: hasHeap,
  note: ({ activity: { samples } }) =>
    counted(sum(samples.map(sample => sample.collections)), "collection", "collections"),
  show: (body, { activity: { samples } }) => chart(body, [
    series(samples, "Paused", "deopts", sample => sample.paused_ns / 1e6),
  ], { mark: columns, format: ms => `${count(ms)} ms`, summary: sum }),
};

/** @type {Panel} */
const types = {
  id: "types",
  title: "Allocation",
  span: 4,
  isShown: hasHeap,
  note: ({ activity }) =>
    `sampled, last ${Math.min(activity.samples.length, activity.ranked_samples)} s`,
  show(body, { activity }) {
    const seconds = sum(activity.samples.slice(-activity.ranked_samples).map(one => one.seconds));
    table(body, activity.types, {
      columns: [{
        title: "Type", kind: "name", value: row => row.name,
        cell: row => [element("code", "", row.name), ...ofModule(row.module)],
      }, {
        title: "A second", kind: "number broad", value: row => row.bytes,
        cell: row => [bytes(row.bytes / seconds)],
      }],
      order: "A second",
      key: row => JSON.stringify([row.module, row.name]),
      pixels: 0,
      whenEmpty: "No allocation was sampled.",
    });
  },
};

/** @param {Data} data */
const hasRequests = ({ activity: { samples } }) => samples.some(sample => sample.requests > 0);

/** @type {Panel} */
const requestChart = {
  id: "request-chart",
  title: "Requests a second",
  span: 12,
  isShown: hasRequests,
  note({ activity: { samples } }) {
    const all = sum(samples.map(sample => sample.requests));
    const meanMs = sum(samples.map(sample => sample.request_ns)) / all / 1e6;
    return `${count(all)} in 2 minutes, of ${Number(meanMs.toPrecision(3))} ms on average`;
  },
  show: (body, { activity: { samples } }) => chart(body, [
    series(samples, "Answered", "compiled",
      sample => (sample.requests - sample.failed_requests) / sample.seconds),
    series(samples, "5xx or no answer", "alarming",
      sample => sample.failed_requests / sample.seconds),
  ], { mark: areas, format: count, summary: last }),
};

/**
 * @param {Guest} guest
 * @param {number} now
 */
function stateCell(guest, now) {
  const { state, failure } = guest;
  const word = element("span", `state ${failure ? "alarming" : state}`, failure || state);
  const age = element("span", "faint", ago((now - guest.last_unix_ns) / 1e9));
  return hasEnded(guest) ? [word, ", ", age] : [word];
}

/** @param {Guest} guest */
function memoryCell(guest) {
  if (!guest.limit_bytes) return ["–"];
  return [element("span", "gauge",
    bar({ [fullness(guest) > NEARLY_FULL ? "alarming" : "memory-0"]: fullness(guest) }),
    element("span", "", bytes(guest.memory_bytes), " ",
      element("span", "faint", `of ${bytes(guest.limit_bytes)}`)))];
}

/** @type {Panel} */
const processes = {
  id: "processes",
  title: "Processes",
  span: 12,
  note: ({ activity: { guests, guest_count: all, filtered_count: filtered } }) => [
    all > guests.length && `the first ${guests.length} of ${all}`,
    filtered && `--module-filter leaves out ${counted(filtered, "process", "processes")}`,
  ].filter(Boolean).join("; "),
  show(body, { activity: { guests, samples }, unix_ns: now }) {
    /** @type {(guest: Guest, text: string) => string[]} */
    const whileKnown = (guest, text) => [["running", "idle"].includes(guest.state) ? text : "–"];
    table(body, guests, {
      columns: [{
        title: "Module", kind: "name", value: guest => guest.module || "",
        cell: ({ module, labels }) => [
          module ? moduleLink(module) : element("span", "faint", "No module reported"),
          ...labelLinks(labels)],
      }, {
        title: "Pid", kind: "number titled", value: guest => String(guest.pid),
        cell: ({ pid }) => [pid ? processLink(pid) : "several"],
      }, {
        title: "State", kind: "word", cell: guest => stateCell(guest, now),
        value: guest => String(STATE_ORDER[guest.state]),
      }, {
        title: "Instructions/s", kind: "number broad titled", value: instructions,
        cell: guest => whileKnown(guest, count(instructions(guest) / last(samples).seconds)),
      }, {
        title: "Compiled", kind: "number titled",
        value: guest => guest.compiled / (instructions(guest) || 1),
        cell: guest => whileKnown(guest, percent(guest.compiled, instructions(guest))),
      }, {
        title: "Code", kind: "number titled", value: guest => guest.code_bytes,
        cell: guest => [guest.code_bytes ? bytes(guest.code_bytes) : "–"],
      }, { title: "Memory of its limit", kind: "memory", value: fullness, cell: memoryCell }],
      order: "State",
      key: ({ pid, module, labels }) => JSON.stringify([pid, module, labels]),
      pixels: 900,
      whenEmpty: "No VM is running now.",
    });
  },
};

/** @param {End} end */
function story({ cause, message, frames }) {
  const words = [element("b", "alarming", cause), " ", message.replace(/^exited with /, "")];
  if (!frames || !frames.length) return [...words, " ", element("span", "faint", "(no stack)")];
  // An exit's innermost frame is always the library's.
  if (cause !== "exit") words.push(" in ", element("code", "", frames[0][0]));
  const items = frames.map(([name, place, mark]) => element("li", "", element("code", "", name),
    " ", element("span", "faint", [place, mark && `(${mark})`].filter(Boolean).join(" "))));
  const stack = having(element("ol", "", ...items), { start: 0 });
  return [element("details", "", element("summary", "", ...words), stack)];
}

/** @type {Panel} */
const ends = {
  id: "ends",
  title: "Recent traps and exits",
  span: 12,
  note({ activity: { samples } }) {
    const unkept = sum(samples.map(sample => sample.unkept_ends));
    return unkept ? `${count(unkept)} more in 2 minutes came too fast to keep` : "";
  },
  show: (body, { activity, unix_ns: now }) => table(body, activity.ends, {
    columns: [
      { title: "Cause", kind: "name", value: end => `${end.cause} ${end.message}`, cell: story },
      {
        title: "Module", kind: "owner", value: end => end.module,
        cell: end => [moduleLink(end.module), ...labelLinks(end.labels)],
      }, {
        title: "Pid", kind: "number titled", value: end => String(end.pid),
        cell: ({ pid }) => [pid ? processLink(pid) : "several"],
      },
      {
        title: "Times", kind: "number titled", value: end => end.count,
        cell: end => [count(end.count)],
      }, {
        title: "Latest", kind: "number broad faint", value: end => end.unix_ns,
        cell: end => [ago((now - end.unix_ns) / 1e9)],
      },
    ],
    order: "Latest",
    key: end => String(end.number),
    pixels: 760,
    whenEmpty: "None since the exporter started.",
  }),
};

/**
 * @param {"functions" | "opcodes"} id
 * @param {string} title
 * @param {number} span
 * @returns {Panel}
 */
const ranking = (id, title, span) => ({
  id,
  title,
  span,
  note: ({ activity }) =>
    `by instructions, last ${Math.min(activity.samples.length, activity.ranked_samples)} s`,
  show(body, { activity }) {
    const rows = activity[id];
    const ranked = activity.samples.slice(-activity.ranked_samples);
    const seconds = sum(ranked.map(sample => sample.seconds));
    const total = sum(ranked.map(instructions));
    /** @param {Ranked} row */
    const name = row => row.source_name || row.name;
    /** @type {import("./table.js").Column<Ranked>[]} */
    const [names, shares, calls] = [{
      title: id === "functions" ? "Function" : "Opcode", kind: "name", value: name,
      cell: row => [element("code", "", name(row)), ...ofModule(row.module)],
    }, {
      title: "Share", kind: "share", value: row => row.instructions,
      cell: row => share(row.instructions, row.compiled, rows[0].instructions, total),
    }, {
      title: "Calls/s", kind: "number titled", value: row => row.calls,
      cell: row => [count(row.calls / seconds)],
    }];
    table(body, rows, {
      columns: id === "functions" ? [names, shares, calls] : [names, shares],
      order: "Share",
      key: row => JSON.stringify([row.module, row.name]),
      pixels: id === "functions" ? 480 : 0,
      whenEmpty: "No guest code ran.",
    });
  },
});

export const PANELS = [
  tiles,
  tierChart, memoryChart, compilerChart,
  heapChart, pauseChart, types,
  requestChart,
  processes,
  ends,
  ranking("functions", "Hot functions", 8), ranking("opcodes", "Opcode mix", 4),
  flameGraph,
  hotLines,
];
