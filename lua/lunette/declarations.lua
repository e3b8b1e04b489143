-- The statements of the language, `kind "name" { ... }`, and the policy that they add up to.
local host = require "lunette.host"
local job = require "lunette.job"
local limits = require "lunette.limits"
local ordered = require "lunette.ordered"
local problems = require "lunette.problems"
local shape = require "lunette.shape"
local source = require "lunette.source"
local spelling = require "lunette.spelling"
local types = require "lunette.types"

---@class lunette.Declaration: lunette.Place
---@field kind string
---@field name string

---@class lunette.Workspace: lunette.Declaration
---@field path string
---@field hide? string[]
---@field labels? string[]
---@field environment? string
---@field protected? string[]

---@class lunette.Capability: lunette.Declaration
---@field description? string
---@field effect string
---@field input? table<string, lunette.Type>
---@field arguments lunette.Type
---@field target? string|function
---@field limits lunette.Limits
---@field labels? string[]
---@field job function

---@class lunette.Rule: lunette.Declaration
---@field agent? string[]
---@field team? string[]
---@field environment? string[]
---@field capability? string[]
---@field effect? string[]
---@field target? string[]
---@field when? function
---@field code? string
---@field message? string

---@class lunette.Redaction: lunette.Declaration
---@field find? string

---@class lunette.Policy
---@field workspace table<string, lunette.Workspace>
---@field capability table<string, lunette.Capability>
---@field allow table<string, lunette.Rule>
---@field deny table<string, lunette.Rule>
---@field redact table<string, lunette.Redaction>

local declarations = {}

---@type lunette.Policy
local policy = { workspace = {}, capability = {}, allow = {}, deny = {}, redact = {} }
declarations.policy = policy

local MOST = { workspace = 10000, capability = 2000, allow = 10000, deny = 10000, redact = 256 }

local effect = shape.one_of("read", "propose", "execute")
local labels = shape.one_or_list(shape.name, 32)
local globs = shape.one_or_list(shape.glob, 10000)

---@param glob string
---@return boolean
function declarations.is_literal(glob)
  return not glob:find("[*?]")
end

---@param value any
---@return string
local function effect_glob(value)
  return declarations.is_literal(shape.glob(value)) and effect(value) or value
end

---@param value any
---@return string|function
local function target(value)
  if type(value) ~= "string" and type(value) ~= "function" then
    shape.fail("must be an argument's name or a function, not %s", shape.show(value))
  end
  return value
end

---@param value any
---@return string
local function folder_path(value)
  if shape.text(value) == "" or value:sub(1, 1) == "~" then
    shape.fail("must be an absolute path or one relative to the policy folder, not %s", shape.show(value))
  end
  return value
end

---@param own table<string, lunette.Reader>
---@return table<string, lunette.Reader>
local function with_matchers(own)
  own.agent, own.team, own.environment, own.capability, own.target = globs, globs, globs, globs, globs
  own.effect = shape.one_or_list(effect_glob, 3)
  own.when = shape.callable
  return own
end

---@type table<string, lunette.Record>
local RECORDS = {
  workspace = {
    fields = { path = folder_path, hide = shape.one_or_list(job.path_glob, 256), labels = labels,
      environment = shape.name },
    required = { "path" },
  },
  capability = {
    fields = { description = shape.text, effect = effect, input = types.read_fields, target = target,
      limits = limits.read, labels = labels, job = shape.callable },
    required = { "effect", "job" },
  },
  allow = { fields = with_matchers {}, required = { "capability" } },
  deny = { fields = with_matchers { code = shape.name, message = shape.text } },
  redact = { fields = { find = shape.bytes }, required = { "find" } },
}

---@type table<string, integer>
local counts = {}

---Statements that have been given a name and no body yet.
---@type table<lunette.Declaration, true>
local unfinished = {}

---@param declared lunette.Declaration
---@return string
function declarations.subject(declared)
  return ('%s "%s"'):format(declared.kind, declared.name)
end

---@param head lunette.Declaration
---@param body any
local function declare(head, body)
  local kind, subject = head.kind, declarations.subject(head)
  if not problems.loading then error(subject .. " cannot be declared during a decision", 0) end
  unfinished[head] = nil
  if type(body) ~= "table" then return problems.add(head, subject .. " must be followed by { ... }") end
  local declared = shape.read_declared(subject, head, body, RECORDS[kind])
  declared.kind, declared.name, declared.file, declared.line = kind, head.name, head.file, head.line
  -- To Lua a nil value is an absent key, and in an allow, absent means any.
  for _, key in ipairs(kind == "allow" and source.written_keys(head) or {}) do
    if body[key] == nil then
      problems.add(source.place_of_key(head, key), ("%s: %s is nil, which would allow any"):format(subject, key))
    end
  end
  local earlier = policy[kind][head.name]
  if earlier then
    return problems.add(head, subject .. " is already declared at " .. problems.describe_place(earlier))
  end
  counts[kind] = (counts[kind] or 0) + 1
  if counts[kind] > MOST[kind] then shape.fail("a policy may have at most %d of %s", MOST[kind], kind) end
  policy[kind][head.name] = declared
