// The look that all charts share, and their life in the page.
import { el, figure, note, pairs, tick } from "./dom.js";

/** @typedef {import("echarts").EChartsOption} Option */

const darkness = matchMedia("(prefers-color-scheme: dark)");

/** @type {import("echarts").GridComponentOption} */
const margins = { left: 4, right: 14, top: 14, bottom: 4, outerBoundsMode: "same", outerBoundsContain: "all" };

/** @param {string} name of a colour in page.css */
export const ink = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export const paletteSize = 10;

/** @param {number} i */
export const paletteColor = (i) => ink(`series-${i % paletteSize}`);

/** Shapes tell apart the series that outnumber the colours. @param {number} i */
export const paletteSymbol = (i) => ["circle", "diamond", "triangle", "rect"][Math.floor(i / paletteSize) % 4];

/** A series' mark in text. Its colour follows the theme by itself. @param {number} i */
export const swatch = (i) => el("span", { className: `swatch ${paletteSymbol(i)}`, style: `background: var(--series-${i % paletteSize})` });

/** @type {Map<HTMLElement, () => void>} */
const redraws = new Map();

darkness.addEventListener("change", () => redraws.forEach((redraw) => redraw()));

// A chart is drawn once its element has a size, and freed when the element leaves the page.
const sizes = new ResizeObserver((entries) => {
  for (const entry of entries) {
    const element = /** @type {HTMLElement} */ (entry.target);
    const drawn = echarts.getInstanceByDom(element);
    if (drawn && !element.isConnected) {
      sizes.unobserve(element);
      redraws.delete(element);
      drawn.dispose();
    } else {
      redraws.get(element)?.();
    }
  }
});

/**
 * Makes a chart's element.
 * @param {string} label for a screen reader
 * @param {(width: number) => Option} describe is asked again whenever the theme or the size changes
 * @param {(data: any) => void} [pick] is given the data of a mark that is clicked
 */
export function chart(label, describe, pick) {
  const element = el("div", { className: "chart", role: "img", "aria-label": label });
  const redraw = () => {
    if (element.clientWidth === 0) return;
    let drawn = echarts.getInstanceByDom(element);
    if (!drawn) {
      drawn = echarts.init(element);
      drawn.on("click", (event) => event.componentType === "series" && pick?.(event.data));
    } else if (drawn.getWidth() !== element.clientWidth || drawn.getHeight() !== element.clientHeight) {
      drawn.resize();
    }
    drawn.setOption(
      {
        animation: false,
        color: Array.from({ length: paletteSize }, (_, i) => paletteColor(i)),
        textStyle: { fontFamily: getComputedStyle(element).fontFamily },
        grid: margins,
        ...describe(element.clientWidth),
      },
      { notMerge: true },
    );
  };
  redraws.set(element, redraw);
  sizes.observe(element);
  return { element, redraw };
}

/**
 * A chart under a title.
 * @param {string} title
 * @param {string} caption
 * @param {(width: number) => Option} describe
 * @param {(data: any) => void} [pick]
 */
export const titledChart = (title, caption, describe, pick) =>
  el("figure", {}, el("figcaption", {}, el("h3", {}, title), note(caption)), chart(title, describe, pick).element);

/**
 * @param {string} name
 * @param {object} [more] replaces the defaults
 * @returns {any} an axis for either side
 */
export const axis = (name, more) => ({
  type: "value",
  name,
  nameLocation: "middle",
  nameGap: 26,
  nameTextStyle: { color: ink("muted"), fontSize: 12 },
  axisLine: { onZero: false, lineStyle: { color: ink("line") } },
  axisTick: { show: false },
  axisLabel: axisLabel(tick),
  splitLine: { lineStyle: { color: ink("grid") } },
  ...more,
});

/** @param {(value: any) => string} formatter */
export const axisLabel = (formatter) => ({ color: ink("muted"), fontSize: 11, hideOverlap: true, formatter });

/**
 * @param {"item" | "axis"} trigger
 * @param {(mark: any) => import("./dom.js").Child[]} content
 * @returns {import("echarts").TooltipComponentOption}
 */
export const tooltip = (trigger, content) => ({
  trigger,
  confine: true,
  transitionDuration: 0,
  backgroundColor: ink("card"),
  borderColor: ink("line"),
  textStyle: { color: ink("text") },
  axisPointer: { lineStyle: { color: ink("muted") } },
  formatter: (mark) => el("div", "tip stack", content(mark)),
});

/**
 * A tooltip with every series' value at one x.
 * @param {(x: number) => string} heading
 * @param {string} unit
 */
export const valuesTooltip = (heading, unit) =>
  tooltip("axis", (/** @type {{seriesName: string, value: number[]}[]} */ marks) => [
    el("b", {}, heading(marks[0].value[0])),
    pairs(marks.map((mark) => [mark.seriesName, `${figure(mark.value[1])} ${unit}`])),
  ]);

/**
 * @param {string} name
 * @param {any[]} data
 * @param {string} color
 * @param {import("echarts").LineSeriesOption} [more]
 * @returns {import("echarts").LineSeriesOption}
 */
export const curve = (name, data, color, more) => ({ type: "line", name, data, color, showSymbol: false, symbol: "circle", lineStyle: { width: 2 }, ...more });

/**
 * A dashed line across a chart.
 * @param {{xAxis: number} | {yAxis: number}} place
 * @param {string} text
 * @param {string} color
 * @returns {any} an item of a markLine's data
 */
export const rule = (place, text, color) => ({
  ...place,
  lineStyle: { color, type: "dashed", width: 1 },
  label: { formatter: () => text, color, fontSize: 11, position: "insideEndTop" },
});

/** @param {object[]} data @returns {any} a series' markLine */
export const rules = (data) => ({ silent: true, symbol: "none", precision: 12, data });

/** @returns {Option} a legend above a chart, and room for it */
export const legend = () => ({
  grid: { ...margins, top: 36 },
  legend: {
    type: "scroll",
    top: 4,
    left: 0,
    icon: "circle",
    itemWidth: 9,
    itemHeight: 9,
    textStyle: { color: ink("muted"), fontSize: 12 },
    inactiveColor: ink("line"),
    pageIconColor: ink("muted"),
    pageIconInactiveColor: ink("line"),
    pageIconSize: 10,
    pageTextStyle: { color: ink("muted") },
  },
});
