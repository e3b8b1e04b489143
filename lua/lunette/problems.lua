-- What is wrong with a policy, and where. A load goes on after a problem, to report them all at once.
local host = require "lunette.host"
local standard = require "lunette.standard"

---@class lunette.Place
---@field file? string
---@field line? integer

---@class lunette.Problem: lunette.Place
---@field message string

local problems = {
  ---@type lunette.Problem[]
  found = {},
  ---@type table<string, string>
  sources = {},
  loading = true,
}

local MOST_PROBLEMS = 100
local LONGEST_MESSAGE = 600
local LINES_SEARCHED = 60

---@return lunette.Place
function problems.here()
  local file, line = host.location()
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
  if #problems.found < MOST_PROBLEMS then
    table.insert(problems.found, { file = place.file, line = place.line, message = message:sub(1, LONGEST_MESSAGE) })
  end
end

---Lua knows only the line on which a declaration starts. This looks onward for the one that sets `key`.
---@param place lunette.Place
---@param key any
---@return lunette.Place
function problems.place_of_key(place, key)
  local source, number = problems.sources[place.file], 0
  if not source or type(key) ~= "string" or not key:find("^[%w_]+$") then return place end
  for line in source:gmatch("([^\n]*)\n?") do
    number = number + 1
    if number > place.line + LINES_SEARCHED then break end
    if number >= place.line and line:gsub("%-%-.*", ""):find("%f[%w_]" .. key .. "%s*=%f[^=]") then
      return { file = place.file, line = number }
    end
  end
  return place
end

---A message handler: gives an error the place in the policy that raised it.
---@param raised any
---@return lunette.Problem
function problems.locate(raised)
  local file, line = host.location()
  local message = standard.tostring(raised):sub(1, LONGEST_MESSAGE):gsub("^lunette%.[%w_.]+:%d+: ", "")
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
