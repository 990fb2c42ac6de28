// The frontier's chart.
import { axis, axisLabel, curve, ink, paletteColor, paletteSymbol, rule, rules, swatch, tooltip } from "./chart.js";
import { allSimulated, manySources, pressureOf } from "./data.js";
import { cautions } from "./detail.js";
import { distinct, dotted, el, note, pairs, tick, whole } from "./dom.js";
import { activeLimits, frontOf, inUnits, meets, membersOf, valueOn, view } from "./view.js";

/** @import { Point, Series } from "./data.js" */
/** @import { Answer, Scale, Trace } from "./view.js" */

export const mostLabels = 60;

/** @param {Trace} trace @param {Point} point @param {Scale[]} shown */
const hover = (trace, point, shown) => [
  el("div", {}, el("b", {}, swatch(trace.color), point.job), note(dotted(pressureOf(point), !view.byJob && trace.name, manySources && point.source))),
  point.topology && el("ul", {}, point.topology.map((line) => el("li", {}, line))),
  pairs(shown.map((scale) => [scale.title, inUnits(valueOn(point, trace.series, scale), scale)])),
  el("div", "row", cautions(point), note("Click for details")),
];

/** @param {Point} point */
const loadLabel = ({ rate, concurrency }) => (rate ? `${tick(rate)}/s` : concurrency ? whole(concurrency) : "");

/**
 * The points that have room for a label, judged by their places within the range of them all.
 * @param {{point: Point, at: number[]}[]} marks
 * @param {number} width
 * @param {number[]} toward the sign of a label's offset on each axis
 */
function withRoom(marks, width, [right, upward]) {
  if (marks.length > mostLabels) return new Set();
  const [across, up] = [0, 1].map((side) => {
    const values = marks.map(({ at }) => (view.log ? Math.log(at[side]) : at[side]));
    const range = Math.max(...values) - (view.log ? Math.min(...values) : 0);
    return values.map((value) => value / (range || 1));
  });
  /** @param {number} i @param {number} j */
  const covers = (i, j) => i !== j && Math.hypot(((across[j] - across[i]) * width - 18 * right) / 20, ((up[j] - up[i]) * 450 - 12 * upward) / 18) < 1;
  return new Set(marks.filter((_, i) => !marks.some((_, j) => covers(i, j))).map(({ point }) => point));
}

/** @param {number} color */
const prominence = (color) => ((view.pointedAt ?? color) === color ? 1 : 0.12);

/** @param {Scale} scale @param {number} nameGap */
function frontierAxis(scale, nameGap) {
  const name = `${scale.title}${scale.unit === "ms" ? ", ms" : ""}`;
  return axis(name, {
    type: view.log ? "log" : "value",
    nameGap,
    nameTextStyle: { color: ink("text"), fontSize: 13, fontWeight: 600 },
    axisLabel: axisLabel((value) => (scale.cost ? "$" : "") + tick(value)),
    minorSplitLine: { show: view.log, lineStyle: { color: ink("grid"), opacity: 0.6 } },
  });
}

/**
 * @param {Trace[]} traces
 * @param {Answer[]} winners
 * @param {Scale} x
 * @param {Scale} y
 * @param {number} width
 * @returns {import("./chart.js").Option}
 */
export function plot(traces, winners, x, y, width) {
  const limits = activeLimits();
  /** @param {Point} point @param {Series} series */
  const place = (point, series) => [valueOn(point, series, x), valueOn(point, series, y)];
  const labelled = withRoom(traces.flatMap(({ front, series }) => front.map((point) => ({ point, at: place(point, series) }))), width, [x, y].map(({ lower }) => (lower ? -1 : 1)));

  /** @param {Trace} trace @param {boolean} onFront @returns {import("echarts").ScatterSeriesOption} */
  const dots = (trace, onFront) => ({
    type: "scatter",
    color: paletteColor(trace.color),
    symbol: paletteSymbol(trace.color),
    symbolSize: onFront ? 10 : 7,
    z: onFront ? 4 : 3,
    progressive: 0,
    itemStyle: { borderColor: ink("card"), borderWidth: onFront ? 1 : 0 },
    // A label sits on the side of the line where no better point can be.
    label: { show: onFront, position: [x.lower ? -4 : 14, y.lower ? 12 : -12], align: x.lower ? "right" : "left", fontSize: 11, color: ink("muted"), formatter: ({ name }) => name },
    data: (onFront ? trace.front : trace.points.filter((point) => !trace.front.includes(point))).map((point) => ({
      name: labelled.has(point) ? loadLabel(point) : "",
      value: place(point, trace.series),
      point: point.index,
      trace: trace.color,
      itemStyle: { opacity: (onFront ? 1 : 0.45) * (meets(point, limits) ? 1 : 0.35) * prominence(trace.color) },
    })),
  });

  const lines = traces.map(({ name, front, series, color }) =>
    curve(name, front.map((point) => place(point, series)), paletteColor(color), {
      silent: true,
      lineStyle: { width: 2, opacity: prominence(color), type: front[0]?.simulated && !allSimulated ? [6, 4] : "solid" },
    }),
  );
  // Behind the deployments' own frontiers lies the one that they make together.
  const together = distinct(view.byJob && view.hidden.size === 0 ? traces.map((trace) => trace.series) : []).map((series) =>
    curve("", frontOf(membersOf(series), "on_series", x, y).map((point) => place(point, series)), ink("muted"), {
      silent: true,
      z: 1,
      lineStyle: { width: 14, opacity: 0.14, cap: "round", join: "round" },
    }),
  );
  const limit = limits.find(({ scale }) => scale.metric === x.metric)?.limit;
  /** @type {import("echarts").ScatterSeriesOption} */
  const rings = {
    type: "scatter",
    silent: true,
    symbolSize: 20,
    z: 5,
    itemStyle: { color: "transparent", borderColor: ink("text"), borderWidth: 1.5, opacity: 1 },
    data: winners.flatMap(({ best, trace }) => (best ? [place(best, trace.series)] : [])),
    markLine: rules(limit === undefined ? [] : [rule({ xAxis: limit }, `${x.lower ? "at most" : "at least"} ${tick(limit)} ${x.unit}`, ink("muted"))]),
  };
  const simulated = traces.length > 0 && traces.every((trace) => trace.points[0].simulated);
  return {
    xAxis: frontierAxis(x, 28),
    yAxis: { ...frontierAxis(y, 48), boundaryGap: [0, "4%"] },
    graphic: simulated ? [{ type: "text", silent: true, right: 36, top: 34, z: 2, style: { text: "SIMULATED", font: `700 15px ${getComputedStyle(document.body).fontFamily}`, fill: ink("warn"), opacity: 0.7 } }] : [],
    tooltip: tooltip("item", ({ data: mark }) => {
      const trace = /** @type {Trace} */ (traces.find(({ color }) => color === mark.trace));
      return hover(trace, /** @type {Point} */ (trace.points.find(({ index }) => index === mark.point)), [y, x]);
    }),
    series: [...together, ...lines, ...traces.flatMap((trace) => [dots(trace, false), dots(trace, true)]), rings],
  };
}
