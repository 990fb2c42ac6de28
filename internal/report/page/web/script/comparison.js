// Two results, case by case.
import { data, unpack } from "./data.js";
import { change, choice, distinct, el, fill, fillSome, groupBy, note, section, tag } from "./dom.js";
import { gravity, intervalText, verdictCounts, verdictTones } from "./history.js";
import { sortableTable } from "./table.js";

/**
 * @typedef {{metric: string, unit: string, a: number, b: number, change_percent: number, interval_percent: [number, number] | null, finding: string}} Delta
 * @typedef {{case: string, verdict: import("./history.js").Verdict, metrics: Delta[], notes: string[]}} Pair
 * @typedef {{a: string, b: string, cases: Pair[], not_compared: string[]}} Comparison
 * @typedef {{pair: Pair, delta?: Delta}} Line
 */

/** Only a change that is beyond doubt gets a colour. @type {Record<string, import("./dom.js").Tone>} */
const findingTones = { better: "good", worse: "bad" };

/** @param {Delta} delta @param {number} largest */
function changeCell({ change_percent: moved, finding }, largest) {
  const width = (50 * Math.abs(moved)) / largest;
  const bar = el("i", { className: findingTones[finding] ?? "plain", style: `left: ${moved < 0 ? 50 - width : 50}%; width: ${width}%` });
  return el("span", {}, change(moved / 100), el("span", "bar", bar));
}

/** @param {Comparison} comparison @param {Line[]} lines */
function deltaTable({ a, b }, lines) {
  const largest = lines.reduce((most, { delta }) => Math.max(most, Math.abs(delta?.change_percent ?? 0)), 10);
  /** @type {import("./table.js").TableColumn<Line>[]} */
  const columns = [
    { heading: "case", value: ({ pair }) => pair.case },
    { heading: "metric", value: ({ delta }) => delta && `${delta.metric}, ${delta.unit}` },
    { heading: "A", unit: a, value: ({ delta }) => delta?.a },
    { heading: "B", unit: b, value: ({ delta }) => delta?.b },
    { heading: "change", unit: "B against A", value: ({ delta }) => delta?.change_percent, cell: ({ delta }) => delta && changeCell(delta, largest) },
    { heading: "interval", unit: "95%", value: ({ delta }) => (delta?.interval_percent ? intervalText(delta.interval_percent) : undefined) },
    { heading: "finding", value: ({ delta }) => delta?.finding, cell: ({ delta }) => delta && tag(delta.finding, findingTones[delta.finding] ?? "plain") },
    { heading: "case's verdict", value: ({ pair }) => gravity(pair.verdict), cell: ({ pair }) => tag(pair.verdict, verdictTones[pair.verdict]) },
  ];
  return sortableTable(columns, lines).element;
}

export async function comparisonSection() {
  if (!data.comparison) return false;
  /** @type {Comparison} */
  const comparison = await unpack(data.comparison);
  const { a, b, cases, not_compared } = comparison;
  /** @type {[string, (deltas: Delta[]) => Delta[]][]} */
  const selections = [["The leading one", (deltas) => [deltas.find(({ finding }) => finding === "worse") ?? deltas[0]]], ["All", (deltas) => deltas]];
  for (const metric of distinct(cases.flatMap((pair) => pair.metrics.map((delta) => delta.metric)))) {
    selections.push([metric, (deltas) => deltas.filter((delta) => delta.metric === metric)]);
  }
  const table = el("div");
  /** @param {(deltas: Delta[]) => Delta[]} select */
  const show = (select) =>
    fill(table, deltaTable(comparison, cases.flatMap((pair) => (pair.metrics.length > 0 ? select(pair.metrics).map((delta) => ({ pair, delta })) : [{ pair }]))));
  show(selections[0][1]);

  const noted = groupBy(cases.flatMap((pair) => pair.notes.map((text) => ({ text, pair }))), ({ text }) => text);
  const remarks = [
    ...noted.map(([{ text, pair }, ...rest]) => `${pair.case}${rest.length > 0 ? ` and ${rest.length} more` : ""}: ${text}`),
    ...not_compared.map((why) => `Not compared: ${why}`),
  ];
  const list = el("ul");
  const more = fillSome(list, remarks, 5, (text) => el("li", "muted small", text));
  const counts = el("div", "row counts", verdictCounts(cases), el("p", "muted", `A is ${a}, and B is ${b}.`));
  const lone = cases.some((pair) => pair.metrics.some((delta) => !delta.interval_percent));
  return section(
    "comparison",
    "Comparison",
    el("div", "spread", counts, cases.length > 0 && choice("delta-metric", "Metric", selections, selections[0][1], show)),
    cases.length > 0 && table,
    lone && note("To tell a change from noise takes two runs or more on each side: name two folders of runs."),
    remarks.length > 0 && list,
    more,
  );
}
