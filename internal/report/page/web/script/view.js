// What the reader has chosen to see of the frontier, and what follows from it.
import { paletteSize } from "./chart.js";
import { data, figureOf, kinds, points } from "./data.js";
import { distinct, dotted, figure, groupBy } from "./dom.js";

/** @import { Axis, Kind, Point, Series } from "./data.js" */

/**
 * An axis with its place in its plane. A cost is a rate turned over, so it has the rate's frontier.
 * @typedef {Axis & {place: number, cost?: boolean}} Scale
 */

/**
 * The points that get one colour and one frontier.
 * @typedef {object} Trace
 * @property {string} name
 * @property {Series} series
 * @property {Point[]} points those that are valid and have both figures
 * @property {Point[]} front
 * @property {number} color
 */

/** More traces than colours cannot be told apart at a glance. */
const fewTraces = paletteSize;
export const defaultPrice = 2;

export const plottedKinds = kinds.filter((kind) => kind.plane);

export const view = {
  kind: plottedKinds[0],
  /** Null stands for all. @type {string | null} */
  model: null,
  /** @type {string | null} */
  lengths: null,
  x: "",
  y: "",
  byJob: false,
  log: false,
  /** By metric. @type {Map<string, number>} */
  limits: new Map(),
  /** Dollars for a GPU-hour, by hardware. @type {Map<string, number>} */
  prices: new Map(),
  /** The colours of the traces that are switched off. @type {Set<number>} */
  hidden: new Set(),
  /** The colour of the trace whose name is under the pointer. @type {number | null} */
  pointedAt: null,
};

/** @param {Series} series */
export const membersOf = (series) => series.members.map((i) => points[i]);

export const seriesOfKind = () => (data.series ?? []).filter((series) => series.kind === view.kind.kind);
export const seriesOfModel = () => seriesOfKind().filter((series) => (view.model ?? series.model) === series.model);
export const chosenSeries = () => seriesOfModel().filter((series) => (view.lengths ?? series.lengths) === series.lengths);

/** @param {Series} series */
export const jobsOf = (series) => groupBy(membersOf(series), (point) => point.job);

/**
 * Starts on a kind: with all of it if that is little, or else the largest workload of the result that was named first.
 * @param {Kind} kind
 */
export function chooseKind(kind) {
  Object.assign(view, { kind, model: null, lengths: null, x: "", y: "" });
  if (seriesOfKind().length > fewTraces) {
    const [{ source }] = membersOf(seriesOfKind()[0]);
    /** @param {Series[]} workload */
    const size = (workload) => workload.flatMap(membersOf).filter((point) => point.source === source).length;
    const workloads = groupBy(seriesOfKind(), (series) => dotted(series.model, series.lengths));
    const [{ model, lengths }] = workloads.reduce((a, b) => (size(b) > size(a) ? b : a));
    Object.assign(view, { model, lengths });
  }
  regroup();
}

/** Shows every trace of a new choice of series, with one for each deployment if a lone series has a few. */
export function regroup() {
  view.hidden.clear();
  const [only, ...others] = chosenSeries();
  const jobs = jobsOf(only);
  view.byJob = others.length === 0 && jobs.length > 1 && jobs.length <= fewTraces && jobs.length < only.members.length;
}

/** @param {Point} point @param {Axis} axis */
const has = (point, axis) => (figureOf(point, axis.metric) ?? 0) > 0;

/**
 * The axes on which some chosen point has a place.
 * @param {"x" | "y"} side
 * @returns {Scale[]}
 */
export function scales(side) {
  const valid = chosenSeries().flatMap(membersOf).filter((point) => !point.invalid);
  const plain = (view.kind.plane?.[side] ?? []).map((axis, place) => ({ ...axis, place })).filter((axis) => valid.some((point) => has(point, axis)));
  const costs = plain.filter((axis) => axis.priced).map((axis) => ({
    ...axis,
    cost: true,
    lower: true,
    title: `Cost per million ${axis.priced}`,
    unit: "$",
    formula: `price of a GPU-hour ÷ (3600 × ${axis.title[0].toLowerCase()}${axis.title.slice(1)}) × 1,000,000`,
  }));
  return [...plain, ...costs];
}

