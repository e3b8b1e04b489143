// Line icons on a grid of 20.
import { svg } from "./dom.js";

const PATHS = {
  inbox: "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4",
  overview: "M4 16v-5M8 16V4M12 16V8M16 16v-3",
  history: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM10 6v4l3 2",
  sessions: "M3 4h14v12H3zM6 8l2.5 2L6 12M11 12h3",
  policy: "M10 2.5l6 2V10c0 3.5-2.5 6-6 7.5C6.5 16 4 13.5 4 10V4.5z",
  events: "M7 5h10M7 10h10M7 15h10M3 5h.5M3 10h.5M3 15h.5",
  theme: "M16.5 11.5a6.7 6.7 0 1 1-8-8 5.5 5.5 0 0 0 8 8z",
  leave: "M8 4H4v12h4M8 10h9M14 7l3 3-3 3",
  passed: "M5 10.5l3.5 3.5L15 6.5",
  failed: "M6 6l8 8M14 6l-8 8",
  waiting: "M10 5v5l3 2",
  unknown: "M7.5 7.5a2.5 2.5 0 1 1 4 2c-1 .7-1.5 1-1.5 2.3M10 15v.1",
  skipped: "M7 10h6",
  unreached: "",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
