// The calls that wait for this person. New ones join at the end and decided ones keep their place, and only the
// person changes which one is open, so that nothing moves under the pointer.
/** @import { Page, Pulse, Route, Tone, Waiting } from "./types.js" */
import { html, patch, setChildren } from "./dom.js";
import { plural, relative } from "./format.js";
import { reviewView } from "./review.js";
import { actionAddress } from "./route.js";
import { brief } from "./text.js";
import { VoteForm } from "./vote.js";
import { expireCount, loadWaiting } from "./waiting.js";
import { badge, button, empty, heading, link, muted } from "./widgets.js";

/** @typedef {{waiting: Waiting, state?: string}} Entry without a state, it still needs this person */

const LISTED_AT_ONCE = 100;

/** @type {Record<string, [string, Tone]>} */
const STATES = {
  approved: ["Approved", "good"], rejected: ["Rejected", "bad"], pending: ["Needs others", "info"],
  gone: ["Closed", "plain"],
};

/** @param {Entry} entry @param {boolean} isOpen */
function entryView({ waiting: { id, decision, change }, state }, isOpen) {
  const subject = [decision.target && [" · ", brief(decision.target, 40)],
    change && ` · ${plural(change.files?.length ?? 0, "path")}`];
  return html("li", state ? "settled" : "",
    html("a", { class: "item", href: `#/inbox/${id}`, "aria-current": isOpen && "true" },
      html("strong", "", brief(decision.capability)),
      state ? badge(...STATES[state]) : muted(relative(decision.time)),
      html("span", "muted subject", brief(decision.agent), subject)));
}

class Inbox {
  /** @type {Map<string, Entry>} */
  #entries = new Map();
  /** @type {VoteForm | undefined} */
  #form;
  #listed = LISTED_AT_ONCE;
  #list = html("ul");
  #more = button("", () => this.#listMore());
  #detail = html("div", "detail");
  #summary = html("span", "", "Loading…");
  node = html("div", "", heading("Inbox", this.#summary),
    html("div", "inbox", html("nav", { class: "queue", "aria-label": "Waiting calls" }, this.#list, this.#more),
      this.#detail));

  /** @param {Route} route @param {Pulse} me */
  constructor(route, me) {
    this.openId = route.id;
    this.me = me;
    this.#more.hidden = true;
  }

  async refresh() {
    const present = new Map((await loadWaiting()).map((waiting) => [waiting.id, waiting]));
    for (const [id, entry] of this.#entries) {
      if (!present.has(id) && (!entry.state || entry.state === "pending")) entry.state = "gone";
    }
    for (const [id, waiting] of present) {
      const hasVoted = waiting.asks.some((ask) => ask.approved_by.includes(this.me.user));
      this.#entries.set(id, { waiting, state: this.#entries.get(id)?.state ?? (hasVoted ? "pending" : undefined) });
    }
    if (this.#form) this.#form.update(present.get(this.#form.id));
    else this.#open();
    this.#drawList();
  }

  /** @param {Route} route */
  follow(route) {
    if (!route.id) this.#dropSettled();
    this.openId = route.id;
    this.#open();
    this.#drawList();
    this.#detail.querySelector("article")?.focus();
  }

  #undecided() {
    return [...this.#entries.values()].filter((entry) => !entry.state);
  }

  #dropSettled() {
    for (const [id, { state }] of this.#entries) if (state && state !== "pending") this.#entries.delete(id);
  }

  #listMore() {
    this.#listed += LISTED_AT_ONCE;
    this.#drawList();
  }

  #drawList() {
    const entries = [...this.#entries.values()];
    const count = this.#undecided().length;
    const listed = entries.slice(0, this.#listed);
    patch(this.#list, listed.map((entry) => entryView(entry, entry.waiting.id === this.openId)));
    this.#more.hidden = entries.length <= this.#listed;
    this.#more.textContent = `List more of the other ${entries.length - this.#listed}`;
    this.#summary.textContent = `${count ? plural(count, "call") : "Nothing"} waiting for your decision`;
  }

  #open() {
    this.openId ??= (this.#undecided()[0] ?? [...this.#entries.values()][0])?.waiting.id;
    const entry = this.#entries.get(this.openId ?? "");
    this.#form = entry && new VoteForm(entry.waiting, this.me, (state) => this.#settle(entry.waiting.id, state));
    if (entry?.state && entry.state !== "pending") this.#form?.update(undefined);
    setChildren(this.#detail, entry && this.#form ? reviewView(entry.waiting, this.me, this.#form.node)
      : html("div", "card", this.#nothingOpen()));
    // With the id in the address, a reload shows the same call, and the menu's link starts afresh.
    if (entry && this.node.isConnected) history.replaceState(null, "", `#/inbox/${this.openId}`);
  }

  #nothingOpen() {
    if (!this.openId) return empty("All clear", "A call that needs one of your groups appears here as it is made.");
    return empty("This call does not wait for you", "It may have been decided, or be for other approvers. ",
      this.me.may_view && link(actionAddress(this.openId), "See its road"));
  }

  /** @param {string} id @param {string} state */
  #settle(id, state) {
    const entry = this.#entries.get(id);
    if (entry) entry.state = state;
    expireCount();
    this.#drawList();
    const next = this.#undecided()[0];
    return next && link(`#/inbox/${next.waiting.id}`, "Next call");
  }
}

/** @param {Route} route @param {Pulse} me @returns {Page} */
export const inboxPage = (route, me) => new Inbox(route, me);