/** @param {"x" | "y"} side @returns {Scale | undefined} */
export function scaleOn(side) {
  const offered = scales(side);
  return offered.find((scale) => scale.title === view[side]) ?? offered[0];
}

/** @param {string} hardware */
export const priceOf = (hardware) => view.prices.get(hardware) ?? defaultPrice;

/** @param {Point} point @param {Series} series @param {Scale} scale */
export function valueOn(point, series, scale) {
  const value = figureOf(point, scale.metric) ?? NaN;
  return scale.cost ? (priceOf(series.hardware) * 1e6) / (3600 * value) : value;
}

/** @param {number} value @param {Scale} scale */
export const inUnits = (value, scale) => (scale.cost ? `$${figure(value)}` : `${figure(value)} ${scale.unit}`);

/**
 * @param {Point[]} members
 * @param {"on_series" | "on_job"} among
 * @param {Scale} x
 * @param {Scale} y
 */
export function frontOf(members, among, x, y) {
  const bit = 1 << (x.place * (view.kind.plane?.y.length ?? 0) + y.place);
  return members.filter((point) => (point[among] ?? 0) & bit).sort((a, b) => (figureOf(a, x.metric) ?? 0) - (figureOf(b, x.metric) ?? 0));
}

/** @param {Scale} x @param {Scale} y @returns {Trace[]} */
export function tracesOn(x, y) {
  const chosen = chosenSeries();
  const names = distinctNames(chosen);
  const traces = chosen.flatMap((series, i) =>
    (view.byJob ? jobsOf(series) : [membersOf(series)]).map((members) => ({
      name: view.byJob ? dotted(members[0].job, chosen.length > 1 && names[i]) : names[i],
      series,
      points: members.filter((point) => !point.invalid && has(point, x) && has(point, y)),
      front: frontOf(members, view.byJob ? "on_job" : "on_series", x, y),
    })),
  );
  return traces.map((trace, color) => ({ ...trace, color })).filter((trace) => trace.points.length > 0);
}

/**
 * The series' names, less the words that a filter has made the same for all.
 * @param {Series[]} chosen
 */
function distinctNames(chosen) {
  const shared = /** @type {const} */ (["model", "lengths", "traffic", "basis"])
    .map((facet) => distinct(chosen.map((series) => series[facet])))
    .flatMap((values) => (values.length === 1 ? values : []));
  return chosen.map((series) => dotted(...series.name.split(" · ").filter((word) => !shared.includes(word))) || series.name);
}

/** The limits that the reader has typed for this kind of point. */
export const activeLimits = () => scales("x").flatMap((scale) => {
  const limit = view.limits.get(scale.metric);
  return limit === undefined ? [] : [{ scale, limit }];
});

/**
 * A point that lacks a figure cannot be said to meet a limit on it.
 * @param {Point} point
 * @param {{scale: Scale, limit: number}[]} limits
 */
export const meets = (point, limits) =>
  limits.every(({ scale, limit }) => {
    const value = figureOf(point, scale.metric) ?? NaN;
    return scale.lower ? value <= limit : value >= limit;
  });

/** @typedef {{trace: Trace, best?: Point, value: number}} Answer */

/**
 * Each trace's best point within the limits, ranked among the traces that it may be compared with.
 * @param {Trace[]} traces
 * @param {Scale} y
 * @returns {Answer[][]}
 */
export function contests(traces, y) {
  const limits = activeLimits();
  const answers = traces.map((trace) => {
    const [best] = trace.points.filter((point) => meets(point, limits)).sort((a, b) => (figureOf(b, y.metric) ?? 0) - (figureOf(a, y.metric) ?? 0));
    return { trace, best, value: best ? valueOn(best, trace.series, y) : NaN };
  });
  answers.sort((a, b) => Number(!a.best) - Number(!b.best) || (y.lower ? a.value - b.value : b.value - a.value));
  const groups = groupBy(answers, ({ trace: { series } }) => JSON.stringify([series.model, series.lengths, series.traffic, series.basis]));
  /** @param {Answer[]} group */
  const first = (group) => Math.min(...group.map((answer) => answer.trace.color));
  return groups.sort((a, b) => first(a) - first(b));
}
