// Puts the page together from the sections that have something to show.
import { comparisonSection } from "./comparison.js";
import { el, fill, find } from "./dom.js";
import { exchangesSection } from "./exchanges.js";
import { frontierSection } from "./frontier.js";
import { historySection } from "./history.js";
import { invalidSection, missingSection, pointsSection } from "./points.js";

/** A link carries its section's gravest verdict to the first screen. @param {HTMLElement} part */
const link = (part) => el("a", { href: `#${part.id}` }, part.dataset.title, part.querySelector(".counts .tag:is(.bad, .warn)")?.cloneNode(true));

const parts = await Promise.all([frontierSection(), exchangesSection(), invalidSection(), missingSection(), comparisonSection(), historySection(), pointsSection()]);
const sections = parts.filter((part) => part instanceof HTMLElement);
fill(find("main"), sections);
if (sections.length > 1) fill(find("nav"), sections.map(link));
