-- The constructors in `types`. Each returns an opaque handle, so a type cannot change once it is checked.
local host = require "lunette.host"
local problems = require "lunette.load.problems"
local readers = require "lunette.types.readers"
local source = require "lunette.load.source"
local spelling = require "lunette.load.spelling"
local validate = require "lunette.types.validate"

local types = {}

---@type table<table, lunette.Type>
local declared_by_handle = {}
local SEALED = { __newindex = function() error("a type cannot be changed", 0) end }

---@param value any
---@return lunette.Type
function types.read(value)
  if type(value) == "function" then readers.fail("must be a type; call the constructor, as in types.name()") end
  return declared_by_handle[value] or readers.fail("must be a type, such as types.name(), not %s", readers.show(value))
end

---@param handle table
---@return lunette.Type?
function types.behind(handle) return declared_by_handle[handle] end

local read_map = readers.map(readers.name, types.read)

---@param value any
---@return table<string, lunette.Type>
function types.read_fields(value)
  local fields = read_map(value)
  for name, field in pairs(fields) do
    local chooser = field.cases and fields[field.by] or {}
    if field.cases and (not chooser.values or chooser.optional or chooser.default ~= nil) then
      readers.fail("%s goes by %s, which must be a required enum beside it", name, field.by)
    end
    for _, case in ipairs(chooser.values or {}) do
      if not field.cases[case] then readers.fail("%s has no case for %s", name, readers.show(case)) end
    end
  end
  return fields
end

---@param value any
---@return any
local function scalar(value)
  if type(value) == "table" or type(value) == "function" then
    readers.fail("must be a string, a number or a boolean")
  end
  return value
end

local count = readers.integer(0, 1 << 30)
local TEXT_OPTIONS = { min = count, max = count, pattern = readers.text }
local NUMBER_OPTIONS = { min = readers.number, max = readers.number }

---@type table<string, lunette.Record>
local KINDS = {
  string = { fields = TEXT_OPTIONS },
  name = { fields = TEXT_OPTIONS },
  path = { fields = TEXT_OPTIONS },
  git_ref = { fields = TEXT_OPTIONS },
  url = { fields = TEXT_OPTIONS },
  integer = { fields = NUMBER_OPTIONS },
  number = { fields = NUMBER_OPTIONS },
  boolean = { fields = {} },
  duration = { fields = {} },
  size = { fields = {} },
  change = { fields = {} },
  action = { fields = {} },
  enum = { fields = { values = readers.list(scalar, 1000) }, required = { "values" } },
  array = { fields = { min = count, max = count, items = types.read }, required = { "items" } },
  object = { fields = { fields = types.read_fields }, required = { "fields" } },
  choice = { fields = { by = readers.name, cases = types.read_fields }, required = { "by", "cases" } },
}

for _, kind in pairs(KINDS) do
  kind.fields.optional = readers.boolean
  kind.fields.description = readers.text
  kind.fields.default = function(value) return value end
end
-- Each case says that for itself.
KINDS.choice.fields.optional, KINDS.choice.fields.default = nil, nil

---Compiles the pattern and checks the default. Returns what is wrong, and with which key.
---@param declared lunette.Type
---@return string?, string?
local function complete(declared)
  if declared.min and declared.max and declared.min > declared.max then return "min is above max", "min" end
  if declared.values and #declared.values == 0 then return "values is empty", "values" end
  local problem
  if declared.pattern then
    declared.compiled, problem = host.compile(declared.pattern)
    if problem then return "pattern is not a regular expression: " .. problem, "pattern" end
  end
  if declared.default ~= nil then
    declared.default, problem = validate.check(declared.default, declared, "default")
    if problem then return (problem:gsub("^Argument ", ""):gsub("%.$", "")), "default" end
  end
end

---@param kind string
---@param options any
---@return table
local function construct(kind, options)
  local place, subject = problems.here(), "types." .. kind
  if options ~= nil and type(options) ~= "table" then error(subject .. " takes a table of options", 0) end
  local declared, clean = readers.read_declared(subject, place, options or {}, KINDS[kind])
  declared.kind = kind
  if clean then
    local problem, key = complete(declared)
    if problem then problems.add(source.place_of_key(place, key), subject .. ": " .. problem) end
  end
  local handle = setmetatable({}, SEALED)
  declared_by_handle[handle] = clean and declared or { kind = "string" }
  return handle
end

---Returns a new `types` table, for one file.
---@return table<string, function>
function types.constructors()
  local constructors = {}
  for kind in pairs(KINDS) do
    constructors[kind] = function(options) return (construct(kind, options)) end
  end
  return setmetatable(constructors, {
    __index = function(_, kind)
      readers.fail("there is no type %s%s", readers.show(kind), spelling.hint(kind, KINDS))
    end,
  })
end

return types
