// Charts of the last two minutes, in SVG.

import { ago, bytes, element, having, last, patch, sum } from "./draw.js";

const SVG = "http://www.w3.org/2000/svg";
/** The samples that a chart has room for, one a second. */
const SLOTS = 120;
const HEIGHT = 150;
/** A limit this many times the highest value would flatten the chart, and is only in the legend. */
const FAR_LIMIT = 8;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function shape(tag, attributes, ...children) {
  const made = having(document.createElementNS(SVG, tag), attributes);
  made.append(...children);
  return made;
}

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} colour its class
 * @property {number[]} values one a sample, oldest first
 *
 * @typedef {object} Plot
 * @property {(sample: number) => number} x where a sample begins
 * @property {(value: number) => number} y
 * @property {number} slotWidth
 *
 * @typedef {(plot: Plot, series: Series, below: number[]) => SVGElement[]} Mark
 */

/** @type {Mark} */
export function areas({ x, y, slotWidth }, { colour, values }, below) {
  /** @param {number[]} heights */
  const points = heights => heights.map((height, i) => `${x(i) + slotWidth},${y(height)}`);
  const top = points(values.map((value, i) => below[i] + value));
  const outline = [...top, ...points(below).reverse()].join(" ");
  const marks = [shape("polygon", { class: colour, points: outline })];
  // Where a series is too thin to see, its line would hide that of the one below.
  const isVisible = values.map(value => y(0) - y(value) >= 0.5);
  for (let i = 1; i < values.length; i++) {
    if (isVisible[i - 1] || isVisible[i]) {
      marks.push(shape("polyline", { class: colour, points: `${top[i - 1]} ${top[i]}` }));
    }
  }
  return marks;
}

/** @type {Mark} */
export function columns({ x, y, slotWidth }, { colour, values }, below) {
  return values.flatMap((value, i) => {
    const height = Math.max(y(0) - y(value), 1.5);
    const place = { x: x(i), y: y(below[i]) - height, width: slotWidth * 0.85, height };
    return value ? [shape("rect", { class: colour, ...place })] : [];
  });
}

/**
 * The top of an axis whose middle is a round number too.
 * @param {number} highest
 * @param {boolean} isBinary
 */
function axisTop(highest, isBinary) {
  if (isBinary) return 2 ** Math.ceil(Math.log2(Math.max(highest, 1 << 16)));
  const decade = 10 ** Math.floor(Math.log10(Math.max(highest, 1)));
  const tops = [12, 16, 20, 30, 40, 60, 80, 100].map(tenths => tenths * decade / 10);
  return tops.find(top => top >= highest && top % 2 === 0) || highest;
}

/**
 * @param {Plot} plot
 * @param {number[]} levels
 * @param {(value: number) => string} format
 * @param {number} sampleCount
 */
function axes({ x, y }, levels, format, sampleCount) {
  const [left, middle, right] = [SLOTS, SLOTS / 2, 0].map(age => x(sampleCount - age));
  const times = { start: [left, "2 min ago"], middle: [middle, "1 min ago"], end: [right, "now"] };
  return [
    ...levels.flatMap(level => [
      shape("line", { x1: left, x2: right, y1: y(level), y2: y(level) }),
      shape("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, format(level)),
    ]),
    ...Object.entries(times).map(([anchor, [at, text]]) =>
      shape("text", { x: at, y: y(0) + 16, "text-anchor": anchor }, String(text))),
  ];
}

/**
 * Stacks series over time, with the newest sample at the right.
 * @param {HTMLElement} holder
 * @param {Series[]} stack
 * @param {object} style
 * @param {Mark} style.mark
 * @param {(value: number) => string} style.format
 * @param {(values: number[]) => number} style.summary a series' figure in the legend
 * @param {number[]} [style.limits] what the stack may grow to
 */
export function chart(holder, stack, { mark, format, summary, limits = [] }) {
  const label = stack.map(({ name }) => name).join(", ");
  const svg = shape("svg", { role: "img", "aria-label": label, height: HEIGHT });
  const [left, top, width, height] = [56, 8, Math.max(holder.clientWidth - 56, 0), HEIGHT - 28];
  const totals = stack[0].values.map((_, i) => sum(stack.map(({ values }) => values[i])));
  const isLimitNear = Math.max(0, ...limits) < FAR_LIMIT * Math.max(...totals);
  const drawnLimits = isLimitNear ? limits : [];
  const highest = axisTop(Math.max(...totals, ...drawnLimits), format === bytes);
  /** @type {Plot} */
  const plot = {
    x: sample => left + width * (sample + SLOTS - totals.length) / SLOTS,
    y: value => top + height * (1 - value / highest),
    slotWidth: width / SLOTS,
  };

  svg.append(...axes(plot, [0, highest / 2, highest], format, totals.length));
  let below = totals.map(() => 0);
  for (const series of stack) {
    svg.append(...mark(plot, series, below));
    below = below.map((value, i) => value + series.values[i]);
  }
  const steps = drawnLimits.map((value, i) =>
    (value ? `M${plot.x(i)},${plot.y(value)}h${plot.slotWidth * 0.7}` : ""));
  svg.append(shape("path", { class: "limit", d: steps.join("") }));
  svg.append(...totals.map((_, i) => {
    const lines = stack.map(({ name, values }) => `${name}: ${format(values[i])}`);
    const title = shape("title", {}, [ago(totals.length - i), ...lines].join("\n"));
    const place = { x: plot.x(i), y: top, width: plot.slotWidth, height };
    return shape("rect", { class: "slot", ...place }, title);
  }));
  const limit = { name: "Limit", colour: "limit", values: limits };
  const keys = last(limits) ? [...stack, limit] : stack;
  patch(holder, svg, element("div", "legend", ...keys.map(({ name, colour, values }) =>
    element("span", colour, `${name} `, element("b", "", format(summary(values)))))));
}
