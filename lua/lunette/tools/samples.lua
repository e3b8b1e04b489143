-- Plans a capability's job for made-up arguments, to see where each argument ends up and what the job reaches.
local declarations = require "lunette.load.declarations"
local job = require "lunette.jobs.job"
local ordered = require "lunette.types.ordered"

---@class lunette.Marker
---@field path string the argument's name
---@field text string what stands for its value
---@field declared lunette.Type

---@class lunette.Sample
---@field jobs lunette.Job[]
---@field markers lunette.Marker[]

local samples = {}

local MOST_VARIANTS = 8
local ANY_ACTION = setmetatable({}, { __index = function(_, id)
  local files = { { path = "file", op = "modify", kind = "file" } }
  return { status = "ok", args = {}, change = { id = id, workspace = "workspace", files = files } }
end })

---@param declared lunette.Type
---@param path string
---@param variant integer chooses among enums, booleans, and giving an optional argument or not
---@param markers table<string, lunette.Marker>
---@return any
local function value_of(declared, path, variant, markers)
  local kind = declared.kind
  if kind == "enum" then return declared.values[(variant - 1) % #declared.values + 1] end
  if kind == "json" then return {} end
  if kind == "boolean" then return variant % 2 == 1 end
  if kind == "integer" or kind == "number" then return declared.min or declared.max or 1 end
  if kind == "array" then return { value_of(declared.items, path, variant, markers) } end
  if kind == "object" then
    local fields = {}
    for name, field in ordered.pairs(declared.fields) do
      if variant < MOST_VARIANTS or not field.optional then
        field = field.cases and field.cases[value_of(declared.fields[field.by], "", variant, markers)] or field
        fields[name] = value_of(field, path == "" and name or path .. "." .. name, variant, markers)
      end
    end
    return fields
  end
  local text = ("sample%dx"):format(#ordered.keys(markers))
  markers[path] = markers[path] or { path = path, text = text, declared = declared }
  return kind == "url" and "https://" .. markers[path].text .. ".test/" or markers[path].text
end

---@type table<string, string[]>
local named = {}

---The first few teams or environments that the policy names, since a job may depend on them.
---@param key string
---@param names table<string, true> to start with
---@return string[]
local function named_in_policy(key, names)
  if named[key] then return named[key] end
  for _, declared in pairs(declarations.policy) do
    for _, declaration in pairs(declared) do
      local value = declaration[key]
      for _, name in ipairs(type(value) == "table" and value or { value }) do names[name] = true end
    end
  end
  named[key] = table.move(ordered.keys(names), 1, MOST_VARIANTS, 1, {})
  return named[key]
end

---A job function that refuses the made-up arguments gives no job.
---@param capability lunette.Capability
---@return lunette.Sample
function samples.of(capability)
  local sample, markers = { jobs = {}, markers = {} }, {}
  local environments = named_in_policy("environment", { development = true, staging = true, production = true })
  local teams = named_in_policy("team", { team = true })
  local workspaces = type(capability.target) == "function" and ordered.keys(declarations.policy.workspace) or {}
  for variant = 1, MOST_VARIANTS do
    local args = value_of(capability.arguments, "", variant, markers)
    local call = { agent = "agent", team = teams[(variant - 1) % #teams + 1], session = "session", time = 0,
      environment = environments[(variant - 1) % #environments + 1],
      capability = capability.name, effect = capability.effect, args = args, labels = {},
      actions = ANY_ACTION,
      target = args[capability.target] or workspaces[(variant - 1) % math.max(#workspaces, 1) + 1] }
    local succeeded, planned = pcall(function() return job.normalise(capability.job(args, call), capability) end)
    if succeeded then table.insert(sample.jobs, planned) end
  end
  for _, marker in ordered.pairs(markers) do table.insert(sample.markers, marker) end
  return sample
end

---Puts "<argument>" in the place of each marker.
---@param sample lunette.Sample
---@param text string
---@return string
function samples.describe(sample, text)
  for _, marker in ipairs(sample.markers) do
    text = text:gsub(marker.declared.kind == "url" and marker.text .. "%.test" or marker.text,
      "<" .. marker.path .. ">")
  end
  return text
end

return samples
