// Each case's past, its noise and levels, and the gate's verdict.
import { axis, axisLabel, chart, curve, ink, paletteColor, rule, rules, tooltip } from "./chart.js";
import { data, unpack } from "./data.js";
import { change, choice, count, distinct, dotted, el, figure, fill, fillSome, groupBy, note, percent, section, tag, whole } from "./dom.js";

/**
 * @typedef {"regression" | "invalid" | "inconclusive" | "new" | "pass"} Verdict
 * @typedef {{time: string, run: string, commit?: string, verdict?: Verdict, shown?: boolean}} PastRun
 * @typedef {{first: number, last: number, value: number, low: number, high: number, change_percent: number, run: string, commit?: string, settings_changed?: string}} Level
 * @typedef {{metric: string, unit: string, better: number, values: number[], noise_percent: number, baseline: number, levels: Level[]}} MetricTrend
 * @typedef {{metric: string, unit: string, verdict: Verdict, value: number, baseline: number, change_percent: number, interval_percent?: [number, number], threshold_percent: number}} Judged
 */

/**
 * @typedef {object} Trend
 * @property {string} case
 * @property {string} hardware
 * @property {string} branch
 * @property {boolean} simulated
 * @property {Verdict} [verdict]
 * @property {Judged[]} [judged]
 * @property {string} [deciding]
 * @property {string[]} [notes]
 * @property {PastRun[]} [runs]
 * @property {number} earlier
 * @property {MetricTrend[]} [metrics]
 */

/** The gravest first. @type {Record<Verdict, import("./dom.js").Tone>} */
export const verdictTones = { regression: "bad", invalid: "bad", inconclusive: "warn", new: "info", pass: "good" };

/** @param {Verdict} [verdict] */
export const gravity = (verdict) => -Object.keys(verdictTones).indexOf(verdict ?? "pass");

/** @param {[number, number]} percents */
export const intervalText = ([low, high]) => `${change(low / 100)} to ${change(high / 100)}`;

/** @param {{verdict?: Verdict}[]} cases */
export const verdictCounts = (cases) =>
  groupBy(cases, ({ verdict }) => verdict)
    .sort(([a], [b]) => gravity(b.verdict) - gravity(a.verdict))
    .map(([{ verdict }, ...rest]) => verdict && tag(`${whole(rest.length + 1)} ${verdict}`, verdictTones[verdict]));

/** One run alone is not yet a new level. @param {MetricTrend} past */
const shifts = (past) => past.levels.slice(1).filter(({ first, last }) => last > first);

/**
 * @param {Trend} trend
 * @param {MetricTrend} past
 * @param {Judged} [judged]
 * @returns {import("./chart.js").Option}
 */
function trendOption({ runs: stored = [], earlier }, past, judged) {
  const fresh = judged && !stored.some((run) => run.shown);
  const runs = fresh ? [...stored, { time: "", run: "this result", verdict: judged.verdict, shown: true }] : stored;
  const values = (fresh ? [...past.values, judged.value] : past.values).map((value) => value || null);
  /** @param {number} index */
  const at = (index) => Math.max(index - earlier, 0);
  /** @param {PastRun} run */
  const tone = ({ verdict }) => (verdict === "regression" || verdict === "inconclusive" ? ink(verdictTones[verdict]) : paletteColor(0));
  const banded = past.levels.filter(({ first, last }) => last > first);
  const extremes = banded.flatMap((level) => [[0, level.low], [0, level.high]]);
  return {
    xAxis: axis("", {
      min: -1,
      max: runs.length,
      minInterval: 1,
      splitLine: { show: false },
      axisLabel: axisLabel((i) => runs[i]?.time.slice(5, 10) ?? ""),
    }),
    yAxis: axis("", { scale: true, splitNumber: 4, boundaryGap: ["5%", "15%"] }),
    tooltip: tooltip("axis", (/** @type {{seriesIndex: number, dataIndex: number}[]} */ marks) => {
      const i = marks.find((mark) => mark.seriesIndex === 0)?.dataIndex ?? 0;
      const { run, time, commit, verdict } = runs[i];
      const where = note(dotted(run, time.slice(0, 16).replace("T", " "), commit));
      return [el("b", {}, `${figure(values[i])} ${past.unit} `, verdict && tag(verdict, verdictTones[verdict])), where];
    }),
    series: [
      curve(
        past.metric,
        runs.map((run, i) => ({
          value: [i, values[i]],
          symbolSize: run.shown ? 11 : runs.length > 100 ? 3 : 5,
          itemStyle: { color: tone(run), borderColor: ink("text"), borderWidth: run.shown ? 1.5 : 0 },
        })),
        paletteColor(0),
        {
          showSymbol: true,
          connectNulls: true,
          lineStyle: { width: 1, opacity: 0.5 },
          markArea: {
            silent: true,
            itemStyle: { color: paletteColor(0), opacity: 0.12 },
            data: banded.map(({ first, last, low, high }) => [{ coord: [at(first) - 0.5, low] }, { coord: [at(last) + 0.5, high] }]),
          },
          markLine: rules([
            rule({ yAxis: past.baseline }, "", ink("muted")),
            ...shifts(past).map((level) => {
              const mark = rule({ xAxis: at(level.first) - 0.5 }, change(level.change_percent / 100), ink("text"));
              return { ...mark, label: { ...mark.label, position: "end", distance: 1 } };
            }),
          ]),
        },
      ),
      // Unseen, these make the axis reach to the bands' edges.
      { type: "scatter", data: [...extremes, [0, past.baseline]], symbolSize: 0, silent: true, tooltip: { show: false } },
    ],
  };
}

