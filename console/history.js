// The searchable history of actions. The filters live in the address, so a search can be shared.
/** @import { Evidence, Page, Route } from "./types.js" */
import { attempt } from "./dialogs.js";
import { html, setChildren } from "./dom.js";
import { Feed } from "./feed.js";
import { DAY, HOUR, duration, moment } from "./format.js";
import { actionAddress, address } from "./route.js";
import { brief } from "./text.js";
import { heading, muted, row, select, statusBadge, tableRow } from "./widgets.js";

const EXACT_FILTERS = ["agent", "team", "session", "capability", "code", "correlation_id"];
const RANGES = new Map([["hour", HOUR], ["day", DAY], ["week", 7 * DAY], ["month", 30 * DAY]]);

/** @param {Evidence} record */
function actionRow(record) {
  const { action, agent, actor, method, capability, target, status, code, decision, duration_ms } = record;
  const open = html("a", { class: "item cover", href: actionAddress(action), "aria-label": `Action ${action}` },
    moment(record.time));
  return tableRow(
    open,
    row(html("strong", "", brief(capability ?? method)), target && muted(brief(target))),
    brief(agent ?? actor),
    row(statusBadge(status), muted(brief(code ?? (status ? "" : decision)))),
    duration_ms !== undefined && duration(duration_ms));
}

/** @param {URLSearchParams} query */
function filtersOf(query) {
  const range = RANGES.get(query.get("range") ?? "");
  const given = [...EXACT_FILTERS, "search", "status"].map((name) => [name, query.get(name) || undefined]);
  return { ...Object.fromEntries(given), since: range && Date.now() - range };
}

/** @param {URLSearchParams} query */
function filterChips(query) {
  return EXACT_FILTERS.filter((name) => query.get(name)).map((name) => html("span", "chip",
    muted(`${name.replace("_", " ")} `), brief(query.get(name) ?? ""),
    html("a", { href: address("history", { ...Object.fromEntries(query), [name]: undefined }),
      "aria-label": `Remove the filter on ${name}` }, "×")));
}

function filterFields() {
  return [
    html("input", { type: "search", name: "search", "aria-label": "Search", autocomplete: "off",
      placeholder: "Search by agent, capability, target, code, approver or id" }),
    select("status", "Status", [["", "Any status"], ["ok", "OK"], ["failed", "Failed"], ["denied", "Denied"],
      ["pending", "Asked for approval"], ["unknown", "Unknown"]]),
    select("range", "Time", [["", "Any time"], ["hour", "Last hour"], ["day", "Last 24 hours"],
      ["week", "Last 7 days"], ["month", "Last 30 days"]]),
  ];
}

/** @param {Route} route @returns {Page} */
export function historyPage(route) {
  const feed = new Feed("history", "actions", ["Time", "Call", "Agent", "Result", "Took"], actionRow);
  const fields = filterFields();
  const applied = html("div", "row applied");
  const form = html("form", { class: "filters", role: "search", onsubmit: submit }, fields,
    html("button", "button", "Search"));

  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    const chosen = Object.fromEntries(fields.map((field) => [field.name, field.value.trim()]));
    location.hash = address("history", { ...Object.fromEntries(route.query), ...chosen });
  }

  /** @param {Route} next */
  function take(next) {
    route = next;
    for (const field of fields) field.value = route.query.get(field.name) ?? "";
    setChildren(applied, filterChips(route.query));
    feed.reset(filtersOf(route.query));
  }

  for (const choice of form.querySelectorAll("select")) choice.addEventListener("change", submit);
  take(route);
  return {
    node: html("div", "", heading("History", "Every call, newest first", feed.rows.catchUp), form, applied, feed.node),
    refresh: () => feed.refresh(),
    follow(next) {
      take(next);
      attempt(() => feed.refresh());
    },
  };
}
