-- The keywords of JSON Schema. Each reads its own value at load, and returns the check for it.
local host = require "lunette.host"
local ordered = require "lunette.types.ordered"
local readers = require "lunette.types.readers"

---Returns a sentence if the value does not fit. It marks in `seen` the members and items that it has judged.
---@alias lunette.SchemaCheck fun(value: any, path: string, seen: table): string?

---@class lunette.SchemaReading
---@field schema table the one that has the keyword
---@field compile fun(schema: any): lunette.SchemaCheck
---@field is_draft_7 boolean

---@alias lunette.Keyword fun(given: any, reading: lunette.SchemaReading): lunette.SchemaCheck?

local keywords = {}

---@param value any
---@return string
function keywords.type_of(value)
  if type(value) == "userdata" then return "null" end
  if type(value) ~= "table" then return type(value) end
  return (#value == 0 and (next(value) or host.is_map(value))) and "object" or "array"
end
local type_of = keywords.type_of

---@param path string
---@param template string
---@param ... any
---@return string
function keywords.problem(path, template, ...)
  return (path == "" and "The arguments " or "Argument " .. path .. " ") .. template:format(...) .. "."
end
local problem = keywords.problem

---A name that was cut short could end in half a secret, which no redact rule would know.
---@param path string
---@param key string|integer
---@return string
local function below(path, key)
  if math.type(key) then return ("%s[%d]"):format(path, key - 1) end
  return (path == "" and "" or path .. ".") .. (#key <= 64 and key or "(with a long name)")
end

---One text for all equal values.
---@param value any
---@return string
local function spelling(value)
  local kind, parts = type_of(value), {}
  if kind == "number" then
    return math.tointeger(value) and tostring(math.tointeger(value)) or ("%.17g"):format(value)
  end
  if kind == "string" then return ("%q"):format(value) end
  if type(value) ~= "table" then return kind == "null" and kind or tostring(value) end
  for key, item in ordered.pairs(value) do
    parts[#parts + 1] = (kind == "object" and spelling(key) .. ":" or "") .. spelling(item)
  end
  return (kind == "object" and "{%s}" or "[%s]"):format(table.concat(parts, ","))
end

---@param given any
---@param kind string
---@return any
local function expect(given, kind)
  local is_empty = kind == "object" and type(given) == "table" and not next(given)
  if type_of(given) ~= kind and not is_empty then readers.fail("must be of the type %s", kind) end
  return given
end

---@param given any
---@param reading lunette.SchemaReading
---@param kind "array"|"object"
---@return table<any, lunette.SchemaCheck>
local function compile_all(given, reading, kind)
  local checks = {}
  for key, schema in ordered.pairs(expect(given, kind)) do
    checks[key] = readers.named(tostring(key) .. ":", reading.compile, schema)
  end
  return checks
end

---@param given any
---@return lightuserdata
local function regex(given)
  local compiled, reason = host.compile(expect(given, "string"), true)
  return compiled or readers.fail("has a regular expression that is not supported: %s", reason)
end

---What a failed schema has seen does not count.
---@param check lunette.SchemaCheck
---@param value any
---@param path string
---@param seen table
---@return string?
function keywords.apply(check, value, path, seen)
  local own = {}
  local found = check(value, path, own)
  for key in pairs(found and {} or own) do seen[key] = true end
  return found
end
local apply = keywords.apply

---By name: the type of value that it is about, or "any"; and its reader.
---@type table<string, { [1]: string, [2]: lunette.Keyword }>
local known = {}
keywords.known = known

---@param name string
---@param about string
---@param read lunette.Keyword
local function keyword(name, about, read) known[name] = { about, read } end

local TYPES = { null = true, boolean = true, object = true, array = true, number = true, string = true, integer = true }

keyword("type", "any", function(given)
  local names, allowed = type(given) == "string" and { given } or expect(given, "array"), {}
  for _, name in ipairs(names) do
    allowed[name] = TYPES[name] or readers.fail("names no type: %s", readers.show(name))
  end
  return function(value, path)
    local kind = type_of(value)
    if allowed[kind] or (allowed.integer and kind == "number" and value % 1 == 0) then return nil end
    return problem(path, "must be of the type %s", table.concat(names, " or "))
  end
end)

keyword("enum", "any", function(given)
  local allowed, shown = {}, {}
  for index, value in ipairs(expect(given, "array")) do
    shown[index] = spelling(value)
    allowed[shown[index]] = true
  end
  return function(value, path)
    return not allowed[spelling(value)] and problem(path, "must be one of %s", table.concat(shown, ", ")) or nil
  end
end)

keyword("const", "any", function(given, reading) return known.enum[2]({ given }, reading) end)

---@param name string
---@param about string
---@param template string
---@param holds fun(value: any, bound: number): boolean
local function bound(name, about, template, holds)
  keyword(name, about, function(given)
    expect(given, "number")
    return function(value, path) return not holds(value, given) and problem(path, template, given) or nil end
  end)
end

bound("minimum", "number", "must be at least %s", function(value, least) return value >= least end)
bound("maximum", "number", "must be at most %s", function(value, most) return value <= most end)
bound("exclusiveMinimum", "number", "must be above %s", function(value, least) return value > least end)
bound("exclusiveMaximum", "number", "must be below %s", function(value, most) return value < most end)
bound("multipleOf", "number", "must be a multiple of %s", function(value, step)
  if math.type(value) == "integer" and math.type(step) == "integer" then return value % step == 0 end
  -- A decimal fraction has no exact binary form.
  local steps = value / step
  return math.min(steps % 1, -steps % 1) <= math.abs(steps) * 2 ^ -51
end)

for suffix, about in pairs { Length = "string", Items = "array", Properties = "object" } do
  local unit = about == "string" and "characters" or suffix:lower()
  local function size(value) return about == "string" and utf8.len(value) or #ordered.keys(value) end
  bound("min" .. suffix, about, "must have at least %s " .. unit,
    function(value, least) return size(value) >= least end)
  bound("max" .. suffix, about, "must have at most %s " .. unit, function(value, most) return size(value) <= most end)
end

keyword("pattern", "string", function(given)
  local compiled = regex(given)
  return function(value, path)
    return not host.matches(compiled, value) and problem(path, "must match the pattern %s", given) or nil
  end
end)

---Judges each member or item by the checks that `choose` returns for its key.
---@param choose fun(key: any, seen: table): lunette.SchemaCheck?
---@return lunette.SchemaCheck
local function each(choose)
  return function(value, path, seen)
    for key, item in ordered.pairs(value) do
      local check = choose(key, seen)
      local found = check and check(item, below(path, key), {})
      if found then return found end
      seen[key] = seen[key] or check and true
    end
  end
end

for name, about in pairs { prefixItems = "array", properties = "object" } do
  keyword(name, about, function(given, reading)
    local checks = compile_all(given, reading, about)
    return each(function(key) return checks[key] end)
  end)
end

---@param given any
---@param reading lunette.SchemaReading
---@param skipped integer
---@return lunette.SchemaCheck
local function later_items(given, reading, skipped)
  local check = reading.compile(given)
  return each(function(index) return index > skipped and check or nil end)
end

keyword("items", "array", function(given, reading)
  if reading.is_draft_7 and type_of(given) == "array" then return known.prefixItems[2](given, reading) end
  local first = reading.schema.prefixItems
  return later_items(given, reading, type(first) == "table" and #first or 0)
end)

keyword("additionalItems", "array", function(given, reading)
  local first = reading.schema.items
  return later_items(given, reading, type_of(first) == "array" and #first or math.maxinteger)
end)

keyword("contains", "array", function(given, reading)
  local check, schema = reading.compile(given), reading.schema
  local least, most = expect(schema.minContains or 1, "number"), expect(schema.maxContains or math.huge, "number")
  return function(value, path, seen)
    local count = 0
    for index, item in ipairs(value) do
      if not check(item, path, {}) then count, seen[index] = count + 1, true end
    end
    return (count < least or count > most) and problem(path, "has %d of the items that contains describes", count)
      or nil
  end
end)

keyword("uniqueItems", "array", function(given)
  return expect(given, "boolean") and function(value, path)
    local met = {}
    for _, item in ipairs(value) do
      local text = spelling(item)
      if met[text] then return problem(path, "must not repeat an item") end
      met[text] = true
    end
  end or nil
end)

keyword("patternProperties", "object", function(given, reading)
  local checks = {}
  for pattern, check in ordered.pairs(compile_all(given, reading, "object")) do
    local compiled = regex(pattern)
    checks[#checks + 1] = each(function(key) return host.matches(compiled, key) and check or nil end)
  end
  return keywords.all(checks)
end)

keyword("additionalProperties", "object", function(given, reading)
  local check, named, patterns = reading.compile(given), expect(reading.schema.properties or {}, "object"), {}
  for pattern in pairs(expect(reading.schema.patternProperties or {}, "object")) do
    patterns[#patterns + 1] = regex(pattern)
  end
  return each(function(key)
    for _, compiled in ipairs(patterns) do
      if host.matches(compiled, key) then return nil end
    end
    return named[key] == nil and check or nil
  end)
end)

for name, about in pairs { unevaluatedItems = "array", unevaluatedProperties = "object" } do
  keyword(name, about, function(given, reading)
    local check = reading.compile(given)
    return each(function(key, seen) return not seen[key] and check or nil end)
  end)
end

keyword("propertyNames", "object", function(given, reading)
  local check = reading.compile(given)
  return function(value, path)
    for key in ordered.pairs(value) do
      if check(key, path, {}) then return problem(below(path, key), "has a name that is not allowed") end
    end
  end
end)

keyword("required", "object", function(given)
  for _, name in ipairs(expect(given, "array")) do expect(name, "string") end
  return function(value, path)
    for _, name in ipairs(given) do
      if value[name] == nil then return problem(below(path, name), "is required") end
    end
  end
end)

for _, name in ipairs { "dependencies", "dependentRequired", "dependentSchemas" } do
  keyword(name, "object", function(given, reading)
    local checks = {}
    for key, demand in ordered.pairs(expect(given, "object")) do
      local check = reading.compile(type_of(demand) == "array" and { required = demand } or demand)
      checks[#checks + 1] = function(value, path, seen)
        return value[key] ~= nil and apply(check, value, path, seen) or nil
      end
    end
    return keywords.all(checks)
  end)
end

---@param checks lunette.SchemaCheck[]
---@return lunette.SchemaCheck
function keywords.all(checks)
  return function(value, path, seen)
    for _, check in ipairs(checks) do
      local found = apply(check, value, path, seen)
      if found then return found end
    end
  end
end

keyword("allOf", "any", function(given, reading) return keywords.all(compile_all(given, reading, "array")) end)

for name, most in pairs { anyOf = math.huge, oneOf = 1 } do
  keyword(name, "any", function(given, reading)
    local checks = compile_all(given, reading, "array")
    return function(value, path, seen)
      local count, first = 0, nil
      for _, check in ipairs(checks) do
        local found = apply(check, value, path, seen)
        count, first = count + (found and 0 or 1), first or found
      end
      if count > most then return problem(path, "must fit only one of its forms") end
      return count == 0 and problem(path, "must fit one of its forms") .. " For the first: " .. (first or "") or nil
    end
  end)
end

keyword("not", "any", function(given, reading)
  local check = reading.compile(given)
  return function(value, path) return not check(value, path, {}) and problem(path, "must not have this form") or nil end
end)

keyword("if", "any", function(given, reading)
  local schema, condition = reading.schema, reading.compile(given)
  local if_so = reading.compile(schema["then"] == nil or schema["then"])
  local if_not = reading.compile(schema["else"] == nil or schema["else"])
  return function(value, path, seen)
    return apply(apply(condition, value, path, seen) and if_not or if_so, value, path, seen)
  end
end)

return keywords
