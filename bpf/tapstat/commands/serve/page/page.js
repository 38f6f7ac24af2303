// Asks the exporter for the chosen view each second, and has each panel show it.

import { NO_VIEW, VIEW, addressWith, chosen, link, viewQuery } from "./address.js";
import { ago, count, element, having, patch } from "./draw.js";
import { PANELS } from "./panels.js";

const REFRESH_MS = 1000;
const PROFILE_REFRESH_MS = 3000;
const PATIENCE_MS = 5000;
const NO_ANSWER = "No answer from the exporter; trying again.";
/** The exporter explains these in its answer. */
const REFUSALS = [400, 403];

/** @typedef {{data: Data, view: string, time: number, profileTime: number}} Shown */

/** @type {Shown | undefined} */
let shown;
let trouble = "";
let isPaused = false;
let isPressed = false;
let askedView = viewQuery();
let requestNumber = 0;
let timer = 0;

/** @param {string} id */
const byId = id => /** @type {HTMLElement} */ (document.getElementById(id));

const hasSelection = () => String(getSelection()) !== "" && !isTyping();
const isTyping = () => document.activeElement instanceof HTMLInputElement;

const cards = PANELS.map(panel => {
  const note = element("span", "note");
  const body = Object.assign(element("div", ""), { id: panel.id });
  const heading = element("div", "heading", element("h2", "", panel.title), note);
  const card = element("section", `card span-${panel.span}`, panel.title && heading, body);
  byId("figures").append(card);
  return { panel, card, note, body };
});

function showStatus() {
  let status = shown ? "Live" : "Connecting";
  if (hasSelection()) status = "Held";
  if (trouble) status = "No data";
  if (isPaused) status = "Paused";
  patch(byId("status"), status);
  byId("status").className = status.toLowerCase().replace(" ", "-");
  patch(byId("pause"), isPaused ? "Resume" : "Pause");
  document.body.classList.toggle("stale", trouble !== "");

  const reason = trouble || (isPaused ? "The page is paused." : "");
  const age = shown && `These figures are from ${new Date(shown.time).toLocaleTimeString()}, ` +
    `${ago((Date.now() - shown.time) / 1000)}.`;
  byId("banner").hidden = !reason;
  patch(byId("reason"), reason);
  if (!hasSelection() || !byId("age").textContent) patch(byId("age"), age || "");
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
  patch(byId("notice"), sentences.join(" "));
  byId("notice").hidden = sentences.length === 0;
}

/** @param {Activity["choices"]} choices */
function showChoosers(choices) {
  for (const name of VIEW) {
    const select = /** @type {HTMLSelectElement} */ (byId(`choose-${name}`));
    const notes = new Map([["", "All"], [chosen(name), chosen(name) ? "" : "All"],
      ...Object.entries(choices[name] || {})]);
    const values = [...notes.keys()].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    patch(select, ...values.map(value => having(
      element("option", "", `${value} ${notes.get(value)}`.trim()), { value, "data-key": value })));
    if (select.value !== chosen(name)) select.value = chosen(name);
    select.classList.toggle("in-use", chosen(name) !== "");
  }
  patch(byId("everything"), ...(viewQuery() ? [link("", NO_VIEW, "Show everything")] : []));
}

/** @param {Data} data */
function showWelcome({ activity, skipped, only_binary: onlyBinary }) {
  let title = byReason(skipped) ? "No VM could be observed" : "No VM is running";
  if (activity.filtered_count) title = "No running module passes --module-filter";
  patch(byId("welcome-title"), title);
  patch(byId("program"), onlyBinary || "tapvm");
  patch(byId("scope"), onlyBinary
    ? "This exporter was started with --binary, so it watches only that file."
    : "Programs that embed libtapvm appear too, and so do VMs in containers.");
}

