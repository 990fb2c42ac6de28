// A table that sorts by any column.
import { el, figure, fill, fillSome } from "./dom.js";

/**
 * @template T
 * @typedef {object} TableColumn
 * @property {string} heading
 * @property {string} [unit] is there, even if empty, for a column of numbers
 * @property {(row: T) => string | number | undefined} value what it sorts by
 * @property {(row: T) => import("./dom.js").Child} [cell] what it shows, if not that
 */

const firstRows = 100;
const byName = new Intl.Collator("en", { numeric: true }).compare;

/**
 * A column in which no row has a value is left out.
 * @template T
 * @param {TableColumn<T>[]} offered
 * @param {T[]} all
 * @param {(row: T) => void} [open]
 */
export function sortableTable(offered, all, open) {
  const columns = offered.filter(({ value }) => all.some((row) => value(row) !== undefined));
  const body = el("tbody");
  const foot = el("div");
  let rows = all;
  let sortedBy = -1;
  let sign = 1;

  /** @param {T} row */
  function render(row) {
    const cells = columns.map(({ unit, value, cell }) => {
      const shown = cell ? cell(row) : value(row);
      if (unit !== undefined) return el("td", "number", typeof shown === "number" || shown === undefined ? figure(shown) : shown);
      return el("td", typeof shown === "string" ? { title: shown } : {}, typeof shown === "number" ? String(shown) : shown);
    });
    if (!open) return el("tr", {}, cells);
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault(); // or it would also press the button that takes the focus
      open(row);
    };
    return el("tr", { tabIndex: 0, onclick: () => open(row), onkeydown }, cells);
  }

  /** A figure that was not measured comes last either way. @param {T} a @param {T} b */
  function compare(a, b) {
    const [x, y] = [a, b].map(columns[sortedBy].value);
    if (x === undefined || y === undefined) return Number(x === undefined) - Number(y === undefined);
    return sign * (typeof x === "number" && typeof y === "number" ? x - y : byName(String(x), String(y)));
  }

  const draw = () => fill(foot, fillSome(body, sortedBy < 0 ? rows : rows.toSorted(compare), firstRows, render));

  const headings = columns.map(({ heading, unit }, i) => {
    const onclick = () => {
      sign = sortedBy === i ? -sign : unit === undefined ? 1 : -1;
      sortedBy = i;
      headings.forEach((th) => th.removeAttribute("aria-sort"));
      headings[i].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      draw();
    };
    return el("th", unit === undefined ? {} : "number", el("button", { onclick }, el("span", {}, heading), unit && el("small", {}, unit)));
  });
  draw();
  return {
    element: el("div", "stack", el("div", "scroller", el("table", {}, el("thead", {}, el("tr", {}, headings)), body)), foot),
    /** @param {(row: T) => boolean} keep */
    filter(keep) {
      rows = all.filter(keep);
      draw();
    },
  };
}
