-- Typed capabilities for an HTTP API, each of which makes one request.

---@class http.Options
---@field base string
---@field credential? string
---@field prefix string
---@field labels? string[]

local METHODS = { get = "read", head = "read", post = "execute", put = "execute", patch = "execute",
  delete = "execute" }
local HAS_BODY = { post = true, put = true, patch = true }
local OWN_KEYS = { path = true, query = true, headers = true, json = true, scope = true }

---`{name}` is one segment, and `{name...}` a path of several.
local PLACEHOLDER = "{([%w_]+)(%.?%.?%.?)}"

---Returns the arguments that go into the path, and those that go into the query.
---@param fields table
---@return table<string, "path"|"query">
local function places_of(fields)
  local places, input = {}, fields.input or {}
  if type(fields.path) ~= "string" or not fields.path:find("^/[^?#]*$") then
    error('needs a path that starts with "/" and has no query')
  end
  if fields.path:gsub(PLACEHOLDER, ""):find("[{}]") then error("the path has a stray brace") end
  for name in fields.path:gmatch(PLACEHOLDER) do places[name] = "path" end
  for _, name in ipairs(type(fields.query) == "table" and fields.query or { fields.query }) do
    places[name] = places[name] or "query"
  end
  for name, place in pairs(places) do
    if not input[name] then error(("the %s names %s, which is not in input"):format(place, name)) end
  end
  return places
end

---@param value any
---@param args table
---@return any
local function computed(value, args)
  if type(value) == "function" then return value(args) end
  return value
end

---@param options http.Options
---@param verb string
---@param fields table
---@return fun(args: table): lunette.JobFields
local function planner(options, verb, fields)
  local places = places_of(fields)
  return function(args)
    local query, json = {}, HAS_BODY[verb] and {} or nil
    for name, value in pairs(args) do
      if places[name] == "query" or not (places[name] or json) then query[name] = value end
      if json and not places[name] then json[name] = value end
    end
    local path = fields.path:gsub(PLACEHOLDER, function(name, dots)
      return (dots == "" and url.escape or url.path)(args[name])
    end)
    local search = url.query(query)
    return { request = {
      method = verb:upper(), url = options.base:gsub("/$", "") .. path .. (search == "" and "" or "?" .. search),
      headers = computed(fields.headers, args), json = computed(fields.json, args) or json,
      credential = options.credential and { name = options.credential, scope = computed(fields.scope, args) },
    } }
  end
end

---@param options http.Options
---@return table<string, fun(name: string): fun(fields: table)>
local function setup(options)
  if options.base:find("?", 1, true) then error("the option base must have no query") end
  local statements = {}
  for verb, effect in pairs(METHODS) do
    statements[verb] = function(name)
      local declare = capability(options.prefix .. name)
      return function(fields)
        local declared = { effect = effect, labels = options.labels }
        for key, value in pairs(fields) do
          if not OWN_KEYS[key] then declared[key] = value end
        end
        if declared.job then error("takes no job; the path and the input describe it") end
        declared.job = planner(options, verb, fields)
        declare(declared)
      end
    end
  end
  return statements
end

return {
  api = 1,
  options = {
    base = types.url(),
    credential = types.name { optional = true },
    prefix = types.string { default = "", pattern = "[A-Za-z0-9_]{0,32}" },
    labels = types.array { items = types.name(), optional = true },
  },
  setup = setup,
}
