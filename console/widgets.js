// The small parts that pages are made of.
/** @import { Child, Tone } from "./types.js" */
import { html, nodesOf } from "./dom.js";
import { short } from "./format.js";
import { actionAddress } from "./route.js";
import { text } from "./text.js";

/** @typedef {[label: Child, value: Child]} Fact */

/** @type {Record<string, [string, Tone]>} */
const STATUSES = {
  ok: ["OK", "good"],
  failed: ["Failed", "bad"],
  denied: ["Denied", "bad"],
  pending: ["Pending", "warn"],
  running: ["Running", "info"],
  unknown: ["Unknown", "warn"],
};

/** @type {Record<string, Tone>} */
const TONES = { allow: "good", deny: "bad", ask: "warn", propose: "info", execute: "warn" };

/** @param {Child} label @param {Tone} tone */
export const badge = (label, tone = "plain") => html("span", `badge ${tone}`, label);

/** For a rule's kind, a verdict or an effect. @param {string | undefined} word */
export const wordBadge = (word) => word && badge(word, TONES[word]);

/** An action without a status only asked what the verdict would be. @param {string | undefined} status */
export const statusBadge = (status) => (status ? badge(...(STATUSES[status] ?? [status])) : badge("Question"));

/** @param {Child[]} children */
export const muted = (...children) => html("span", "muted", children);

/** @param {Child[]} children */
export const row = (...children) => html("span", "row", children);

/** @param {string[]} names */
export const chips = (names) => names.length > 0 && row(names.map((name) => html("span", "chip", text(name))));

/** @param {string} href @param {Child[]} children */
export const link = (href, ...children) => html("a", { href }, children);

/** @param {string} id */
export const actionLink = (id) => link(actionAddress(id), html("code", "", short(id)));

/** @param {Child} label @param {() => void} onclick */
export const button = (label, onclick, look = "") =>
  html("button", { type: "button", class: `button ${look}`, onclick }, label);

/** @param {Tone} tone @param {Child[]} children */
export const notice = (tone, ...children) => html("p", `notice ${tone}`, children);

/** Says that something is not shown. The vote form points out any of these. @param {string} sentence */
export const omission = (sentence) => html("p", "notice warn omitted", sentence);

/** @param {string} title @param {Child[]} children */
export const empty = (title, ...children) => html("div", "empty", html("strong", "", title), html("p", "", children));

/** @param {Child} title @param {Child[]} children */
export const card = (title, ...children) => html("section", "card", html("h2", "", title), children);

/** @param {Child} title @param {Child} subtitle @param {Child[]} tools */
export function heading(title, subtitle, ...tools) {
  const words = html("div", "", html("h1", "", title), html("p", "muted", subtitle));
  return html("header", "heading", words, html("div", "row", tools));
}

/** Leaves out those that have no value. @param {Fact[]} all */
export function facts(all) {
  const present = all.filter(([, value]) => nodesOf(value).length > 0);
  const pairs = present.map(([label, value]) => [html("dt", "", label), html("dd", "", value)]);
  return present.length > 0 && html("dl", "facts", pairs);
}

/** @template T @param {T[] | undefined} items @param {(item: T) => Child} draw */
export const lines = (items, draw) => (items ?? []).map((item) => html("div", "line", draw(item)));

/** @param {string[]} columns @param {HTMLElement} body */
export function table(columns, body, look = "") {
  const head = html("thead", "", html("tr", "", columns.map((name) => html("th", { scope: "col" }, name))));
  return html("table", look, head, body);
}

/** @param {Child[]} cells */
export const tableRow = (...cells) => html("tr", "", cells.map((cell) => html("td", "", cell)));

/** @param {string} name @param {string} label @param {[value: string, label: string][]} options */
export function select(name, label, options) {
  const choices = options.map(([value, words]) => html("option", { value }, words));
  return html("select", { name, "aria-label": label }, choices);
}

/** @param {[href: string, label: string, isCurrent: boolean][]} choices */
export function tabs(choices) {
  return html("div", "tabs", choices.map(([href, label, isCurrent]) =>
    html("a", { href, "aria-current": isCurrent && "true" }, label)));
}
