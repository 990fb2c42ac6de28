// The first screen: the frontier, its controls, and the answer.
import { contestCard } from "./answers.js";
import { chart, swatch } from "./chart.js";
import { allSimulated, points } from "./data.js";
import { openDetail } from "./detail.js";
import { choice, count, distinct, el, fill, note, tag, whole } from "./dom.js";
import { mostLabels, plot } from "./plot.js";
import { chooseKind, chosenSeries, contests, defaultPrice, jobsOf, membersOf, plottedKinds, priceOf, regroup, scaleOn, scales, seriesOfKind, seriesOfModel, tracesOn, view } from "./view.js";

/** @import { Scale, Trace } from "./view.js" */

/**
 * An input that keeps a positive number, or nothing, under a key.
 * @param {Map<string, number>} values
 * @param {string} key
 * @param {Record<string, unknown>} settings
 * @param {() => void} changed
 */
function numberInput(values, key, settings, changed) {
  const input = el("input", { type: "number", min: 0, step: "any", inputMode: "decimal", value: values.get(key) ?? "", ...settings });
  input.oninput = () => {
    if (input.valueAsNumber > 0) values.set(key, input.valueAsNumber);
    else values.delete(key);
    changed();
  };
  return input;
}

/** @param {() => void} rebuild */
function controls(rebuild) {
  /** @param {Partial<typeof view>} changes */
  const set = (changes) => {
    Object.assign(view, changes);
    rebuild();
  };
  /** @param {Partial<typeof view>} changes */
  const narrow = (changes) => {
    Object.assign(view, changes);
    regroup();
    rebuild();
  };
  /** @param {string[]} values @returns {[string, string | null][]} */
  const orAll = (values) => (distinct(values).length > 1 ? [["All", null], ...distinct(values).map((value) => /** @type {[string, string]} */ ([value || "not recorded", value]))] : []);
  /** @param {"x" | "y"} side @param {string} label */
  const axisChoice = (side, label) => choice(side, label, scales(side).map(({ title }) => [title, title]), scaleOn(side)?.title, (title) => set({ [side]: title }));
  const log = el("input", { id: "log", type: "checkbox", checked: view.log, onchange: () => set({ log: !view.log }) });
  return [
    choice("kind", "Measurement", plottedKinds.map((kind) => [kind.title, kind]), view.kind, (kind) => {
      chooseKind(kind);
      rebuild();
    }),
    choice("model", "Model", orAll(seriesOfKind().map((series) => series.model)), view.model, (model) =>
      narrow({ model, lengths: seriesOfKind().some((series) => (model ?? series.model) === series.model && series.lengths === view.lengths) ? view.lengths : null }),
    ),
    choice("lengths", "Tokens", orAll(seriesOfModel().map((series) => series.lengths)), view.lengths, (lengths) => narrow({ lengths })),
    axisChoice("y", "Vertical"),
    axisChoice("x", "Horizontal"),
    chosenSeries().some((series) => jobsOf(series).length > 1) &&
      choice("by", "A line for each", [["Series", false], ["Deployment", true]], view.byJob, (byJob) => set({ byJob, hidden: new Set() })),
    el("label", "check", log, "Log scales"),
  ];
}

/** @param {string} name @param {string} sign @param {HTMLElement} input @param {string} unit */
const setting = (name, sign, input, unit) => el("label", "setting", el("span", {}, name), el("span", "muted", sign), input, el("span", "muted", unit));

/** @param {() => void} redraw */
function inputs(redraw) {
  const limits = scales("x").map(({ metric, title, unit, lower }) =>
    setting(title, lower ? "≤" : "≥", numberInput(view.limits, metric, { id: `limit-${metric}`, placeholder: "any" }, redraw), unit),
  );
  const priced = scaleOn("y")?.cost ? distinct(chosenSeries().map((series) => series.hardware)) : [];
  const prices = priced.map((hardware) =>
    setting(`Price of one ${hardware || "GPU"}`, "$", numberInput(view.prices, hardware, { className: "price", value: priceOf(hardware), placeholder: defaultPrice }, redraw), "/hour"),
  );
  return [...limits, ...prices];
}

