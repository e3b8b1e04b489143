-- Which alerts an action counts towards, and by how much. The counting is the store's.
local declarations = require "lunette.load.declarations"
local ordered = require "lunette.types.ordered"
local problems = require "lunette.load.problems"
local readonly = require "lunette.decide.readonly"
local rules = require "lunette.decide.rules"

---@class lunette.Alert: lunette.Rule
---@field on "denial"|"refusal"|"redaction"
---@field count? integer
---@field stop? boolean
---@field notify? string[]

local USUAL_WINDOW = 60

local EVENT_FIELDS = { name = "the event", known = {} }
for name in ("agent team environment session on_behalf_of capability effect target labels status code refusals "
  .. "redactions"):gmatch("%S+") do
  EVENT_FIELDS.known[name] = true
end

---@param alert lunette.Alert
---@param event table
---@return integer
local function amount_of(alert, event)
  if alert.on ~= "redaction" then return alert.on == "refusal" and event.refusals or event.is_denied and 1 or 0 end
  local total = 0
  for _, count in pairs(event.redactions) do total = total + count end
  return total
end

---@param alert lunette.Alert
---@param event table
---@return table
local function counters(alert, event)
  local by, count, per = alert.by or "session", alert.count or 1, alert.per or USUAL_WINDOW
  local subject = by .. ":" .. (by == "session" and event.family or event[by])
  -- No quota's name has a line break, so these counters are no quota's.
  return { alert = alert.name, on = alert.on, count = count, per = per, stop = alert.stop, notify = alert.notify,
    tolerated = { { name = "alert\n" .. alert.name, subject = subject, amount = amount_of(alert, event),
      max = count - 1,
      per = per } },
    reported = { { name = "reported\n" .. alert.name, subject = subject, max = 1, per = per } } }
end

---An alert whose `when` fails counts, so that a mistake is heard of.
---@param event table
---@return { alerts: table[], problem: string? }
return function(event)
  local answer = { alerts = {} }
  event.effect, event.labels = event.effect or "", event.labels or {}
  for _, alert in ordered.pairs(declarations.policy.alert) do
    if amount_of(alert, event) > 0 and not rules.mismatch(alert, event)
      and rules.matches_target(alert, event.target) then
      ---@type boolean, any
      local succeeded, holds = true, true
      if alert.when then succeeded, holds = xpcall(alert.when, problems.locate, readonly.view(event, EVENT_FIELDS)) end
      if not succeeded then answer.problem = problems.describe_place(holds) .. ": " .. holds.message end
      if holds then table.insert(answer.alerts, counters(alert, event)) end
    end
  end
  return answer
end