/** @param {Judged} judged */
const judgement = ({ value, unit, baseline, change_percent, interval_percent, threshold_percent }) =>
  el(
    "div",
    {},
    el("b", {}, `${figure(value)} ${unit}, ${change(change_percent / 100)}`),
    ` on a baseline of ${figure(baseline)}`,
    note(dotted(interval_percent && `95%: ${intervalText(interval_percent)}`, `threshold ${percent(threshold_percent / 100)}`)),
  );

/** @param {Level} level */
const levelChange = ({ change_percent, run, commit, settings_changed }) =>
  note(dotted(`the level moved ${change(change_percent / 100)} at ${run}`, commit && `commit ${commit.slice(0, 12)}`, settings_changed));

/** @param {Trend} trend @param {string} chosen a metric, or empty for the one that decides */
function trendCard(trend, chosen) {
  const name = chosen || trend.deciding || trend.metrics?.[0].metric;
  const past = trend.metrics?.find(({ metric }) => metric === name);
  const judged = trend.judged?.find(({ metric }) => metric === name);
  const about = past && [
    past.better > 0 ? "higher is better" : "lower is better",
    count(trend.earlier + past.values.length, "run"),
    trend.earlier > 0 && `the last ${past.values.length} shown`,
    past.noise_percent > 0 && `noise ${percent(past.noise_percent / 100)}`,
  ];
  return el(
    "figure",
    "trend",
    el(
      "figcaption",
      {},
      el("div", "row", trend.verdict && tag(trend.verdict, verdictTones[trend.verdict]), trend.simulated && tag("simulated", "warn")),
      el("h3", {}, trend.case.split(/(?<=\/)/).flatMap((part) => [part, el("wbr")])),
      note(dotted(trend.hardware, trend.branch, name, ...(about ?? []))),
      judged && judgement(judged),
    ),
    past && chart(`${name} of ${trend.case}`, () => trendOption(trend, past, judged)).element,
    el("div", {}, past && shifts(past).map(levelChange), trend.notes?.map((text) => note(text))),
  );
}

export async function historySection() {
  if (!data.history) return false;
  /** @type {Trend[]} */
  const trends = await unpack(data.history);
  if (trends.length === 0) return section("history", "History", note("It has no runs yet."));
  trends.sort((a, b) => gravity(b.verdict) - gravity(a.verdict));
  const [cards, foot] = [el("div", "charts pair"), el("div")];
  /** @param {string} metric */
  const show = (metric) => fill(foot, fillSome(cards, trends, 6, (trend) => trendCard(trend, metric)));
  show("");
  const metrics = distinct(trends.flatMap((trend) => trend.metrics?.map(({ metric }) => metric) ?? []));
  return section(
    "history",
    "History",
    el(
      "div",
      "spread",
      el("div", "row counts", verdictCounts(trends), note("A band is two deviations of the noise around a level, and the dashed line is the baseline. Red runs were regressions; a ring marks this report's.")),
      choice("trend-metric", "Metric", [["The one that decides", ""], ...metrics.map((metric) => /** @type {[string, string]} */ ([metric, metric]))], "", show),
    ),
    cards,
    foot,
  );
}
