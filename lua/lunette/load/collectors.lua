-- `collector "name" { ... }`: where the evidence is shipped, as an order for egress that lacks only its body.
local declarations = require "lunette.load.declarations"
local host = require "lunette.host"
local notices = require "lunette.decide.notices"
local ordered = require "lunette.types.ordered"
local problems = require "lunette.load.problems"
local recipe = require "lunette.jobs.recipe"
local source = require "lunette.load.source"

---@class lunette.Collector: lunette.Declaration
---@field url string
---@field secret? string
---@field secret_environment? string
---@field header? string

---@param collector lunette.Collector
---@return table
local function plan(collector)
  local made = recipe.make(function(_, lease)
    local headers = { ["Content-Type"] = "application/json" }
    if collector.secret then
      local secret = lease.secret(collector.secret)
      headers[collector.header or "Authorization"] = collector.header and secret or lease.join("Bearer ", secret)
    end
    lease.request { method = "POST", url = collector.url, headers = headers }
    return { value = "" }
  end, {}, {})
  return notices.order(collector.name, made, collector.secret_environment or "")
end

---Records a problem for each that cannot be planned.
---@return table<string, table>
return function()
  local orders = host.map({})
  for name, collector in ordered.pairs(declarations.policy.collector) do
    ---@type boolean, any
    local succeeded, result = xpcall(plan, problems.locate, collector)
    if succeeded then
      orders[name] = result
    else
      problems.add(source.place_of_key(collector, "url"), declarations.subject(collector) .. ": " .. result.message)
    end
  end
  return orders
end
