-- The `steps` of a job. Their normal form is plain data; a function that gives a step's arguments is kept beside it.
local fingerprint = require "lunette.load.fingerprint"
local json = require "lunette.types.json"
local readers = require "lunette.types.readers"
local readonly = require "lunette.decide.readonly"

---@class lunette.WorkflowStep
---@field name string
---@field capability string
---@field args? table
---@field args_from_function? string its fingerprint, so that an approval and a running workflow are bound to it
---@field undo? lunette.WorkflowStep

local steps = {}

local MOST_STEPS = 32

---@type table<lunette.WorkflowStep, function>
local computed = {}

---@param value any
---@return table|function
local function arguments(value)
  return type(value) == "function" and value or json.clean(readers.table(value), 1)
end

---@param own table<string, lunette.Reader>
---@return lunette.Reader
local function step_with(own)
  own.capability, own.args = readers.name, arguments
  local read = readers.record { fields = own, required = { "capability" } }
  return function(value)
    local step = read(value)
    if type(step.args) == "function" then
      computed[step], step.args_from_function, step.args = step.args, fingerprint.of(step.args), nil
    end
    return step
  end
end

local read_list = readers.list(step_with { name = readers.name, undo = step_with {} }, MOST_STEPS)

---@param value any
---@return lunette.WorkflowStep[]
function steps.read(value)
  local list, taken = read_list(value), {}
  if not list[1] then readers.fail("must not be empty") end
  for _, step in ipairs(list) do
    step.name = step.name or step.capability
    if taken[step.name] then readers.fail("has two called %s; give one a name", step.name) end
    taken[step.name] = true
  end
  return list
end

---@param step lunette.WorkflowStep
---@param results table<string, table>
---@return table?
function steps.arguments(step, results)
  if not computed[step] then return step.args end
  return json.clean(readers.named("what args returns", readers.table, computed[step](readonly.copy(results))), 1)
end

return steps
