// Every point in a table, and the invalid ones apart.
import { data, figureOf, kinds, manySources, points } from "./data.js";
import { cautions, findingLine, openDetail } from "./detail.js";
import { count, dotted, el, fillSome, note, section, tag, whole } from "./dom.js";
import { sortableTable } from "./table.js";

/** @import { Kind, Point } from "./data.js" */

/** @param {Point} point */
const standing = (point) => (point.invalid ? "invalid" : point.marked ? "frontier" : "valid");

/** @param {Point} point */
const statusCell = (point) =>
  el("div", "row", tag(standing(point), point.invalid ? "bad" : point.marked ? "info" : "plain"), cautions(point), !!point.warnings && tag(count(point.warnings, "warning"), "warn"));

/** @param {Kind} kind */
function kindTable(kind) {
  const rows = points.filter((point) => point.kind === kind.kind);
  /** @type {import("./table.js").TableColumn<Point>[]} */
  const columns = [
    { heading: "source", value: (point) => (manySources ? point.source : undefined) },
    { heading: "job", value: (point) => point.job },
    { heading: "load", value: (point) => point.load },
    { heading: "GPUs", unit: "", value: (point) => point.gpus, cell: (point) => point.gpus === undefined ? undefined : whole(point.gpus) },
    ...(kind.columns ?? []).map(({ heading, unit, metric }) => ({ heading, unit, value: (/** @type {Point} */ point) => figureOf(point, metric) })),
    { heading: "status", value: standing, cell: statusCell },
  ];
  return sortableTable(columns, rows, openDetail);
}

export function pointsSection() {
  if (points.length === 0) return !data.history && section("points", "No points", el("p", "muted", "Nothing has been measured yet. If a job failed, its logs say why."));
  const tables = kinds.map(kindTable);
  const search = el("input", { id: "search", type: "search", placeholder: "Filter", "aria-label": "Filter the points" });
  search.oninput = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    /** @param {Point} point */
    const matches = (point) => {
      const text = dotted(point.source, point.job, point.load, standing(point), ...(point.topology ?? [])).toLowerCase();
      return words.every((word) => text.includes(word));
    };
    for (const table of tables) table.filter(matches);
  };
  return section(
    "points",
    "All points",
    el("div", "spread", note("Click a heading to sort, or a row for its details."), search),
    tables.flatMap((table, i) => [kinds.length > 1 && el("h3", {}, kinds[i].title), table.element]),
  );
}

export function missingSection() {
  const list = el("ul");
  const more = fillSome(list, data.missing ?? [], 5, (name) => el("li", {}, name));
  return !!data.missing && section("missing", "Missing points", note("These were planned and have no result. ", el("code", {}, "plateau status"), " says why."), list, more);
}

export function invalidSection() {
  const invalid = points.filter((point) => point.invalid);
  const list = el("ul", "stack");
  /** @param {Point} point */
  const render = (point) =>
    el(
      "li",
      "reasons",
      el("button", { className: "link", onclick: () => openDetail(point) }, dotted(manySources && point.source, point.job, point.load)),
      (point.reasons ?? []).map((reason) => findingLine(reason, "bad")),
    );
  const more = fillSome(list, invalid, 5, render);
  return invalid.length > 0 && section("invalid", "Invalid points", note("Their figures cannot be relied on, so they are on no chart and no frontier."), list, more);
}
