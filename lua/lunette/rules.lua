-- Finding the rules that concern a call, at a cost that does not grow with those that do not.
local declarations = require "lunette.declarations"

local rules = {}

local any_matches = declarations.any_matches

local CALLER_FIELDS = { "agent", "team", "environment", "capability", "effect" }

---@type lunette.Rule[]
local all = {}
---Each rule is filed under the literal values of one of its fields, or else among the unfiled. Both hold
---positions in `all`.
---@type table<string, table<string, integer[]>>
local filed = {}
---@type integer[]
local unfiled = {}

---@param globs string[]?
---@return boolean
local function all_literal(globs)
  for _, glob in ipairs(globs or {}) do
    if not declarations.is_literal(glob) then return false end
  end
  return globs ~= nil
end

---Chooses the field whose values the fewest other rules share.
---@param rule lunette.Rule
---@param popularity table<string, integer>
---@return string?
local function rarest_field(rule, popularity)
  local best, least = nil, math.huge
  for _, field in ipairs(CALLER_FIELDS) do
    if all_literal(rule[field]) then
      local total = 0
      for _, value in ipairs(rule[field]) do total = total + popularity[field .. "=" .. value] end
      if total < least then best, least = field, total end
    end
  end
  return best
end

function rules.index()
  all = declarations.rules()
  local popularity = {}
  for _, field in ipairs(CALLER_FIELDS) do
    filed[field] = {}
    for _, rule in ipairs(all) do
      for _, value in ipairs(rule[field] or {}) do
        popularity[field .. "=" .. value] = (popularity[field .. "=" .. value] or 0) + 1
      end
    end
  end
  for position, rule in ipairs(all) do
    local field = rarest_field(rule, popularity)
    if not field then unfiled[#unfiled + 1] = position end
    for _, value in ipairs(field and rule[field] or {}) do
      local drawer = filed[field][value] or {}
      if drawer[#drawer] ~= position then drawer[#drawer + 1] = position end
      filed[field][value] = drawer
    end
  end
end

---Returns the first key, of all but `target` and `when`, on which a rule does not match.
---@param rule lunette.Rule
---@param call lunette.Call
---@return string?
function rules.mismatch(rule, call)
  for _, field in ipairs(CALLER_FIELDS) do
    if not any_matches(rule[field], call[field]) then return field end
  end
end

---The rules that could match some call of a capability.
---@param capability lunette.Capability
---@return lunette.Rule[]
function rules.for_capability(capability)
  local found = {}
  for _, rule in ipairs(all) do
    if any_matches(rule.capability, capability.name) and any_matches(rule.effect, capability.effect) then
      found[#found + 1] = rule
    end
  end
  return found
end

---The rules that match on all but `target` and `when`: allows first, and each kind in the order of names.
---@param call lunette.Call
---@return lunette.Rule[]
function rules.concerning(call)
  local positions = table.move(unfiled, 1, #unfiled, 1, {})
  for _, field in ipairs(CALLER_FIELDS) do
    local drawer = filed[field][call[field]] or {}
    table.move(drawer, 1, #drawer, #positions + 1, positions)
  end
  table.sort(positions)
  local found = {}
  for _, position in ipairs(positions) do
    if not rules.mismatch(all[position], call) then found[#found + 1] = all[position] end
  end
  return found
end

---A call with no target matches no `allow` that names targets, and every other rule that does.
---@param rule lunette.Rule
---@param target string?
---@return boolean
function rules.matches_target(rule, target)
  if target == nil then return rule.target == nil or rule.kind ~= "allow" end
  return any_matches(rule.target, target)
end

---@param list lunette.Rule[]
---@param kind string
---@return lunette.Rule?
function rules.first(list, kind)
  for _, rule in ipairs(list) do
    if rule.kind == kind then return rule end
  end
end

return rules