end

---@param value any
---@return string
local function rule_name(value)
  if #shape.bytes(value) > 128 or not utf8.len(value) or not value:find("^[^%c]+$") then
    shape.fail("must be one line of 1 to 128 bytes")
  end
  return value
end

---@param kind string
---@return fun(name: any): fun(body: any)
local function statement(kind)
  local read_name = (kind == "workspace" or kind == "capability") and shape.name or rule_name
  return function(name)
    if not problems.loading then error(kind .. " cannot be declared during a decision", 0) end
    if type(name) ~= "string" then shape.fail('%s needs a name first, as in: %s "name" { ... }', kind, kind) end
    local place = problems.here()
    shape.named("the name of this " .. kind, read_name, name)
    local head = { kind = kind, name = name, file = place.file, line = place.line }
    unfinished[head] = true
    return function(body) declare(head, body) end
  end
end

---@type table<string, function>
declarations.statements = {}
for kind in pairs(RECORDS) do declarations.statements[kind] = statement(kind) end

---@param capability lunette.Capability
local function complete_capability(capability)
  local name = capability.target
  if type(name) == "string" and not (capability.input or {})[name] then
    problems.add(source.place_of_key(capability, "target"), ('%s: target "%s" is not one of its arguments%s'):format(
      declarations.subject(capability), name, spelling.hint(name, capability.input or {})))
  end
  capability.arguments = { kind = "object", fields = capability.input or {} }
  capability.limits = capability.limits or limits.read {}
end

---@param rule lunette.Rule
local function check_references(rule)
  for _, glob in ipairs(rule.capability or {}) do
    if declarations.is_literal(glob) and not policy.capability[glob] then
      problems.add(source.place_of_key(rule, "capability"), ('%s: there is no capability "%s"%s'):format(
        declarations.subject(rule), glob, spelling.hint(glob, policy.capability)))
    end
  end
end

---Tells whether a list of globs matches. An absent list matches anything.
---@param list string[]?
---@param value string
---@return boolean
function declarations.any_matches(list, value)
  if not list then return true end
  for index = 1, #list do
    if list[index] == value or host.glob(list[index], value) then return true end
  end
  return false
end

---Paths and URLs are normalised before rules see them, so a glob in another spelling would never match.
---@param rule lunette.Rule
---@param capability lunette.Capability
local function check_target_spelling(rule, capability)
  local spell = host[capability.input[capability.target].kind]
  for _, glob in ipairs(declarations.any_matches(rule.capability, capability.name) and rule.target or {}) do
    local normal = spell(glob)
    if normal and normal ~= glob then
      problems.add(source.place_of_key(rule, "target"), ('%s: no target of %s is spelled "%s"; write "%s"'):format(
        declarations.subject(rule), capability.name, glob, glob:find("/$") and normal .. "/**" or normal))
    end
  end
end

---@return lunette.Rule[]
function declarations.rules()
  local rules = {}
  for _, kind in ipairs { "allow", "deny" } do
    for _, rule in ordered.pairs(policy[kind]) do rules[#rules + 1] = rule end
  end
  return rules
end

---Checks what can be known only when every file has run to its end.
---@param bundle lunette.Bundle
function declarations.finish(bundle)
  for head in pairs(unfinished) do problems.add(head, declarations.subject(head) .. " has no body; add { ... }") end
  for _, workspace in pairs(policy.workspace) do
    if workspace.path and not workspace.path:find("^/") then workspace.path = bundle.folder .. "/" .. workspace.path end
    workspace.protected = bundle.linked[1] and bundle.linked
  end
  local with_spelled_targets = {}
  for _, capability in ordered.pairs(policy.capability) do
    complete_capability(capability)
    local kind = ((capability.input or {})[capability.target] or {}).kind
    if kind == "path" or kind == "url" then table.insert(with_spelled_targets, capability) end
  end
  for _, rule in ipairs(declarations.rules()) do
    check_references(rule)
    for _, capability in ipairs(rule.target and with_spelled_targets or {}) do
      check_target_spelling(rule, capability)
    end
  end
end

return declarations
