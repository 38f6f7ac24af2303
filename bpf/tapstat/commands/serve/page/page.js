// Asks the exporter for its figures each second, and puts them on the page.

import {
  ago, areas, barCell, bytes, chart, columns, count, element, nameCell, percent, sum,
} from "./draw.js";

/**
 * What activity.c and ledger.c send.
 *
 * @typedef {{seconds: number, interpreted: number, compiled: number, compilations: number,
 *   failures: number, tracer_deopts: number, other_deopts: number, traps: number,
 *   memory_bytes: number, unix_ns: number}} Sample
 * @typedef {{labels: string[], source_name?: string, instructions: number, compiled: number,
 *   calls: number}} Ranked
 * @typedef {{module: string, reason: string, count: number, age_seconds: number}} Trap
 * @typedef {{pid: number, is_uncounted: boolean, modules: string[], module_count: number,
 *   interpreted: number, compiled: number, memory_bytes: number, limit_bytes: number,
 *   code_bytes: number}} Process
 * @typedef {{samples: Sample[], ranked_samples: number, opcodes: Ranked[], functions: Ranked[],
 *   traps: Trap[], processes: Process[], process_count: number}} Activity
 * @typedef {{host: string, release: string, activity: Activity, only_binary: string | null,
 *   lost: number, attach_errors: number, skipped: Record<string, number>,
 *   dropped: Record<string, number>, unix_ns: number}} Data
 */

const PAUSE_MS = 1000;
const PATIENCE_MS = 5000;
const NEARLY_FULL = 0.9;
const FORBIDDEN = 403;
const NO_ANSWER = "No answer from the exporter; trying again";

/** @param {string} id */
const byId = id => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {{interpreted: number, compiled: number}} tiers */
const instructions = tiers => tiers.interpreted + tiers.compiled;

/**
 * @template T
 * @param {T[]} items
 */
const last = items => items[items.length - 1];

/**
 * @param {string} id of a table's body
 * @param {HTMLElement[][]} rows
 * @param {string} whenEmpty
 */
function fill(id, rows, whenEmpty) {
  const note = Object.assign(element("td", "faint", whenEmpty), { colSpan: 2 });
  const shown = rows.length ? rows : [[note]];
  byId(id).replaceChildren(...shown.map(cells => element("tr", "", ...cells)));
}

/** @param {Activity} activity */
function showTiles({ samples, process_count: processCount }) {
  const now = last(samples);
  const traps = sum(samples.map(sample => sample.traps));
  byId("rate").textContent = count(instructions(now) / now.seconds);
  byId("compiled-share").textContent = percent(now.compiled, instructions(now));
  byId("process-count").textContent = String(processCount);
  byId("memory").textContent = bytes(now.memory_bytes);
  byId("trap-count").textContent = count(traps);
  byId("trap-count").classList.toggle("alarming", traps > 0);
}

/** @param {Activity} activity */
function showCharts({ samples }) {
  /**
   * @param {string} name
   * @param {string} colour
   * @param {(sample: Sample) => number} value
   */
  const series = (name, colour, value) => ({ name, colour, values: samples.map(value) });
  chart(byId("tier-chart"), [
    series("Compiled", "compiled", sample => sample.compiled / sample.seconds),
    series("Interpreted", "interpreted", sample => sample.interpreted / sample.seconds),
  ], { mark: areas, format: count, summary: last });
  chart(byId("compiler-chart"), [
    series("Compiled", "compilations", sample => sample.compilations),
    series("Failed", "failures", sample => sample.failures),
    series("Deopts", "other-deopts", sample => sample.other_deopts),
    series("Deopts by a tracer", "tracer-deopts", sample => sample.tracer_deopts),
  ], { mark: columns, format: count, summary: sum });
  chart(byId("memory-chart"), [series("Memory", "memory", sample => sample.memory_bytes)],
    { mark: areas, format: bytes });
}

/** @param {Activity} activity */
function showRankings({ samples, ranked_samples: rankedSamples, functions, opcodes }) {
  const ranked = samples.slice(-rankedSamples);
  const seconds = sum(ranked.map(sample => sample.seconds));
  const total = sum(ranked.map(instructions));
  /**
   * @param {Ranked} row
   * @param {Ranked[]} rows
   */
  const share = (row, [first]) => [
    barCell({
      compiled: row.compiled / first.instructions,
      interpreted: (row.instructions - row.compiled) / first.instructions,
    }),
    element("td", "number", percent(Math.min(row.instructions, total), total)),
  ];
  fill("functions", functions.map(row => [
    nameCell("code", row.source_name || row.labels[1]),
    nameCell("faint optional", row.labels[0]),
    ...share(row, functions),
    element("td", "number optional", count(row.calls / seconds)),
  ]), "No guest code ran.");
  fill("opcodes", opcodes.map(row => [nameCell("code", row.labels[0]), ...share(row, opcodes)]),
    "No guest code ran.");
  for (const period of document.querySelectorAll(".period")) {
    period.textContent = `last ${ranked.length} s`;
  }
}

