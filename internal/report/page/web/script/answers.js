// The best point within the reader's limits.
import { swatch } from "./chart.js";
import { pressureOf } from "./data.js";
import { cautions, openDetail } from "./detail.js";
import { change, dotted, el, note } from "./dom.js";
import { activeLimits, inUnits, valueOn, view } from "./view.js";

/** @import { Point } from "./data.js" */
/** @import { Answer, Scale } from "./view.js" */

/** @param {...import("./dom.js").Child} children */
const aside = (...children) => el("span", "muted small", ...children);

/** @param {Answer} answer @param {Point} best @param {Scale} x @param {Scale} y */
function winner({ trace, value }, best, x, y) {
  const stated = [x, ...activeLimits().map(({ scale }) => scale).filter((scale) => scale.metric !== x.metric)];
  return el(
    "button",
    { className: "answer first", onclick: () => openDetail(best) },
    el("span", "headline", inUnits(value, y)),
    aside(y.title),
    el("span", {}, swatch(trace.color), el("b", {}, best.job)),
    el("span", {}, `at ${pressureOf(best)}`),
    [!view.byJob && trace.name, ...(best.topology ?? [])].map((line) => line && aside(line)),
    stated.map((scale) => aside(`${scale.title}: ${inUnits(valueOn(best, trace.series, scale), scale)}`)),
    el("span", "row", cautions(best)),
  );
}

/** @param {Answer} answer @param {number} leading @param {Scale} y */
function runnerUp({ trace, best, value }, leading, y) {
  const name = el("span", {}, swatch(trace.color), trace.name);
  if (!best) return el("div", "answer", name, aside("No point meets the limits."));
  return el(
    "button",
    { className: "answer", onclick: () => openDetail(best) },
    el("span", "spread", name, el("b", {}, inUnits(value, y))),
    el("span", "spread", aside(dotted(!view.byJob && best.job, pressureOf(best))), aside(change(value / leading - 1))),
  );
}

/** @param {Answer[]} answers of one contest, the best first @param {Scale} x @param {Scale} y */
export function contestCard(answers, x, y) {
  const [first, ...rest] = answers;
  const { model, lengths, traffic, basis } = first.trace.series;
  return el(
    "div",
    "contest",
    note(dotted(model, lengths, traffic, basis)),
    first.best
      ? [winner(first, first.best, x, y), ...rest.map((answer) => runnerUp(answer, first.value, y))]
      : el("p", "answer first", "No point meets the limits."),
  );
}
