-- Finds the rules that could match a call, at a cost that does not grow with those that cannot.
-- Each rule is filed under one of its keys: by the value of each glob there, or by its text up to a wildcard.
local rule_index = {}

---@class lunette.RuleIndex
---@field drawers table<string, integer[]> positions of rules, by label
---@field lengths table<string, table<integer, true>> by key, the lengths of the prefixes in use
---@field keys string[]

local UNFILED = ""

---@param key string
---@param glob string
---@return string label
---@return integer? prefix_length
local function label_of(key, glob)
  local prefix = glob:match("^([^*?]*)[*?]")
  if not prefix then return key .. "=" .. glob end
  return key .. "~" .. prefix, #prefix
end

---Chooses the key whose labels the fewest other rules share. A glob that starts with a wildcard tells nothing.
---@param rule lunette.Rule
---@param keys string[]
---@param popularity table<string, integer>
---@return string?
local function rarest_key(rule, keys, popularity)
  local best, least = nil, math.huge
  for _, key in ipairs(keys) do
    local total = rule[key] and 0 or math.huge
    for _, glob in ipairs(rule[key] or {}) do
      local label, length = label_of(key, glob)
      total = total + (length == 0 and math.huge or popularity[label])
    end
    if total < least then best, least = key, total end
  end
  return best
end

---@param index lunette.RuleIndex
---@param label string
---@param position integer
local function file(index, label, position)
  index.drawers[label] = index.drawers[label] or {}
  table.insert(index.drawers[label], position)
end

---@param rules lunette.Rule[]
---@param keys string[]
---@param includes fun(rule: lunette.Rule): boolean
---@return lunette.RuleIndex
function rule_index.new(rules, keys, includes)
  local index, popularity = { drawers = {}, lengths = {}, keys = keys }, {}
  for _, key in ipairs(keys) do
    index.lengths[key] = {}
    for _, rule in ipairs(rules) do
      for _, glob in ipairs(includes(rule) and rule[key] or {}) do
        local label = label_of(key, glob)
        popularity[label] = (popularity[label] or 0) + 1
      end
    end
  end
  for position, rule in ipairs(rules) do
    local key = includes(rule) and rarest_key(rule, keys, popularity)
    if includes(rule) and not key then file(index, UNFILED, position) end
    for _, glob in ipairs(key and rule[key] or {}) do
      local label, length = label_of(key or "", glob)
      if length then index.lengths[key][length] = true end
      file(index, label, position)
    end
  end
  return index
end

---Returns lists of positions, in no order. A position may be in several.
---@param index lunette.RuleIndex
---@param call table<string, any> a value for each of its keys
---@return integer[][]
function rule_index.drawers(index, call)
  local drawers, found = index.drawers, { index.drawers[UNFILED] }
  for _, key in ipairs(index.keys) do
    found[#found + 1] = drawers[key .. "=" .. call[key]]
    for length in pairs(index.lengths[key]) do found[#found + 1] = drawers[key .. "~" .. call[key]:sub(1, length)] end
  end
  return found
end

return rule_index
