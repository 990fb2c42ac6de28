// The report's data, as data.go writes it.
import { dotted, find, tick, whole } from "./dom.js";

/**
 * @typedef {{code: string, message: string}} Finding
 * @typedef {{metric: string, title: string, unit: string, formula: string, lower: boolean, priced?: string}} Axis
 * @typedef {{heading: string, unit: string, metric: string}} Column
 * @typedef {{kind: string, title: string, columns?: Column[], plane?: {x: Axis[], y: Axis[]}, metrics: string[]}} Kind
 * @typedef {{shape: string, backend: string, basis: string, tokens: number, kernels?: {name: string, us: number}[]}} Exchange
 */

/**
 * @typedef {object} Point
 * @property {number} index
 * @property {string} source
 * @property {string} job
 * @property {string} load
 * @property {string} kind
 * @property {string[]} [topology]
 * @property {number} [gpus]
 * @property {number} [concurrency]
 * @property {number} [rate]
 * @property {boolean} [simulated]
 * @property {boolean} [assumed] its acceptance length was not measured
 * @property {boolean} [invalid]
 * @property {Finding[]} [reasons]
 * @property {number} [warnings]
 * @property {(number | null)[]} figures
 * @property {boolean} [marked]
 * @property {number} [on_series]
 * @property {number} [on_job]
 * @property {Exchange} [exchange]
 */

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} kind
 * @property {string} model
 * @property {string} lengths
 * @property {string} traffic
 * @property {string} basis
 * @property {string} hardware
 * @property {number[]} members
 */

/**
 * @typedef {object} Sketch
 * @property {Record<string, number[]>} [percentiles]
 * @property {number} duration_s
 * @property {number[]} [output_throughput]
 * @property {number[]} [in_flight]
 * @property {number[]} [send_lag_ms]
 * @property {number[]} [read_lag_ms]
 */

/**
 * A whole point. What the script only lists is left out here.
 * @typedef {object} Detail
 * @property {Record<string, number>} metrics
 * @property {{reasons: Finding[] | null, warnings: Finding[] | null}} verdict
 * @property {string[] | null} basis
 * @property {Record<string, unknown>} provenance
 * @property {Record<string, unknown>} [workload]
 * @property {Record<string, unknown>} [labels]
 * @property {Record<string, unknown>} [server]
 * @property {Record<string, unknown>} [steps]
 * @property {Record<string, unknown>} [stability]
 * @property {{per_rank?: {dispatch_us: {mean: number}, combine_us: {mean: number}}[]}} [exchange]
 * @property {Sketch} [sketch]
 * @property {{dropped: string, count: number, shown: [number, number][]}[]} [step_rows]
 * @property {string[]} [summaries]
 * @property {string} [command]
 * @property {string} [unread]
 */

/**
 * @typedef {object} Data
 * @property {Kind[]} [kinds]
 * @property {Point[]} [points]
 * @property {Series[]} [series]
 * @property {string[]} details packed
 * @property {number} block_size
 * @property {number[]} ranks
 * @property {string[]} [missing]
 * @property {string} [history] packed
 * @property {string} [comparison] packed
 */

/** @type {Data} */
export const data = JSON.parse(find("#data").textContent);
export const kinds = data.kinds ?? [];
export const points = data.points ?? [];
export const manySources = points.some((point) => point.source !== points[0].source);
export const allSimulated = points.every((point) => point.simulated);
points.forEach((point, index) => (point.index = index));

/** @param {Point} point */
export const kindOf = (point) => /** @type {Kind} */ (kinds.find((kind) => kind.kind === point.kind));

/** @param {Point} point @param {string} metric */
export const figureOf = (point, metric) => point.figures[kindOf(point).metrics.indexOf(metric)] ?? undefined;

/** @param {Point} point */
export const pressureOf = (point) =>
  dotted(!!point.rate && `${tick(point.rate)} requests/s`, !!point.concurrency && `concurrency ${whole(point.concurrency)}`) || point.load;

/** @param {string} packed JSON under gzip, in base64 */
export function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (c) => c.charCodeAt(0));
  return new Response(new Response(bytes).body?.pipeThrough(new DecompressionStream("gzip"))).json();
}

/** @param {Point} point @returns {Promise<Detail>} */
export async function detailOf({ index }) {
  /** @type {{metrics: string[] | null, points: (Omit<Detail, "metrics"> & {metrics: (number | null)[]})[]}} */
  const block = await unpack(data.details[Math.floor(index / data.block_size)]);
  const detail = block.points[index % data.block_size];
  const measured = detail.metrics.flatMap((value, i) => (value === null ? [] : [[block.metrics?.[i], value]]));
  return { ...detail, metrics: Object.fromEntries(measured) };
}
