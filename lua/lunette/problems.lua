-- What is wrong with a policy, and where. A load goes on after a problem, to report them all at once.
local host = require "lunette.host"
local source = require "lunette.source"
local standard = require "lunette.standard"

---@class lunette.Place
---@field file? string
---@field line? integer

---@class lunette.Problem: lunette.Place
---@field message string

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

---A message handler: gives an error the place in the policy that raised it.
---@param raised any
---@return lunette.Problem
function problems.locate(raised)
  local file, line = host.location()
  local message = shortened(standard.tostring(raised)):gsub("^lunette%.[%w_.]+:%d+: ", "")
  if line then message = message:gsub("^[^\n]-:" .. line .. ": ", "", 1) end
  return { file = file, line = line, message = message }
end

---Calls a function of the policy. An error comes out as one string, "file:line: message".
---@param place lunette.Place where the function was declared, for an error that has no place of its own
---@param run function
---@param ... any
---@return any
function problems.call(place, run, ...)
  local succeeded, result = xpcall(run, problems.locate, ...)
  if succeeded then return result end
  if type(result) ~= "table" then result = { message = result } end
  error(problems.describe_place(result.file and result or place) .. ": " .. result.message, 0)
end

return problems
