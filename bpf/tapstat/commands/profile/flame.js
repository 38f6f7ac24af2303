// Makes a graph from flame.c interactive, in its own file and on the live page alike. Names are the
// guest's, so they are only ever set as text.
/* exported FlameGraph */
"use strict";

const HINT = "Click or tap a frame to zoom in. In the graph, the arrow keys move, Enter zooms in " +
  "and Escape zooms out. / searches.";
const CHARACTER_PIXELS = 6.65;
const FEWEST_CHARACTERS = 4;

/**
 * @typedef {object} Frame
 * @property {SVGSVGElement} element
 * @property {string} name
 * @property {string} [shortName]
 * @property {string} figures
 * @property {number} y
 * @property {number} start in samples from the left edge
 * @property {number} end
 * @property {Frame | undefined} caller
 * @property {Frame[]} callees
 */

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
function html(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/1999/xhtml", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** @param {string} name */
function withoutLastParentheses(name) {
  const bare = name.replace(/ (const|\[host\])$/, "");
  if (!bare.endsWith(")")) return bare;
  for (let at = bare.length - 1, depth = 0; at > 0; at--) {
    depth += Number(bare[at] === ")") - Number(bare[at] === "(");
    if (depth === 0) return bare.slice(0, at).trim();
  }
  return bare;
}

/**
 * Leaves out Go's import path, and the parameters and template arguments of C++ and Rust.
 * @param {string} name
 */
function abbreviate(name) {
  let short = withoutLastParentheses(name.replace(/ \([^ ]*#\d+\)$/, ""));
  for (let depth = 0; depth < 16; depth++) short = short.replace(/(\w)<[^<>]*>/g, "$1");
  return short.replace(/^[^\s(<[]*\//, "") || name;
}

/**
 * The last part of a qualified name tells it from its neighbours, so that goes last.
 * @param {Frame} frame
 * @param {number} room in characters
 */
function labelOf(frame, room) {
  if (room < FEWEST_CHARACTERS) return "";
  if (frame.name.length <= room) return frame.name;
  frame.shortName = frame.shortName || abbreviate(frame.name);
  const characters = [...frame.shortName];
  if (characters.length <= room) return frame.shortName;
  const ownStart = characters.lastIndexOf(frame.shortName.includes("::") ? ":" : ".") + 1;
  const own = characters.slice(ownStart);
  if (own.length === room) return own.join("");
  const head = own.length < room ? [] : own.slice(0, Math.floor(room / 2));
  return [...head, "…", ...characters.slice(head.length + 1 - room)].join("");
}

/**
 * @param {Element} drawing
 * @returns {Frame[]} Each comes before its callees, and those before its next sibling.
 */
function readFrames(drawing) {
  /** @type {Frame[]} */
  const open = [];
  return [...drawing.querySelectorAll("svg")].map(element => {
    const [name, ...figures] = String(element.children[0].textContent).split("\n");
    const [y, start] = [Number(element.getAttribute("y")), Number(element.dataset.start)];
    while (open.length && open[open.length - 1].y >= y) open.pop();
    /** @type {Frame} */
    const frame = {
      element, name, y, start, end: start + Number(element.dataset.samples),
      figures: figures.join(" · "), caller: open[open.length - 1], callees: [],
    };
    if (frame.caller) frame.caller.callees.push(frame);
    open.push(frame);
    return frame;
  });
}

/**
 * The frame of another graph that has the same stack, or as much of it as there is.
 * @param {Frame} root
 * @param {Frame} old
 */
function counterpart(root, old) {
  const names = [];
  for (let frame = old; frame.caller; frame = frame.caller) names.push(frame.name);
  let found = root;
  for (const name of names.reverse()) {
    const callee = found.callees.find(frame => frame.name === name);
    if (!callee) break;
    found = callee;
  }
  return found;
}

class FlameGraph {
  /**
   * @param {Element} holder is given the controls, the frames and their details
   * @param {Element} file the root of what flame.c wrote
   */
  constructor(holder, file) {
    this.searchBox = /** @type {HTMLInputElement} */ (
      html("input", { type: "search", placeholder: "Search", "aria-label": "Search the frames" }));
    this.outButton = html("button", { type: "button" }, "Zoom out");
    this.matches = html("span", { role: "status" });
    this.legend = html("span", { class: "flame-legend" });
    this.scroller = html("div", {
      class: "flame-scroller", tabindex: "0", role: "application", "aria-label": "Flame graph",
    });
    this.details = html("div", { class: "flame-details", "aria-live": "polite" });
    holder.append(html("div", { class: "flame-tools" },
      this.searchBox, this.outButton, this.matches, this.legend), this.scroller, this.details);

    this.frames = this.adopt(file);
    this.zoomed = this.chosen = this.frames[0];
    this.listen();
    this.redraw();
  }

  /**
   * Keeps the zoom, the choice and the search.
   * @param {Element} file
   */
  update(file) {
    this.frames = this.adopt(file);
    this.zoomed = counterpart(this.frames[0], this.zoomed);
    this.chosen = counterpart(this.frames[0], this.chosen);
    this.redraw();
  }

  /** @param {Element} file */
  adopt(file) {
    const drawing = /** @type {SVGSVGElement} */ (file.querySelector("#frames"));
    const frames = readFrames(drawing);
    const bottom = frames.reduce((most, { y }) => Math.max(most, y), 0);
    drawing.setAttribute("height", String(bottom + frames[0].element.height.baseVal.value));
    this.legend.replaceChildren(...[...file.querySelectorAll(".key")]
      .filter(key => drawing.querySelector(`.${key.classList[1]}`))
      .map(key => html("span", {}, html("i", { class: key.classList[1] }),
        String(key.nextSibling && key.nextSibling.textContent))));
    this.scroller.replaceChildren(drawing);
    return frames;
  }

  listen() {
    /** @param {Event} event */
    const frameAt = ({ target }) => {
      const element = /** @type {Element} */ (target).closest(".frame");
      return this.frames.find(frame => frame.element === element);
    };
    this.scroller.addEventListener("click", event => this.zoom(frameAt(event) || this.zoomed));
    this.scroller.addEventListener("mouseover", event => this.describe(frameAt(event)));
    this.scroller.addEventListener("mouseleave", () => this.describe());
    this.scroller.addEventListener("keydown", event => this.move(event));
    this.outButton.addEventListener("click", () => this.zoom(this.frames[0]));
    this.searchBox.addEventListener("input", () => this.search());
    window.addEventListener("resize", () => this.place());
    window.addEventListener("keydown", event => {
      if (event.key === "Escape") this.zoom(this.frames[0]);
      if (event.key === "/" && event.target !== this.searchBox) {
        event.preventDefault();
        this.searchBox.focus();
      }
    });
  }

  redraw() {
    this.place();
    this.search();
    this.choose(this.chosen);
  }

  place() {
    const { zoomed } = this;
    const samples = zoomed.end - zoomed.start || 1;
    const pixels = this.scroller.clientWidth;
    for (const frame of this.frames) {
      const { element, y, start, end } = frame;
      const left = (Math.max(start, zoomed.start) - zoomed.start) / samples;
      const right = (Math.min(end, zoomed.end) - zoomed.start) / samples;
      const width = frame.caller ? right - left : 1;
      element.classList.toggle("hidden", width <= 0);
      element.classList.toggle("outer", y < zoomed.y);
      if (width > 0) {
        element.setAttribute("x", `${100 * left}%`);
        element.setAttribute("width", `${100 * width}%`);
        element.children[2].textContent =
          labelOf(frame, Math.floor((width * pixels - 8) / CHARACTER_PIXELS));
      }
    }
    this.outButton.toggleAttribute("disabled", !zoomed.caller);
  }

  /** @param {Frame} frame */
  zoom(frame) {
    this.zoomed = frame;
    this.place();
    this.choose(frame);
  }

  /** @param {Frame} frame */
  choose(frame) {
    this.chosen.element.classList.remove("chosen");
    frame.element.classList.add("chosen");
    this.chosen = frame;
    this.describe();
  }

  /** @param {Frame} [frame] */
  describe(frame = this.chosen) {
    this.details.replaceChildren(html("b", {}, frame.figures),
      frame.caller ? html("code", {}, frame.name) : html("span", {}, HINT));
  }

  /** @param {KeyboardEvent} event */
  move(event) {
    const { chosen, zoomed } = this;
    const row = this.frames.filter(({ y, start, end }) =>
      y === chosen.y && start < zoomed.end && end > zoomed.start);
    /** @type {Record<string, Frame | undefined>} */
    const moves = {
      ArrowUp: chosen.caller,
      ArrowDown: chosen.callees.filter(({ start, end }) => start < zoomed.end && end > zoomed.start)
        .sort((a, b) => (b.end - b.start) - (a.end - a.start))[0],
      ArrowLeft: row[row.indexOf(chosen) - 1],
      ArrowRight: row[row.indexOf(chosen) + 1],
      Enter: chosen,
    };
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (event.key === "Enter") this.zoom(chosen);
    else this.choose(moves[event.key] || chosen);
    this.chosen.element.scrollIntoView({ block: "nearest" });
  }

  search() {
    const text = this.searchBox.value.toLowerCase();
    let samples = 0;
    let countedUpTo = 0;
    for (const { element, name, start, end } of this.frames.slice(1)) {
      const isFound = text !== "" && name.toLowerCase().includes(text);
      element.classList.toggle("found", isFound);
      if (isFound && start >= countedUpTo) {
        samples += end - start;
        countedUpTo = end;
      }
    }
    const share = (100 * samples / (this.frames[0].end || 1)).toFixed(1);
    this.matches.textContent = text && `Matches are in ${share}% of the samples`;
  }
}

/**
 * In a file of its own the graph fills the window, so that only its frames scroll.
 * @param {Element} file
 */
function fillWindow(file) {
  const [heading, summary] = [...file.querySelectorAll("#still > text")];
  const holder = html("div", { class: "flame flame-window" },
    html("meta", { name: "viewport", content: "width=device-width, initial-scale=1" }),
    html("h1", {}, String(heading.textContent)), html("p", {}, String(summary.textContent)));
  const foreign = document.createElementNS(file.namespaceURI, "foreignObject");
  for (const filling of [file, foreign]) {
    for (const side of ["width", "height"]) filling.setAttribute(side, "100%");
  }
  foreign.append(holder);
  file.append(foreign);
  new FlameGraph(holder, file);
  file.removeChild(/** @type {Element} */ (heading.parentElement));
}

if (document.documentElement instanceof SVGSVGElement) fillWindow(document.documentElement);
