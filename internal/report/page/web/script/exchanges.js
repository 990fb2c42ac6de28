// All-to-all results: time and bandwidth against tokens, and where the time goes.
import { axis, axisLabel, curve, ink, legend, paletteColor, paletteSize, swatch, titledChart, tooltip, valuesTooltip } from "./chart.js";
import { figureOf, points } from "./data.js";
import { openDetail } from "./detail.js";
import { count, distinct, dotted, el, figure, groupBy, pairs, percent, section, tick, whole } from "./dom.js";

/** @typedef {import("./data.js").Point & {exchange: import("./data.js").Exchange}} Timed */
/** @typedef {{name: string, sizes: Timed[]}} Sweep */

/** @param {number} tokens */
const perRank = (tokens) => `${count(tokens, "token")} per rank`;

/**
 * @param {Sweep[]} sweeps
 * @param {string} title
 * @param {string} caption
 * @param {string} metric
 * @param {string} unit
 */
function againstTokens(sweeps, title, caption, metric, unit) {
  /** @param {Timed[]} sizes @param {string} name */
  const marks = (sizes, name) => sizes.filter((point) => figureOf(point, name)).map((point) => ({ value: [point.exchange.tokens, figureOf(point, name)], point: point.index }));
  if (!sweeps.some(({ sizes }) => marks(sizes, metric).length > 0)) return false;
  const isTime = unit === "µs";
  const copies = isTime ? [] : sweeps.map(({ sizes }) => marks(sizes, "copy_gb_per_s")).find((some) => some.length > 0) ?? [];
  return titledChart(
    title,
    caption,
    () => ({
      ...legend(),
      xAxis: axis("tokens per rank", { type: "log", logBase: 2, min: "dataMin", max: "dataMax" }),
      yAxis: axis("", { type: isTime ? "log" : "value" }),
      tooltip: valuesTooltip(perRank, unit),
      series: [
        ...sweeps.map(({ name, sizes }, i) => curve(name, marks(sizes, metric), paletteColor(i), { showSymbol: true, symbolSize: 7 })),
        curve("plain copy", copies, ink("muted"), { silent: true, lineStyle: { width: 1.5, type: "dashed" } }),
      ].filter((line) => line.data?.length),
    }),
    (mark) => mark && openDetail(points[mark.point]),
  );
}

/** @param {Sweep} sweep */
function kernelChart({ name, sizes: all }) {
  const sizes = all.filter((point) => point.exchange.kernels);
  const names = distinct(sizes.flatMap((point) => point.exchange.kernels?.map((kernel) => kernel.name) ?? []));
  /** @param {Timed} point @param {string} [only] */
  const time = (point, only) => (point.exchange.kernels ?? []).reduce((sum, kernel) => sum + ((only ?? kernel.name) === kernel.name ? kernel.us : 0), 0);
  /** @param {string} kernel */
  const short = (kernel) => (kernel.length > 48 ? `${kernel.slice(0, 47)}…` : kernel);
  if (sizes.length === 0) return false;
  const drawn = titledChart(`Kernels of ${name}`, "share of the time, by each kernel's mean on its slowest rank", () => ({
    xAxis: axis("tokens per rank", { type: "category", data: sizes.map((point) => whole(point.exchange.tokens)), axisLabel: axisLabel(String), splitLine: { show: false } }),
    yAxis: axis("", { max: 1, axisLabel: axisLabel((share) => `${tick(100 * share)}%`) }),
    tooltip: tooltip("axis", ([{ dataIndex }]) => {
      const point = sizes[dataIndex];
      return [el("b", {}, perRank(point.exchange.tokens)), pairs((point.exchange.kernels ?? []).map(({ name, us }) => [short(name), `${figure(us)} µs, ${percent(us / time(point))}`]))];
    }),
    series: names.map((kernel) => ({ type: "bar", name: kernel, stack: "all", barMaxWidth: 44, data: sizes.map((point) => time(point, kernel) / time(point) || 0) })),
  }));
  drawn.append(el("ul", "legend", names.map((kernel, i) => el("li", { title: kernel }, swatch(i % paletteSize), short(kernel)))));
  return drawn;
}

/** @param {Timed[]} timed points of one shape */
function shapeCharts(timed) {
  const groups = groupBy(timed, ({ source, exchange }) => JSON.stringify([source, exchange.backend, exchange.basis]));
  const bases = distinct(timed.map((point) => point.exchange.basis));
  const names = groups.map(([{ exchange }]) => dotted(exchange.backend, bases.length > 1 && exchange.basis));
  const sweeps = groups.map((sizes, i) => ({
    name: dotted(names[i], distinct(names).length < names.length && sizes[0].source),
    sizes: sizes.toSorted((a, b) => a.exchange.tokens - b.exchange.tokens),
  }));
  // One chart never mixes means with medians.
  const medians = timed.every((point) => figureOf(point, "median_round_trip_us"));
  /** @param {string} title @param {string} metric */
  const time = (title, metric) => againstTokens(sweeps, title, `${medians ? "median" : "mean"} µs of the slowest rank`, medians ? `median_${metric}` : metric, "µs");
  /** @param {string} title @param {string} metric */
  const rate = (title, metric) => againstTokens(sweeps, title, "GB/s per rank", metric, "GB/s");
  return [
    el("p", "muted", dotted(timed[0].exchange.shape, bases.length === 1 && bases[0])),
    el("div", "charts", time("Round trip", "round_trip_us"), time("Dispatch", "dispatch_us"), time("Combine", "combine_us")),
    el("div", "charts pair", rate("Dispatch bandwidth", "dispatch_gb_per_s"), rate("Combine bandwidth", "combine_gb_per_s")),
    el("div", "charts pair", sweeps.map(kernelChart)),
  ];
}

export function exchangesSection() {
  const timed = /** @type {Timed[]} */ (points.filter((point) => point.exchange?.tokens && !point.invalid));
  return timed.length > 0 && section("exchanges", "All-to-all", groupBy(timed, (point) => point.exchange.shape).flatMap(shapeCharts));
}
