// Zooming and searching in a flame graph. Names are the guest's, so they are only ever set as text.
"use strict";

const HINT = "Click a frame to zoom in, and Escape to zoom out. Press / to search.";
const NARROWEST_NAMED_PIXELS = 24;

/**
 * @typedef {object} Frame
 * @property {SVGSVGElement} element
 * @property {string} name
 * @property {number} y
 * @property {number} start in samples from the left edge
 * @property {number} end
 */

const graph = /** @type {Element} */ (document.getElementById("frames"));
const details = /** @type {Element} */ (document.getElementById("details"));

/** @type {(frame: Element, tag: string) => string} */
const textOf = (frame, tag) => frame.getElementsByTagName(tag)[0].textContent || "";

/** @type {Frame[]} Each comes before its callees, and those before its next sibling. */
const boxes = [...graph.querySelectorAll("svg")].map((element) => ({
  element,
  name: textOf(element, "text"),
  y: Number(element.getAttribute("y")),
  start: Number(element.dataset.start),
  end: Number(element.dataset.start) + Number(element.dataset.samples),
}));
const [root] = boxes;
let zoomed = root;
let restingText = HINT;

/** @param {Frame} target */
function zoom(target) {
  zoomed = target;
  const samples = target.end - target.start;
  const pixels = document.documentElement.clientWidth;
  for (const { element, y, start, end } of boxes) {
    const left = (Math.max(start, target.start) - target.start) / samples;
    const width = (Math.min(end, target.end) - target.start) / samples - left;
    element.classList.toggle("hidden", width <= 0);
    element.classList.toggle("outer", y < target.y);
    element.classList.toggle("narrow", width * pixels < NARROWEST_NAMED_PIXELS);
    if (width > 0) {
      element.setAttribute("x", `${100 * left}%`);
      element.setAttribute("width", `${100 * width}%`);
    }
  }
}

/** @param {string} text */
function search(text) {
  let samples = 0;
  let countedUpTo = 0;
  for (const { element, name, start, end } of boxes.slice(1)) {
    const isFound = text !== "" && name.toLowerCase().includes(text.toLowerCase());
    element.classList.toggle("found", isFound);
    if (isFound && start >= countedUpTo) {
      samples += end - start;
      countedUpTo = end;
    }
  }
  const share = ((100 * samples) / (root.end || 1)).toFixed(1);
  restingText = text === "" ? HINT : `${share}% of the samples have a frame that matches.`;
  details.textContent = restingText;
}

/** @returns {HTMLInputElement} */
function addSearchBox() {
  const holder = document.createElementNS("http://www.w3.org/2000/svg", "foreignObject");
  const place = { x: "79%", y: "10", width: "20%", height: "28" };
  for (const [name, value] of Object.entries(place)) holder.setAttribute(name, value);
  const input = /** @type {HTMLInputElement} */ (
    document.createElementNS("http://www.w3.org/1999/xhtml", "input")
  );
  input.type = "search";
  input.placeholder = "Search";
  input.addEventListener("input", () => search(input.value));
  holder.append(input);
  document.documentElement.append(holder);
  return input;
}

const searchBox = addSearchBox();

for (const box of boxes) {
  box.element.addEventListener("click", () => zoom(box));
  box.element.addEventListener("mouseenter", () => {
    details.textContent = textOf(box.element, "title").replace(/\n/g, " \u00b7 ");
  });
}
graph.addEventListener("mouseleave", () => (details.textContent = restingText));
window.addEventListener("resize", () => zoom(zoomed));
window.addEventListener("keydown", (event) => {
  if (event.key === "Escape") zoom(root);
  if (event.key === "/" && event.target !== searchBox) {
    event.preventDefault();
    searchBox.focus();
  }
});

zoom(root);
search("");