/**
 * A click hides a trace, and pointing at it dims the others.
 * @param {Trace} trace
 * @param {() => void} redraw
 * @param {() => void} repaint the chart alone
 */
function legendEntry({ name, color, points: [point] }, redraw, repaint) {
  const onclick = () => {
    if (!view.hidden.delete(color)) view.hidden.add(color);
    view.pointedAt = null;
    redraw();
  };
  /** @param {number | null} pointedAt @returns {(event: PointerEvent) => void} */
  const pointing = (pointedAt) => (event) => {
    if (event.pointerType !== "mouse" || view.hidden.has(color)) return;
    view.pointedAt = pointedAt;
    repaint();
  };
  const flag = point.simulated && !allSimulated && !name.includes("simulated") && tag("simulated", "warn");
  const settings = { id: `trace-${color}`, onclick, onpointerenter: pointing(color), onpointerleave: pointing(null), "aria-pressed": !view.hidden.has(color) };
  return el("button", settings, swatch(color), `${name} `, flag);
}

/** @param {Trace[]} traces @param {Scale[]} shown */
function footnotes(traces, shown) {
  const members = chosenSeries().flatMap(membersOf);
  const invalid = members.filter((point) => point.invalid).length;
  const lacking = members.length - invalid - traces.flatMap((trace) => trace.points).length;
  return [
    ...shown.map(({ title, formula }) => note(el("b", {}, title), ` = ${formula}`)),
    note(
      traces.length > 0 && `A line joins the unbeaten points of its colour${view.byJob ? "; the grey band is their joint frontier" : ""}. `,
      traces.length > 0 && traces.flatMap((trace) => trace.front).length <= mostLabels && `Labels give the ${members.some((point) => point.rate) ? "load" : "concurrency"}. `,
      invalid > 0 && el("a", { href: "#invalid" }, `${count(invalid, "invalid point")} left out. `),
      lacking > 0 && `${whole(lacking)} of ${count(members.length, "point")} left out for lack of these figures.`,
    ),
  ];
}

export function frontierSection() {
  if (plottedKinds.length === 0) return false;
  const [knobs, key, notes, fields, ranking] = ["controls", "legend", "formulas", "fields", "stack"].map((name) => el("div", name));
  const nothing = el("p", "finding plain", "No valid point has the figures for a frontier. The table below has all that was measured.");
  /** @type {(width: number) => import("./chart.js").Option} */
  let describe = () => ({});
  const drawing = chart("The frontier; the table below has its figures", (width) => describe(width), (mark) => openDetail(points[mark.point]));
  drawing.element.id = "frontier-chart";
  const side = el("aside", { id: "answers", className: "card stack" }, el("h2", {}, "Best within your limits"), fields, ranking);

  /** Runs a change that replaces controls, and gives the focus back. @param {() => void} replace */
  const keepingFocus = (replace) => () => {
    const focused = document.activeElement?.id;
    replace();
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  };
  const redraw = keepingFocus(() => {
    const [x, y] = [scaleOn("x"), scaleOn("y")];
    const traces = x && y ? tracesOn(x, y) : [];
    const shown = traces.filter((trace) => !view.hidden.has(trace.color));
    const ranked = y ? contests(shown, y) : [];
    nothing.hidden = traces.length > 0;
    drawing.element.hidden = side.hidden = traces.length === 0;
    fill(key, traces.map((trace) => legendEntry(trace, redraw, drawing.redraw)));
    fill(notes, footnotes(traces, x && y ? [y, x] : []));
    if (!x || !y) return;
    fill(ranking, ranked.map((answers) => contestCard(answers, x, y)));
    describe = (width) => plot(shown, ranked.map(([first]) => first), x, y, width);
    drawing.redraw();
  });
  const rebuild = keepingFocus(() => {
    fill(knobs, controls(rebuild));
    fill(fields, inputs(redraw));
    redraw();
  });
  chooseKind(plottedKinds[0]);
  rebuild();
  return el("section", { id: "frontier", "data-title": "Frontier" }, el("div", "card stack", knobs, key, nothing, drawing.element, notes), side);
}
