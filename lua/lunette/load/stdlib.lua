-- The part of Lua's standard library that a policy gets: nothing that reaches outside, and nothing whose
-- result varies from run to run.
local host = require "lunette.host"
local ordered = require "lunette.types.ordered"

local stdlib = {}

local KEPT = {
  string = "byte char find gmatch gsub len lower match rep reverse sub upper",
  table = "concat insert move pack remove unpack",
  math = "abs ceil exp floor fmod huge log max maxinteger min mininteger modf pi sqrt tointeger type ult",
  utf8 = "char charpattern codepoint codes len offset",
}

---These read as nil. Any other unknown name is an error, since it is likely a typing mistake.
---@type table<string, true>
stdlib.removed = {}
for name in ([[_G _VERSION collectgarbage coroutine debug dofile getmetatable io load loadfile loadstring next os
  package pcall rawequal rawget rawlen rawset setmetatable warn xpcall]]):gmatch("%S+") do
  stdlib.removed[name] = true
end

local ADDRESSED = { table = true, ["function"] = true, userdata = true }
local format = string.format

---@param value any
---@return string
function stdlib.tostring(value)
  return ADDRESSED[type(value)] and type(value) or tostring(value)
end

---@param template string
---@param ... any
---@return string
local function format_without_addresses(template, ...)
  for conversion in tostring(template):gmatch("%%[^%a%%]*([%a%%])") do
    if conversion == "p" then error("the format %p is not available", 0) end
  end
  local values = table.pack(...)
  for index = 1, values.n do
    if ADDRESSED[type(values[index])] then values[index] = type(values[index]) end
  end
  return format(template, table.unpack(values, 1, values.n))
end

---@param ... any
local function print_line(...)
  local words = table.pack(...)
  for index = 1, words.n do words[index] = stdlib.tostring(words[index]) end
  local file, line = host.location()
  host.print(("%s:%d: %s"):format(file or "?", line or 0, table.concat(words, "\t")))
end

---@param name string
---@return table
local function library(name)
  local copy = {}
  for member in KEPT[name]:gmatch("%S+") do copy[member] = _G[name][member] end
  if name == "string" then copy.format = format_without_addresses end
  if name == "table" then copy.sort = ordered.sort end
  return copy
end

-- Methods of strings do not pass through any environment.
getmetatable("").__index = library("string")

---Returns new globals with libraries of their own, so that one file cannot change what another sees.
---@return table<string, any>
function stdlib.globals()
  ---@type table<string, any>
  local globals = {
    assert = assert, error = error, ipairs = ipairs, select = select, tonumber = tonumber, type = type,
    pairs = ordered.pairs, tostring = stdlib.tostring, print = print_line,
  }
  for name in pairs(KEPT) do globals[name] = library(name) end
  return globals
end

return stdlib
