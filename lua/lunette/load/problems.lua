-- What is wrong with a policy, and where. A load goes on after a problem, to report them all at once.
local host = require "lunette.host"
local source = require "lunette.load.source"
local stdlib = require "lunette.load.stdlib"

---@class lunette.Place
---@field file? string
---@field line? integer

---@class lunette.Problem: lunette.Place
---@field message string
---@field is_invalid? true

local problems = {
  ---@type lunette.Problem[]
  found = {},
  loading = true,
  ---Set when a file or a plugin has stopped early, so that names it would have declared are not missed.
  incomplete = false,
}

local MOST_PROBLEMS = 100
local LONGEST_MESSAGE = 600

---Cuts between words, so that no half of a secret is left where no redact rule would know it.
---@param message string
---@return string
local function shortened(message)
  return #message <= LONGEST_MESSAGE and message or (message:sub(1, LONGEST_MESSAGE):match("^.*%s") or "") .. "..."
end

---@return lunette.Place
function problems.here()
  local file, line = host.location()
  -- What a shipped plugin declares is the doing of the line that uses it.
  if file and file:sub(1, #source.SHIPPED) == source.SHIPPED then file, line = host.location(true) end
  return { file = file, line = line }
end

---@param place lunette.Place
---@return string
function problems.describe_place(place)
  return ("%s:%d"):format(place.file or "?", place.line or 0)
end

---Records a problem of the load. In a decision there is no going on, so it raises.
---@param place lunette.Place
---@param message string
function problems.add(place, message)
  if not problems.loading then error(message, 0) end
  local last = problems.found[#problems.found] or {}
  if #problems.found < MOST_PROBLEMS
    and not (last.message == message and last.line == place.line and last.file == place.file) then
    table.insert(problems.found, { file = place.file, line = place.line, message = shortened(message) })
  end
end

---An error that is the fault of a call's arguments, and not of the policy.
local INVALID = {}

---@param message string a sentence for the agent
---@return any never
function problems.reject_input(message)
  error({ [INVALID] = true, message = message }, 0)
end

---A message handler: gives an error the place in the policy that raised it.
---@param raised any
---@return lunette.Problem
function problems.locate(raised)
  local _, line = host.location()
  local is_invalid = type(raised) == "table" and rawget(raised, INVALID)
  local message = shortened(stdlib.tostring(is_invalid and raised.message or raised))
    :gsub("^lunette%.[%w_.]+:%d+: ", "")
  if line then message = message:gsub("^[^\n]-:" .. line .. ": ", "", 1) end
  local place = problems.here()
  return { file = place.file, line = place.line, message = message, is_invalid = is_invalid or nil }
end

---@param place lunette.Place
---@param problem any a lunette.Problem, or the message of an error that had no handler
---@return any never
function problems.raise(place, problem)
  if type(problem) ~= "table" then problem = { message = problem } end
  error(problems.describe_place(problem.file and problem or place) .. ": " .. problem.message, 0)
end

---Calls a function of the policy. An error comes out as one string, "file:line: message".
---@param place lunette.Place where the function was declared, for an error that has no place of its own
---@param run function
---@param ... any
---@return any
function problems.call(place, run, ...)
  local succeeded, result = xpcall(run, problems.locate, ...)
  if succeeded then return result end
  return problems.raise(place, result)
end

return problems
