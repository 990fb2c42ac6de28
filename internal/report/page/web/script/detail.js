// What a click on a point opens.
import { latencyCharts, rankChart, stepCharts, timeCharts } from "./curves.js";
import { detailOf, kindOf, manySources } from "./data.js";
import { dotted, el, figure, fill, find, note, pairs, tag, tick } from "./dom.js";

/** @import { Detail, Finding, Point } from "./data.js" */

const dialog = /** @type {HTMLDialogElement} */ (find("#detail"));
dialog.onclick = (event) => event.target === dialog && dialog.close();

/** @param {Point} point */
export const cautions = (point) => [point.simulated && tag("simulated", "warn"), point.assumed && tag("acceptance assumed", "plain")];

/** @param {Finding} finding @param {"bad" | "warn"} tone */
export const findingLine = ({ code, message }, tone) => el("p", `finding ${tone}`, el("strong", {}, code), " ", message);

/**
 * Lists what a value holds under dotted names, less what is empty.
 * @param {unknown} value
 * @param {string} [name]
 * @returns {[string, string][]}
 */
function flattened(value, name = "") {
  if (value === null || value === undefined || value === "" || value === "0001-01-01T00:00:00Z") return [];
  if (Array.isArray(value) && value.every((item) => typeof item !== "object")) return flattened(value.join(", "), name);
  if (typeof value !== "object") return [[name, typeof value === "number" && !Number.isInteger(value) ? tick(value) : String(value)]];
  return Object.entries(value).flatMap(([key, inner]) => flattened(inner, name ? `${name}.${key}` : key));
}

/** @param {string} title @param {unknown} value @param {boolean} [open] */
function facts(title, value, open) {
  const entries = flattened(value);
  return entries.length > 0 && el("details", { open }, el("summary", {}, el("b", {}, title)), pairs(entries));
}

/** @param {Point} point @param {Detail} detail */
function tiles(point, { metrics }) {
  const shown = (kindOf(point).columns ?? []).filter(({ metric }) => metric in metrics);
  return el("ul", "tiles", shown.map(({ heading, unit, metric }) => {
    const [low, high] = [metrics[`ci95_low_${metric}`], metrics[`ci95_high_${metric}`]];
    const interval = low !== undefined && note(`95%: ${figure(low)} to ${figure(high)}`);
    return el("li", {}, note(heading), el("b", {}, figure(metrics[metric])), note(unit), interval);
  }));
}

/** @param {Point} point @param {Detail} detail */
function repeat(point, { command }) {
  if (!command) return note(`Read from ${point.source}, which does not record the command that made it.`);
  const text = el("pre", { id: "command" }, command);
  const copy = el("button", "button", "Copy");
  copy.onclick = async () => {
    getSelection()?.selectAllChildren(text);
    copy.textContent = await Promise.resolve(navigator.clipboard)
      .then((clipboard) => clipboard.writeText(command))
      .then(() => "Copied", () => "Selected");
  };
  return el("div", "stack", el("h3", {}, "Repeat it"), el("div", "command", text, copy));
}

/** @param {Point} point */
export async function openDetail(point) {
  const detail = await detailOf(point);
  const { settings, environment, ...provenance } = detail.provenance;
  const findings = [
    ...(detail.verdict.reasons ?? []).map((reason) => findingLine(reason, "bad")),
    ...(detail.verdict.warnings ?? []).map((warning) => findingLine(warning, "warn")),
    ...(detail.unread ? [findingLine({ code: "no curves", message: detail.unread }, "warn")] : []),
  ];
  const title = el(
    "div",
    {},
    el("div", "row", el("h2", { id: "detail-title" }, dotted(point.job, point.load)), point.invalid ? tag("invalid", "bad") : tag("valid", "good"), cautions(point)),
    el("p", "muted", dotted(manySources && point.source, ...(point.topology ?? []))),
    detail.summaries?.map((line) => note(line)),
  );
  const content = el(
    "div",
    "stack",
    el("header", {}, title, el("button", { className: "button", onclick: () => dialog.close() }, "Close")),
    findings.length > 0 && el("div", "stack", findings),
    tiles(point, detail),
    latencyCharts(detail),
    timeCharts(detail),
    stepCharts(detail),
    rankChart(detail),
    repeat(point, detail),
    el(
      "div",
      "charts pair",
      facts("Provenance", { basis: detail.basis, ...provenance, labels: detail.labels }, true),
      facts("Workload", detail.workload ?? { ...detail.exchange, per_rank: null, kernel_breakdown: null }, true),
    ),
    facts("All metrics", detail.metrics),
    facts("Rows of the logs", detail.steps),
    facts("Stability", detail.stability),
    facts("What the server reported", detail.server),
    facts("Settings", settings),
    facts("Environment", environment),
  );
  fill(dialog, content);
  dialog.showModal();
  dialog.scrollTop = 0;
}
