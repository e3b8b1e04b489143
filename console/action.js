// One action: the answers, its road at a glance, and then each stage in full.
/** @import { Action, Change, Page, Pulse, Route } from "./types.js" */
/** @import { Stage } from "./road.js" */
import { answersView } from "./answers.js";
import { call } from "./api.js";
import { attempt } from "./dialogs.js";
import { html, nodesOf, patch } from "./dom.js";
import { saveReceipt } from "./downloads.js";
import { moment } from "./format.js";
import { icon } from "./icons.js";
import { codeOf, roadOf, statusOf } from "./road.js";
import { STAGE_DETAILS } from "./stages.js";
import { stopButton } from "./stops.js";
import { brief, code, text } from "./text.js";
import { button, heading, muted, notice, row, statusBadge } from "./widgets.js";

/** @param {Stage} stage */
const marker = ({ state }) => html("span", { class: "marker", role: "img", "aria-label": state }, icon(state));

/** @param {Action} action @param {Pulse} me @param {() => Promise<void>} refresh */
function titleView(action, me, refresh) {
  const { id, decision } = action;
  const status = statusOf(action);
  const isUnderWay = status === "pending" || status === "running";
  return heading(
    row(brief(decision.capability ?? decision.method), decision.target && muted(brief(decision.target, 60)),
      statusBadge(status)),
    [moment(decision.time), " · ", code(id)],
    status === "pending" && decision.decision === "ask" &&
      html("a", { class: "button primary", href: `#/inbox/${id}` }, "Review"),
    isUnderWay && me.may_stop && stopButton("Stop", { kind: "action", name: id }, refresh),
    button("Save receipt", () => attempt(() => saveReceipt(id))));
}

/** @param {Action} action */
function erasureView({ erasure }) {
  return html("div", "", erasure && notice("warn", "Its arguments and output were erased on ", moment(erasure.time),
    erasure.actor && [" by ", text(erasure.actor)], erasure.reason && [": ", text(erasure.reason)]));
}

/** @param {Stage[]} road */
function roadView(road) {
  return html("ol", { class: "card road", "aria-label": "The road" }, road.map((stage) => {
    const onclick = () => document.getElementById(`stage-${stage.name}`)?.focus();
    return html("li", stage.state, html("button", { type: "button", onclick }, marker(stage),
      html("strong", "", stage.name), html("small", "", stage.note)));
  }));
}

/** @param {Action} action @param {Stage} stage */
function haltView(action, { state }) {
  const [reason, message] = [codeOf(action), action.result?.message ?? action.message];
  if (state === "waiting") return message && notice("warn", text(message));
  return notice(state === "failed" ? "bad" : "warn", code(reason), message && [" ", text(message)]);
}

/** @param {Action} action @param {Stage} stage @param {Change} [applied] */
function stageView(action, stage, applied) {
  const { name, state, note, isHalt } = stage;
  // A call that was refused early still has a verdict, and the arguments that it came with.
  const isTold = (state !== "unreached" && state !== "skipped") || name === "decide" || name === "validate";
  const details = nodesOf([isHalt && haltView(action, stage), isTold && STAGE_DETAILS[name](action, applied)]);
  return html("li", { class: state, id: `stage-${name}`, tabindex: -1 }, marker(stage),
    html("h2", "", name, muted(state === "unreached" ? "not reached" : note)),
    details.length > 0 && html("div", "card", details));
}

/** The diff belongs to the action that proposed it. @param {Action} action @returns {Promise<Change | undefined>} */
async function appliedChange({ request }) {
  const id = request?.job?.apply;
  return id && (await call("action", { id })).result?.change;
}

/** @param {Route} route @param {Pulse} me @returns {Page} */
export function actionPage({ id = "" }, me) {
  const summary = html("div", "stack");
  const stages = html("ol", "stages");
  let isSettled = false;
  /** @type {Change | undefined} */
  let applied;

  async function refresh() {
    if (isSettled) return;
    /** @type {Action} */
    const action = await call("action", { id });
    applied ??= await appliedChange(action);
    const road = roadOf(action);
    patch(summary, [titleView(action, me, refresh), erasureView(action), answersView(action), roadView(road)]);
    patch(stages, road.map((stage) => stageView(action, stage, applied)));
    // The output can be megabytes, and is not loaded again once nothing is left to happen.
    isSettled = Boolean(action.outcome && action.checkpoint && action.leases.length === 0);
  }

  return { node: html("div", "", summary, stages), refresh };
}
