-- Readers for the tables that a policy writes. A reader returns a clean copy of its value, or raises the
-- end of a sentence that starts with the key's name.
local ordered = require "lunette.types.ordered"
local problems = require "lunette.load.problems"
local source = require "lunette.load.source"
local spelling = require "lunette.load.spelling"
local standard = require "lunette.load.stdlib"

---@alias lunette.Reader fun(value: any): any

local shape = {}

local LONGEST_GLOB = 1024

---@param template string
---@param ... any
---@return any never
function shape.fail(template, ...)
  error(template:format(...), 0)
end

---@param value any
---@return string
function shape.show(value)
  -- A value that was cut short could end in half a secret, which no redact rule would know.
  if type(value) == "string" then return #value > 128 and "a text of " .. #value .. " bytes" or '"' .. value .. '"' end
  return (type(value) == "table" or type(value) == "function") and "a " .. type(value) or standard.tostring(value)
end

---@param lua_type string
---@param description string
---@return lunette.Reader
local function of_type(lua_type, description)
  return function(value)
    if type(value) ~= lua_type then shape.fail("must be %s, not %s", description, shape.show(value)) end
    return value
  end
end

shape.bytes = of_type("string", "a string")
shape.boolean = of_type("boolean", "true or false")
shape.number = of_type("number", "a number")
shape.callable = of_type("function", "a function")
shape.table = of_type("table", "a table")

---@param value any
---@return string
function shape.text(value)
  if shape.bytes(value):find("\0", 1, true) then shape.fail("must not hold a NUL byte") end
  return value
end

---@param value any
---@return string
function shape.name(value)
  if #shape.bytes(value) > 128 or not value:find("^[%w_][%w_.%-]*$") then
    shape.fail("must be 1 to 128 letters, digits, dots, hyphens and underscores, not %s", shape.show(value))
  end
  return value
end

---The name of a rule or a test.
---@param value any
---@return string
function shape.title(value)
  if #shape.bytes(value) > 200 or not utf8.len(value) or not value:find("^[^%c]+$") then
    shape.fail("must be one line of 1 to 200 bytes")
  end
  return value
end

---@param value any
---@return string
function shape.glob(value)
  if #shape.text(value) > LONGEST_GLOB then shape.fail("must be at most %d bytes long", LONGEST_GLOB) end
  return value
end

---@param least integer
---@param most integer
---@return lunette.Reader
function shape.integer(least, most)
  return function(value)
    local whole = type(value) == "number" and math.tointeger(value)
    if not whole or whole < least or whole > most then
      shape.fail("must be a whole number from %d to %d, not %s", least, most, shape.show(value))
    end
    return whole
  end
end

---@param ... string
---@return lunette.Reader
function shape.one_of(...)
  local choices, known = { ... }, {}
  for _, choice in ipairs(choices) do known[choice] = true end
  return function(value)
    if value == nil or not known[value] then
      shape.fail("must be one of %s, not %s%s", table.concat(choices, ", "), shape.show(value),
        spelling.hint(value, known))
    end
    return value
  end
end

---Calls a reader, and puts `name` before its complaint.
---@param name string|integer
---@param reader lunette.Reader
---@param value any
---@return any
function shape.named(name, reader, value)
  local succeeded, result = pcall(reader, value)
  if not succeeded then shape.fail(math.type(name) and "item %d %s" or "%s %s", name, result) end
  return result
end

---@param item lunette.Reader
---@param most integer
---@return lunette.Reader
function shape.list(item, most)
  return function(value)
    if type(value) ~= "table" then shape.fail("must be a list, not %s", shape.show(value)) end
    local count, list = 0, {}
    for key in pairs(value) do
      if math.type(key) ~= "integer" then shape.fail("must be a list, with no named keys") end
      count = count + 1
    end
    if count > most then shape.fail("must have at most %d items", most) end
    for index = 1, count do
      if value[index] == nil then shape.fail("item %d is nil", index) end
      list[index] = shape.named(index, item, value[index])
    end
    return list
  end
end

---Takes a list, or one item in the place of a list.
---@param item lunette.Reader
---@param most integer
---@return lunette.Reader
function shape.one_or_list(item, most)
  local list = shape.list(item, most)
  return function(value) return type(value) == "table" and list(value) or { item(value) } end
end

---@param key lunette.Reader
---@param item lunette.Reader
---@return lunette.Reader
function shape.map(key, item)
  return function(value)
    local map = {}
    for name, entry in ordered.pairs(shape.table(value)) do
      map[shape.named("has a key that", key, name)] = shape.named(name, item, entry)
    end
    return map
  end
end

---@class lunette.Record
---@field fields table<string, lunette.Reader>
---@field required? string[]

---Reads every field that it can, and calls `complain` for each that it cannot.
---@param value table
---@param record lunette.Record
---@param complain fun(message: string, key: any)
---@return table
function shape.read_fields(value, record, complain)
  local result = {}
  for key, item in ordered.pairs(value) do
    local reader = record.fields[key]
    if reader then
      local succeeded, read = pcall(shape.named, key, reader, item)
      if succeeded then result[key] = read else complain(read, key) end
    elseif type(key) == "string" then
      complain(("has the unknown key %s%s"):format(shape.show(key), spelling.hint(key, record.fields)), key)
    else
      complain(("has the value %s without a key"):format(shape.show(item)), key)
    end
  end
  for _, key in ipairs(record.required or {}) do
    if value[key] == nil then complain("needs " .. key, nil) end
  end
  return result
end

---@param record lunette.Record
---@return lunette.Reader
function shape.record(record)
  return function(value)
    return shape.read_fields(shape.table(value), record, function(message) error(message, 0) end)
  end
end

---Reads a table of a declaration, and records each complaint as a problem on the line of its key.
---@param subject string
---@param place lunette.Place
---@param value table
---@param record lunette.Record
---@return table fields
---@return boolean clean
function shape.read_declared(subject, place, value, record)
  local clean = true
  local fields = shape.read_fields(value, record, function(message, key)
    clean = false
    local inner_key = message:match('unknown key "([%w_]+)"')
    problems.add(source.place_of_key(place, inner_key or key), subject .. ": " .. message)
  end)
  return fields, clean
end

return shape
