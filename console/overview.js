// Charts of calls, denials and latency.
/** @import { Page, Period, Route, Tone } from "./types.js" */
import { call } from "./api.js";
import { barChart, ranking, sum } from "./chart.js";
import { html, patch } from "./dom.js";
import { DAY, duration, number, plural } from "./format.js";
import { address } from "./route.js";
import { brief } from "./text.js";
import { card, heading, tabs } from "./widgets.js";

const RANGES = new Map([["hour", "Hour"], ["day", "Day"], ["week", "Week"], ["month", "Month"]]);
const BOUNDS_MS = [1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000, 300000];
const BUCKETS = [...BOUNDS_MS, "more"].map((bound) => `duration ${bound}`);
const BUCKET_LABELS = [...BOUNDS_MS.map((bound) => `≤ ${duration(bound)}`), `> ${duration(Math.max(...BOUNDS_MS))}`];
const MOST_RANKED = 6;

/** The daemon's counts, with the empty periods put back. */
class Counts {
  /** @param {{from: number, step: number, count: number, periods: Period[]}} answer */
  constructor({ from, step, count, periods }) {
    const byTime = new Map(periods.map((period) => [period.time, period.counts]));
    const times = Array.from({ length: count }, (_, index) => from + index * step);
    const clock = new Intl.DateTimeFormat(undefined, {
      ...(step * count > 2 * DAY && { month: "short", day: "numeric" }),
      ...(step < DAY && { hour: "2-digit", minute: "2-digit", hourCycle: "h23" }),
    });
    this.labels = times.map((time) => clock.format(time));
    this.periods = times.map((time) => byTime.get(time) ?? {});
  }

  /** @param {string[]} names */
  over(...names) {
    return this.periods.map((counts) => sum(names.map((name) => counts[name] ?? 0)));
  }

  /** @param {string[]} names */
  total(...names) {
    return sum(this.over(...names));
  }

  /** @param {string} kind @param {string} range */
  largest(kind, range) {
    const names = new Set(this.periods.flatMap(Object.keys).filter((name) => name.startsWith(`${kind} `)));
    const entries = [...names].map((name) => ({ value: name.slice(kind.length + 1), count: this.total(name) }));
    return entries.sort((a, b) => b.count - a.count).slice(0, MOST_RANKED).map(({ value, count }) =>
      ({ label: brief(value), count, href: address("history", { [kind]: value, range }) }));
  }
}

/** @param {number[]} buckets @param {number} share */
function percentile(buckets, share) {
  let left = sum(buckets) * share;
  return left ? BUCKET_LABELS[buckets.findIndex((count) => (left -= count) <= 0)] : "–";
}

/** @param {string} label @param {string} value @param {string} detail @param {string} href */
function tile(label, value, detail, href) {
  return html("a", { class: "card tile", href }, html("span", "", label), html("strong", "", value),
    html("span", "muted", detail));
}

/** @param {Counts} counts @param {string} range */
function tiles(counts, range) {
  const calls = counts.total("decision allow", "decision ask", "decision deny");
  const denied = counts.total("decision deny", "outcome denied");
  const buckets = BUCKETS.map((name) => counts.total(name));
  /** @param {string} [status] */
  const found = (status) => address("history", { status, range });
  return html("div", "tiles",
    tile("Calls", number(calls), `and ${plural(counts.total("question"), "question")}`, found()),
    tile("Denied", number(denied), `${number(calls && (100 * denied) / calls)}% of calls`, found("denied")),
    tile("Asked people", number(counts.total("decision ask")), "held for approval", found("pending")),
    tile("Failed", number(counts.total("outcome failed")), `and ${number(counts.total("outcome unknown"))} unknown`,
      found("failed")),
    tile("Median job", percentile(buckets, 0.5), `95% take ${percentile(buckets, 0.95)}`, found()),
    tile("Failed sign-ins", number(counts.total("login_failed")), "by agents and people", "#/events"));
}

/** @param {Counts} counts @param {string} range */
function charts(counts, range) {
  /** @param {string} name @param {Tone} tone @param {string} key */
  const series = (name, tone, key) => ({ name, tone, values: counts.over(key) });
  const jobs = counts.over(...BUCKETS);
  const means = counts.over("duration_ms").map((total, index) => (jobs[index] ? total / jobs[index] : 0));
  return [
    card("Calls", barChart(counts.labels, [series("Allowed", "info", "decision allow"),
      series("Asked people", "warn", "decision ask"), series("Denied", "bad", "decision deny")])),
    card("Busiest capabilities", ranking(counts.largest("capability", range), "info")),
    card("Denials", barChart(counts.labels, [series("At once", "bad", "decision deny"),
      series("After waiting", "warn", "outcome denied")])),
    card("Denials by code", ranking(counts.largest("code", range), "bad")),
    card("Latency", barChart(counts.labels, [{ name: "Mean time of a job", tone: "info", values: means }], duration)),
    card("Jobs by duration", barChart(BUCKET_LABELS,
      [{ name: "Jobs", tone: "info", values: BUCKETS.map((name) => counts.total(name)) }])),
  ];
}

/** @param {Route} route @returns {Page} */
export function overviewPage({ query }) {
  const range = [...RANGES.keys()].find((name) => name === query.get("range")) ?? "day";
  const choice = tabs([...RANGES].map(([name, label]) =>
    [address("overview", { range: name }), label, name === range]));
  const [top, grid] = [html("div"), html("div", "charts")];
  return {
    node: html("div", "", heading("Overview", `What agents did in the last ${range}`, choice), top, grid),
    async refresh() {
      const counts = new Counts(await call("charts", { range }));
      patch(top, [tiles(counts, range)]);
      patch(grid, charts(counts, range));
    },
  };
}
