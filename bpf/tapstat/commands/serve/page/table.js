// Tables that sort, and whose rows fold into several lines where a card is too narrow for them.

import { chosen, link } from "./address.js";
import { element, having, patch } from "./draw.js";

const FIRST_ROWS = 10;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} kind the cells' classes. A name takes the spare width
 * @property {(row: Row) => number | string} value sorts numbers downwards, and texts upwards
 * @property {(row: Row) => (Node | string)[]} cell
 */

/** @param {string} title */
const slug = title => title.toLowerCase().replace(/\W+/g, "-");

/** @type {(left: number | string, right: number | string) => number} */
const compare = (left, right) => (typeof left === "number"
  ? Number(right) - left : left.localeCompare(String(right), "en", { numeric: true }));

/**
 * @template Row
 * @param {HTMLElement} holder its id names the table in the address
 * @param {Row[]} rows
 * @param {object} table
 * @param {Column<Row>[]} table.columns
 * @param {string} table.order the title of the column that sorts until a reader picks another
 * @param {(row: Row) => string} table.key what tells a row from the others
 * @param {number} table.pixels the width that a row needs
 * @param {string} table.whenEmpty
 */
export function table(holder, rows, { columns, order, key, pixels, whenEmpty }) {
  if (!rows.length) return patch(holder, element("p", "faint", whenEmpty));
  const [sortName, allName] = [`sort-${holder.id}`, `all-${holder.id}`];
  const isReversed = chosen(sortName).startsWith("-");
  const sorting = columns.find(({ title }) => slug(title) === chosen(sortName).replace(/^-/, "")) ||
    columns.filter(({ title }) => title === order)[0];
  const sorted = [...rows].sort((left, right) =>
    compare(sorting.value(left), sorting.value(right)) * (isReversed ? -1 : 1));
  const isFalling = (typeof sorting.value(rows[0]) === "number") !== isReversed;

  const headings = columns.map(column => {
    const next = (column === sorting && !isReversed ? "-" : "") + slug(column.title);
    const heading = element("th", column.kind, link("", { [sortName]: next }, column.title));
    return column === sorting
      ? having(heading, { "aria-sort": isFalling ? "descending" : "ascending" }) : heading;
  });
  const isWhole = chosen(allName) !== "";
  /** @type {(row: Row) => Node[]} */
  const cells = row => columns.map(({ title, kind, cell }) => {
    const made = having(element("td", kind, ...cell(row)), { "data-title": title });
    made.classList.toggle("blank", made.textContent === "–");
    return made;
  });
  const body = sorted.slice(0, isWhole ? rows.length : FIRST_ROWS)
    .map(row => having(element("tr", "", ...cells(row)), { "data-key": key(row) }));
  const more = link("more", { [allName]: isWhole ? "" : "1" },
    isWhole ? `Show only ${FIRST_ROWS}` : `Show all ${rows.length}`);
  return patch(holder, element("table", holder.clientWidth < pixels ? "folded" : "",
    element("thead", "", element("tr", "", ...headings)), element("tbody", "", ...body)),
  ...(rows.length > FIRST_ROWS ? [more] : []));
}
