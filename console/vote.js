// The form that approves or rejects one call. It is bound to that call's id for as long as it exists.
/** @import { Ask, Child, Pulse, Tone, Waiting } from "./types.js" */
import { call, messageOf } from "./api.js";
import { asksView } from "./call.js";
import { html, patch, setChildren } from "./dom.js";
import { SECOND, duration } from "./format.js";
import { actionAddress } from "./route.js";
import { button, link, notice, select } from "./widgets.js";

// A click that was meant for whatever was here a moment ago must not count.
const ARMING_MS = 600;
const REMEMBERED_SECONDS = [300, 900, 3600, 8 * 3600, 24 * 3600];

/** @type {Record<string, [Tone, string]>} */
const RESULTS = {
  approved: ["good", "You approved this call. It now runs by itself, once."],
  pending: ["info", "Your approval is counted. The call needs more approvals."],
  rejected: ["bad", "You rejected this call."],
  gone: ["plain", "This call no longer waits: it was decided, withdrawn or stopped, or it expired."],
};

/** @param {Ask[]} asks @param {Pulse} me */
function rememberChoice(asks, me) {
  const mine = asks.filter((ask) => ask.approvers.some((group) => me.groups.includes(group)));
  const longest = Math.floor(Math.min(...mine.map((ask) => ask.remember ?? 0)));
  if (mine.length === 0 || longest < 1) return undefined;
  const spans = [...REMEMBERED_SECONDS.filter((seconds) => seconds < longest), longest];
  /** @type {[string, string][]} */
  const options = spans.map((seconds) => [String(seconds), `Also like calls for ${duration(seconds * SECOND)}`]);
  return select("for", "How long the approval lasts", [["", "Only this call"], ...options]);
}

export class VoteForm {
  #asks = html("div");
  #result = html("div", { class: "result", role: "status", tabindex: -1 });
  #controls = html("fieldset", { disabled: true, "aria-label": "Your decision" });
  #reason = html("input", { name: "reason", placeholder: "Reason (optional)", "aria-label": "Reason",
    autocomplete: "off" });
  #isOver = false;
  #isSending = false;

  /** @param {Waiting} waiting @param {Pulse} me @param {(state: string) => Child} onVoted gives what to do next */
  constructor(waiting, me, onVoted) {
    this.id = waiting.id;
    this.me = me;
    this.onVoted = onVoted;
    this.remember = rememberChoice(waiting.asks, me);
    setChildren(this.#controls,
      html("p", "notice warn if-omitted", "Not all of this call is shown. See the marked places above."),
      html("div", "controls", this.#reason, this.remember,
        button("Reject", () => this.#send("reject"), "danger"),
        button("Approve", () => this.#send("approve"), "primary")),
      html("p", "notice warn if-remembered", "This also approves every call with this session, capability and ",
        "target in that time. The arguments and the change may differ."));
    this.node = html("section", { class: "vote", "aria-label": "Approval" }, this.#asks, this.#controls, this.#result);
    this.update(waiting);
    setTimeout(() => (this.#controls.disabled = this.#isOver), ARMING_MS);
  }

  /** @param {Waiting | undefined} waiting undefined once the call has left the inbox */
  update(waiting) {
    if (waiting) this.#showAsks(waiting.asks);
    if (this.#isOver || this.#isSending) return;
    if (!waiting) this.#finish("gone");
    else if (waiting.asks.some((ask) => ask.approved_by.includes(this.me.user))) this.#finish("pending");
  }

  /** @param {Ask[]} asks */
  #showAsks(asks) {
    patch(this.#asks, asksView(asks));
  }

  /** @param {string} state @param {Child} [next] */
  #finish(state, next) {
    const [tone, sentence] = RESULTS[state];
    this.#isOver = this.#controls.disabled = true;
    this.#controls.hidden = state !== "gone";
    const road = this.me.may_view && link(actionAddress(this.id), "See its road");
    setChildren(this.#result, notice(tone, html("span", "", sentence), road, next));
  }

  /** @param {"approve" | "reject"} decision */
  async #send(decision) {
    if (this.#isSending) return;
    this.#isSending = true;
    const reason = this.#reason.value.trim() || undefined;
    const seconds = (decision === "approve" && Number(this.remember?.value)) || undefined;
    try {
      const { state, asks } = await call("vote", { id: this.id, decision, reason, for: seconds });
      if (asks) this.#showAsks(asks);
      this.#finish(state, this.onVoted(state));
    } catch (error) {
      setChildren(this.#result, notice("bad", messageOf(error)));
    }
    this.#isSending = false;
    this.#result.focus();
  }
}