function show() {
  const focused = document.activeElement;
  showStatus();
  showChoosers(shown ? shown.data.activity.choices : {});
  if (!shown) return;
  const { data } = shown;
  const { guests, ends, samples } = data.activity;
  document.title = [...VIEW.map(chosen), data.host, "tapstat"].filter(Boolean).join(" · ");
  patch(byId("host"), `${data.release} on ${data.host}`);
  showNotice(data);
  showWelcome(data);
  const isEmpty = guests.length + ends.length === 0;
  byId("welcome").hidden = !isEmpty || shown.view !== "";
  byId("no-match").hidden = !isEmpty || shown.view === "";
  byId("figures").hidden = isEmpty || samples.length === 0;
  for (const { panel, card, note, body } of byId("figures").hidden ? [] : cards) {
    card.hidden = panel.isShown !== undefined && !panel.isShown(data);
    if (card.hidden) continue;
    patch(note, panel.note ? panel.note(data) : "");
    panel.show(body, data);
  }
  // A row that moves loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {string} address
 * @returns {Promise<any>} the JSON, or a string that says why there is none
 */
async function ask(address) {
  const patience = new AbortController();
  setTimeout(() => patience.abort(), PATIENCE_MS);
  try {
    const response = await fetch(address, { signal: patience.signal });
    if (REFUSALS.includes(response.status)) return await response.text();
    return response.ok ? await response.json() : NO_ANSWER;
  } catch (error) {
    return NO_ANSWER;
  }
}

/**
 * @param {string} view
 * @returns {Promise<Shown | string>}
 */
async function load(view) {
  /** @type {Data | string} */
  const data = await ask(`page/data.json${view}`);
  if (typeof data === "string") return data;
  const time = Date.now();
  const isRecent = shown && shown.view === view && time - shown.profileTime < PROFILE_REFRESH_MS;
  const kept = isRecent && shown;
  if (data.is_profiling) {
    const profile = kept ? kept.data.profile : await ask(`page/profile.json${view}`);
    if (typeof profile === "string") return profile;
    data.profile = profile;
  }
  return { data, view, time, profileTime: kept ? kept.profileTime : time };
}

/**
 * @param {Shown | string} answer
 * @param {boolean} isNew whether it is about another view than the one on show
 */
function take(answer, isNew) {
  trouble = typeof answer === "string" ? answer : "";
  if (typeof answer !== "string") {
    shown = answer;
  } else if (isNew) {
    shown = undefined;
    for (const id of ["figures", "welcome", "no-match"]) byId(id).hidden = true;
  }
  show();
}

/** Another view is loaded even while the page stands still. */
function refresh() {
  clearTimeout(timer);
  const number = ++requestNumber;
  const view = askedView = viewQuery();
  const isNew = !shown || shown.view !== view;
  const isStill = () => !isNew && (isPaused || isPressed || hasSelection() || document.hidden);
  (isStill() ? Promise.resolve(null) : load(view)).then(answer => {
    if (number !== requestNumber) return;
    timer = setTimeout(refresh, REFRESH_MS);
    if (answer === null || isStill()) showStatus();
    else take(answer, isNew);
  });
}

function follow() {
  if (viewQuery() === askedView) show();
  else refresh();
}

/** @param {string} address */
function go(address) {
  history.pushState(null, "", address);
  if (viewQuery() !== askedView) scrollTo(0, 0);
  follow();
}

document.addEventListener("click", event => {
  const anchor = /** @type {Element} */ (event.target).closest("a");
  const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!anchor || anchor.pathname !== location.pathname || opensElsewhere) return;
  event.preventDefault();
  go(anchor.href);
});
for (const name of VIEW) {
  const select = /** @type {HTMLSelectElement} */ (byId(`choose-${name}`));
  select.addEventListener("change", () => go(addressWith({ [name]: select.value })));
}
byId("pause").addEventListener("click", () => {
  isPaused = !isPaused;
  isPressed = false;
  refresh();
});
// Between a press and its release, what is under the pointer must stay there.
byId("figures").addEventListener("pointerdown", event => (isPressed = event.button === 0));
for (const name of ["pointerup", "pointercancel", "blur"]) {
  addEventListener(name, () => (isPressed = false));
}
document.addEventListener("selectionchange", showStatus);
addEventListener("popstate", follow);
addEventListener("resize", show);

refresh();
