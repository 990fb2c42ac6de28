// The charts of one point.
import { axis, axisLabel, curve, ink, legend, paletteColor, rule, rules, titledChart, tooltip, valuesTooltip } from "./chart.js";
import { data } from "./data.js";
import { count, dotted, el, figure, tick, whole } from "./dom.js";

/** @import { Detail } from "./data.js" */

const latencies = [
  ["ttft_ms", "Time to first token"],
  ["tpot_ms", "Time per output token"],
  ["itl_ms", "Gap between chunks"],
  ["e2el_ms", "End-to-end latency"],
];

/**
 * A latency's values and their percentiles: from the records, or else those that the metrics have.
 * @param {Detail} detail
 * @param {string} name
 */
function distribution({ sketch, metrics }, name) {
  const sampled = sketch?.percentiles?.[name];
  if (sampled) return sampled.map((ms, i) => [ms, data.ranks[i]]);
  /** @type {Record<string, number>} */
  const named = { min: 0, median: 50, max: 100 };
  const known = Object.entries(metrics)
    .filter(([metric]) => metric.endsWith(`_${name}`))
    .map(([metric, ms]) => /** @type {const} */ ([ms, metric.slice(0, -name.length - 1)]))
    .map(([ms, statistic]) => [ms, named[statistic] ?? Number(statistic.match(/^p([\d.]+)$/)?.[1])]);
  return known.filter(([, rank]) => rank >= 0).sort((a, b) => a[1] - b[1]);
}

/** @param {Detail} detail */
export function latencyCharts(detail) {
  const charts = latencies.flatMap(([name, title]) => {
    const values = distribution(detail, name);
    if (values.length < 2) return [];
    const stated = [["median", detail.metrics[`median_${name}`]], ["p99", detail.metrics[`p99_${name}`]]];
    const caption = dotted(...stated.map(([what, ms]) => typeof ms === "number" && `${what} ${figure(ms)} ms`));
    return titledChart(title, caption, () => ({
      xAxis: axis("ms", { scale: true, splitNumber: 3, nameGap: 22 }),
      yAxis: axis("", { min: 0, max: 100, interval: 50, axisLabel: axisLabel((rank) => `${rank}%`) }),
      tooltip: tooltip("axis", ([{ value }]) => [`${value[1]}% within ${figure(value[0])} ms`]),
      series: [curve(title, values, paletteColor(0), { showSymbol: !detail.sketch, symbolSize: 6, areaStyle: { opacity: 0.12 } })],
    }));
  });
  return charts.length > 0 && el("div", { id: "latencies", className: "charts four" }, charts);
}

/** @param {Detail} detail */
export function timeCharts({ sketch, metrics }) {
  if (!sketch?.in_flight) return false;
  const { saturated_start_s: from, saturated_end_s: to } = metrics;
  /**
   * @param {string} title
   * @param {string} caption
   * @param {string} unit
   * @param {[string, number[] | undefined][]} lines
   */
  const overTime = (title, caption, unit, ...lines) =>
    titledChart(title, caption, () => ({
      ...legend(),
      xAxis: axis("seconds", { max: sketch.duration_s, nameGap: 22, axisLabel: { ...axisLabel(tick), showMaxLabel: false } }),
      yAxis: axis("", { splitNumber: 4 }),
      tooltip: valuesTooltip((seconds) => `${figure(seconds)} s`, unit),
      series: lines.map(([name, values = []], i) =>
        curve(name, values.map((value, bin) => [((bin + 0.5) * sketch.duration_s) / values.length, value]), paletteColor(i), {
          lineStyle: { width: 1.5 },
          markArea: { silent: true, itemStyle: { color: ink("good"), opacity: 0.1 }, data: i === 0 && to > from ? [[{ xAxis: from }, { xAxis: to }]] : [] },
        }),
      ),
    }));
  const saturated = to > from ? `shaded: saturated, from ${from.toFixed(2)} to ${to.toFixed(2)} s` : "never saturated";
  return el(
    "div",
    { id: "timeline", className: "charts three" },
    overTime("Output", saturated, "tok/s", ["tokens/s", sketch.output_throughput]),
    overTime("In flight", `mean ${figure(metrics.achieved_concurrency)}`, "", ["requests", sketch.in_flight]),
    overTime("The client's own lag", "the worst at each moment, in ms", "ms", ["to send", sketch.send_lag_ms], ["to read a first token", sketch.read_lag_ms]),
  );
}

/** @param {Detail} detail */
export function stepCharts({ step_rows: fates, metrics }) {
  if (!fates) return false;
  const kept = fates.filter((fate) => !fate.dropped);
  const dropped = fates.filter((fate) => fate.dropped);
  /** @param {typeof fates} some */
  const rowsIn = (some) => some.reduce((sum, fate) => sum + fate.count, 0);
  /** A stall would flatten all else on a linear scale. @param {typeof fates} some */
  const scaleFor = (some) => {
    const times = some.flatMap((fate) => fate.shown.map(([, ms]) => ms)).filter((ms) => ms > 0);
    return Math.max(...times) > 10 * Math.min(...times) ? "log" : "value";
  };
  /** @param {string} title @param {string} caption @param {typeof fates} some */
  const plot = (title, caption, some) =>
    titledChart(title, dotted(caption, some.some((fate) => fate.shown.length < fate.count) && "thinned to the extremes of each stretch"), () => ({
      ...legend(),
      xAxis: axis("iteration", { scale: true, nameGap: 22 }),
      yAxis: axis("", { type: scaleFor(some), scale: true, axisLabel: axisLabel((ms) => `${tick(ms)} ms`) }),
      tooltip: tooltip("item", ({ seriesName, value }) => [el("b", {}, `Iteration ${whole(value[0])}: ${figure(value[1])} ms`), seriesName]),
      series: some.map((fate, i) => ({
        type: "scatter",
        name: `${fate.dropped.replaceAll("_", " ") || "kept"} (${whole(fate.count)})`,
        data: fate.shown.filter(([, ms]) => ms > 0),
        color: paletteColor(dropped.indexOf(fate) + 1),
        symbol: fate.dropped ? "diamond" : "circle",
        symbolSize: fate.dropped ? 7 : 4,
        markLine: rules(i === 0 && metrics.mean_step_time_ms ? [rule({ yAxis: metrics.mean_step_time_ms }, "mean", ink("text"))] : []),
      })),
    }));
  return el(
    "div",
    { id: "steps", className: "charts pair" },
    kept.length > 0 && plot("Step times that count", `${count(rowsIn(kept), "row")} kept`, kept),
    dropped.length > 0 && plot("With the dropped rows", `${count(rowsIn(dropped), "row")} dropped`, [...kept, ...dropped]),
  );
}

/** @param {Detail} detail */
export function rankChart({ exchange }) {
  const ranks = exchange?.per_rank;
  if (!ranks) return false;
  return titledChart("Each rank", "mean µs; the slowest sets the pace", () => ({
    ...legend(),
    xAxis: axis("rank", { type: "category", data: ranks.map((_, rank) => rank), splitLine: { show: false } }),
    yAxis: axis(""),
    tooltip: valuesTooltip((rank) => `Rank ${rank}`, "µs"),
    series: /** @type {const} */ (["dispatch", "combine"]).map((phase) => ({
      type: "bar",
      name: phase,
      barMaxWidth: 36,
      data: ranks.map((rank, i) => [i, rank[`${phase}_us`].mean]),
    })),
  }));
}