/**
 * @param {Process} process
 * @param {number} seconds
 */
function processCells(process, seconds) {
  const more = process.module_count - process.modules.length;
  const fullness = process.limit_bytes ? process.memory_bytes / process.limit_bytes : 0;
  const rate = process.is_uncounted ? "preparing" : count(instructions(process) / seconds);
  return [
    element("td", "faint", String(process.pid)),
    nameCell("", process.modules.join(", ") + (more ? ` and ${more} more` : "")),
    element("td", "number", rate),
    element("td", "number optional", percent(process.compiled, instructions(process))),
    element("td", "number optional", bytes(process.code_bytes)),
    element("td", "number", bytes(process.memory_bytes)),
    barCell({ [fullness > NEARLY_FULL ? "alarming" : "memory"]: fullness }, "optional"),
    element("td", "faint optional", process.limit_bytes ? bytes(process.limit_bytes) : "–"),
  ];
}

/** @param {Activity} activity */
function showLists({ samples, processes, process_count: processCount, traps }) {
  fill("processes", processes.map(process => processCells(process, last(samples).seconds)),
    "No VM is running now.");
  byId("process-note").textContent =
    processCount > processes.length ? `the first ${processes.length}` : "";
  fill("traps", traps.map(trap => [
    nameCell("", trap.reason),
    nameCell("faint name optional", trap.module),
    element("td", "number pid", `× ${count(trap.count)}`),
    element("td", "number faint", ago(trap.age_seconds)),
  ]), "None since the exporter started.");
}

/** @param {Record<string, number>} counts */
const byReason = counts => Object.entries(counts).filter(([, number]) => number > 0)
  .map(([reason, number]) => `${count(number)} (${reason.replace(/_/g, " ")})`).join(", ");

/** @param {Data} data */
function showNotice({ lost, attach_errors: attachErrors, skipped, dropped }) {
  const sentences = [];
  if (byReason(skipped)) {
    sentences.push(`Processes left out: ${byReason(skipped)}. No VM among them is shown.`);
  }
  if (lost) sentences.push(`Lost events: ${count(lost)}. The figures leave them out.`);
  if (byReason(dropped)) sentences.push(`Dropped updates: ${byReason(dropped)}.`);
  if (attachErrors) {
    sentences.push(`Failed attaches: ${attachErrors}. tapstat's standard error has the causes.`);
  }
  byId("notice").textContent = sentences.join(" ");
  byId("notice").hidden = sentences.length === 0;
}

/** @param {Data} data */
function show(data) {
  const { activity, only_binary: onlyBinary } = data;
  document.title = `${data.host} · tapstat`;
  byId("host").textContent = `${data.release} on ${data.host}`;
  showNotice(data);

  // What has just ended stays on show for as long as the charts reach back.
  const isEmpty = activity.process_count === 0 && !activity.samples.some(instructions);
  byId("welcome").hidden = !isEmpty;
  byId("welcome-title").textContent =
    byReason(data.skipped) ? "No VM could be observed" : "No VM is running";
  byId("program").textContent = onlyBinary || "tapvm";
  byId("scope").textContent = onlyBinary
    ? "This exporter was started with --binary, so it watches only that file."
    : "Programs that embed libtapvm appear too, and so do VMs in containers.";
  byId("figures").hidden = isEmpty || activity.samples.length === 0;
  if (!byId("figures").hidden) {
    for (const part of [showTiles, showCharts, showRankings, showLists]) part(activity);
  }
}

/** @returns {Promise<Data | string>} the figures, or why there are none */
async function ask() {
  const patience = new AbortController();
  setTimeout(() => patience.abort(), PATIENCE_MS);
  try {
    const response = await fetch("page/data.json", { signal: patience.signal });
    if (response.status === FORBIDDEN) return await response.text();
    return response.ok ? await response.json() : NO_ANSWER;
  } catch (error) {
    return NO_ANSWER;
  }
}

async function refresh() {
  const data = await ask();
  setTimeout(refresh, PAUSE_MS);
  document.body.classList.toggle("stale", typeof data === "string");
  const status = typeof data === "string" ? data : "Live";
  if (byId("status").textContent !== status) byId("status").textContent = status;
  if (typeof data !== "string") show(data);
}

refresh();
