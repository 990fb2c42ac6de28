// Puts the page together from the sections that have something to show.
import { comparisonSection } from "./comparison.js";
import { el, fill, find } from "./dom.js";
import { exchangesSection } from "./exchanges.js";
import { frontierSection } from "./frontier.js";
import { historySection } from "./history.js";
import { invalidSection, pointsSection } from "./points.js";

const parts = [frontierSection(), exchangesSection(), invalidSection(), comparisonSection(), historySection(), pointsSection()];
const sections = parts.filter((part) => part instanceof HTMLElement);
fill(find("main"), sections);
if (sections.length > 1) fill(find("nav"), sections.map((part) => el("a", { href: `#${part.id}` }, part.dataset.title)));
