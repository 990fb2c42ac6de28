// Puts the page together from the sections that have something to show.
import { el, fill, find } from "./dom.js";
import { exchangesSection } from "./exchanges.js";
import { frontierSection } from "./frontier.js";
import { invalidSection, pointsSection } from "./points.js";

const sections = [frontierSection(), invalidSection(), exchangesSection(), pointsSection()].filter((part) => part instanceof HTMLElement);
fill(find("main"), sections);
if (sections.length > 1) fill(find("nav"), sections.map((part) => el("a", { href: `#${part.id}` }, part.dataset.title)));
