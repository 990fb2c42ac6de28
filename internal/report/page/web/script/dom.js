// Elements are built from nodes and strings, never from markup, so that users' text stays text.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Makes an element. A key with a dash, and role, is an attribute; any other is a property.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} name
 * @param {string | Record<string, unknown>} [settings] a class, or properties
 * @param {...(Child | Child[])} children
 */
export function el(name, settings = {}, ...children) {
  const element = document.createElement(name);
  for (const [key, value] of Object.entries(typeof settings === "string" ? { className: settings } : settings)) {
    if (key.includes("-") || key === "role") element.setAttribute(key, String(value));
    else Reflect.set(element, key, value);
  }
  fill(element, ...children);
  return element;
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {...(Child | Child[])} children
 */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat()) {
    if (child) element.append(child);
  }
}

/** @param {string} selector of an element that page.html has */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @typedef {"good" | "bad" | "warn" | "info" | "plain"} Tone */

/** @param {string} text @param {Tone} tone */
export const tag = (text, tone) => el("span", `tag ${tone}`, text);

/** @param {...(Child | Child[])} children */
export const note = (...children) => el("p", "muted small", ...children);

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => el("label", "field", el("span", {}, label), control);

/** @param {[string, string][]} entries */
export const pairs = (entries) => el("dl", "pairs", entries.flatMap(([key, value]) => [el("dt", {}, key), el("dd", {}, value)]));

/** @param {string} id @param {string} title @param {...(Child | Child[])} children */
export const section = (id, title, ...children) => el("section", { id, className: "card stack", "data-title": title }, el("h2", {}, title), ...children);

/**
 * A labelled choice, or nothing if there is only one option.
 * @template T
 * @param {string} id
 * @param {string} label
 * @param {[string, T][]} options each with its text
 * @param {T} chosen
 * @param {(value: T) => void} choose
 */
export function choice(id, label, options, chosen, choose) {
  const select = el("select", { id }, options.map(([text, value]) => el("option", { selected: value === chosen }, text)));
  select.onchange = () => choose(options[select.selectedIndex][1]);
  return options.length > 1 && field(label, select);
}

/**
 * Fills a list with its first items, and returns the button that adds the rest.
 * @template T
 * @param {Element} list
 * @param {T[]} items
 * @param {number} first
 * @param {(item: T) => Node} render
 */
export function fillSome(list, items, first, render) {
  fill(list, items.slice(0, first).map((item) => render(item)));
  const more = el("button", { className: "button more", hidden: items.length <= first }, `Show all ${whole(items.length)}`);
  more.onclick = () => {
    for (const item of items.slice(first)) list.append(render(item));
    more.hidden = true;
  };
  return more;
}

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, minimumSignificantDigits: 3 });
export const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
export const tick = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 }).format;
export const percent = new Intl.NumberFormat("en", { style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 }).format;

/** @param {number} share */
export const change = (share) => (share < 0 ? "−" : "+") + percent(Math.abs(share));

/** @param {number | null | undefined} value with at least three significant digits, or a dash if it was not measured */
export function figure(value) {
  if (typeof value !== "number") return "–";
  return Math.abs(value) >= 100 || value === 0 ? whole(value) : threeDigits.format(value);
}

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {...(string | false | undefined)} words */
export const dotted = (...words) => words.filter(Boolean).join(" · ");

/** @template T @param {T[]} items */
export const distinct = (items) => [...new Set(items)];

/**
 * Puts the items with equal keys together, in the order in which they first come.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => unknown} key
 */
export function groupBy(items, key) {
  /** @type {Map<unknown, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const k = key(item);
    if (!groups.get(k)?.push(item)) groups.set(k, [item]);
  }
  return [...groups.values()];
}
