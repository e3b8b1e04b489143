// Bar charts. The bars are SVG that stretches, and the labels are HTML, which does not.
/** @import { Child, Tone } from "./types.js" */
import { html, svg } from "./dom.js";
import { number } from "./format.js";
import { muted, table, tableRow } from "./widgets.js";

/** @typedef {{name: string, tone: Tone, values: number[]}} Series */

const HEIGHT = 100;
const MOST_TICKS = 4;

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** A round number at or above `value`, whose half is whole. @param {number} value */
function ceilingOf(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return ([2, 4, 6, 8, 10].find((factor) => factor * unit >= value) ?? 10) * unit;
}

/** @param {Series[]} series @param {number} index @param {number} ceiling @param {string} tip */
function column(series, index, ceiling, tip) {
  let y = HEIGHT;
  const bars = series.filter(({ values }) => values[index] > 0).map(({ tone, values }) => {
    const height = Math.max((values[index] / ceiling) * HEIGHT, 1);
    y -= height;
    return svg("rect", { class: tone, x: index + 0.12, width: 0.76, y, height });
  });
  return svg("g", {}, svg("title", {}, tip), svg("rect", { class: "lane", x: index, width: 1, height: HEIGHT }), bars);
}

/** @param {string[]} labels */
function ticks(labels) {
  const count = Math.min(MOST_TICKS, labels.length);
  /** @param {number} tick */
  const middleOf = (tick) => Math.floor(((tick + 0.5) * labels.length) / count);
  return svg("svg", { class: "ticks", "aria-hidden": "true" }, Array.from({ length: count }, (_, tick) =>
    svg("text", { x: `${((middleOf(tick) + 0.5) / labels.length) * 100}%`, y: 14 }, labels[middleOf(tick)])));
}

/** @param {string[]} labels @param {Series[]} series @param {(value: number) => string} format */
function numbersView(labels, series, format) {
  const rows = labels.map((label, index) => series.some(({ values }) => values[index] > 0) &&
    tableRow(label, ...series.map(({ values }) => format(values[index]))));
  return html("details", "", html("summary", "", "Numbers"),
    table(["", ...series.map(({ name }) => name)], html("tbody", "", rows), "numbers"));
}

/** Stacks the series. @param {string[]} labels @param {Series[]} series @param {(value: number) => string} format */
export function barChart(labels, series, format = number) {
  const ceiling = ceilingOf(Math.max(...labels.map((_, index) => sum(series.map(({ values }) => values[index])))));
  const columns = labels.map((label, index) => column(series, index, ceiling,
    [label, ...series.map(({ name, values }) => `${name}: ${format(values[index])}`)].join("\n")));
  return html("figure", "chart",
    html("figcaption", "row", series.map(({ name, tone }) => html("span", `legend ${tone}`, name))),
    html("div", { class: "scale", "aria-hidden": "true" }, [ceiling, ceiling / 2, 0].map((at) => muted(format(at)))),
    svg("svg", { class: "plot", viewBox: `0 0 ${labels.length} ${HEIGHT}`, preserveAspectRatio: "none",
      "aria-hidden": "true" }, svg("path", { d: `M0 0H${labels.length}M0 50H${labels.length}` }), columns),
    ticks(labels),
    numbersView(labels, series, format));
}

/** @param {{label: Child, count: number, href: string}[]} entries the largest first @param {Tone} tone */
export function ranking(entries, tone) {
  if (entries.length === 0) return html("p", "muted", "None in this time.");
  return html("ol", "ranking", entries.map(({ label, count, href }) => html("li", "", label,
    html("a", { href, title: "Find these in the history" }, number(count)),
    svg("svg", { "aria-hidden": "true" },
      svg("rect", { class: tone, width: `${(count / entries[0].count) * 100}%`, height: "100%", rx: 2 })))));
}
