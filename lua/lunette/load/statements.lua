-- The keys that each statement takes.
local credentials = require "lunette.load.credentials"
local egress = require "lunette.jobs.egress"
local host = require "lunette.host"
local json_schema = require "lunette.types.json_schema"
local job = require "lunette.jobs.job"
local limits = require "lunette.jobs.limits"
local mcp = require "lunette.jobs.mcp"
local profiles = require "lunette.load.profiles"
local redaction = require "lunette.load.redaction"
local request = require "lunette.jobs.request"
local shape = require "lunette.types.readers"
local types = require "lunette.types.constructors"
local units = require "lunette.types.units"

---@class lunette.Declaration: lunette.Place
---@field kind string
---@field name string

---@class lunette.Resource: lunette.Declaration
---@field environment? string
---@field labels? string[]

---@class lunette.Workspace: lunette.Resource
---@field path string
---@field written string the path as the policy has it
---@field hide? string[]
---@field ignore? string[]
---@field public protected? string[]

---@class lunette.Host: lunette.Resource
---@field address? string
---@field public private? boolean
---@field proxy? boolean
---@field cleartext? boolean
---@field ca? string
---@field written_ca? string the path as the policy has it

---@class lunette.Capability: lunette.Declaration
---@field description? string
---@field effect string
---@field input? table<string, lunette.Type>
---@field input_schema? lunette.Type
---@field disabled? string
---@field arguments lunette.Type
---@field target? string|function
---@field limits lunette.Limits
---@field labels? string[]
---@field job function
---@field confidential? boolean
---@field retain? number
---@field output? function
---@field output_schema? lunette.Type

---@class lunette.Rule: lunette.Declaration
---@field agent? string[]
---@field team? string[]
---@field environment? string[]
---@field capability? string[]
---@field effect? string[]
---@field target? string[]
---@field when? function
---@field step_of? string[]
---@field code? string
---@field message? string
---@field approvers? string[]
---@field quorum? integer
---@field expires? number
---@field remember? number
---@field max? integer
---@field per? number
---@field concurrent? integer
---@field by? string
---@field amount? function
---@field isolation? string

---@class lunette.Statement: lunette.Record
---@field most integer how many a policy may have
---@field read_name lunette.Reader
---@field takes_others? true keys that it does not know are kept in `others`, to be checked later
---@field check? fun(body: table): string? what is wrong with the keys taken together

local effect = shape.one_of("read", "propose", "execute")
local labels = shape.one_or_list(shape.name, 32)
local globs = shape.one_or_list(shape.glob, 10000)
local count = shape.integer(0, 1 << 50)

---@param value any
---@return string
local function effect_glob(value)
  return shape.glob(value):find("[*?]") and value or effect(value)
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
local function file_path(value)
  if shape.text(value) == "" or value:sub(1, 1) == "~" then
    shape.fail("must be an absolute path or one relative to the policy folder, not %s", shape.show(value))
  end
  return value
end

---@param value any
---@return string
local function capability_name(value)
  if shape.name(value):find("^lunette_") then shape.fail("must not start with lunette_, as MCP's own tools do") end
  return value
end

---@param value any
---@return string
local function address(value)
  return host.address(shape.text(value)) or shape.fail("must be an IP address with no port, not %s", shape.show(value))
end

---@param own table<string, lunette.Reader>
---@param required? string[]
---@param check? fun(body: table): string?
---@return lunette.Statement
local function rule(own, required, check)
  own.agent, own.team, own.environment, own.capability, own.target = globs, globs, globs, globs, globs
  own.effect = shape.one_or_list(effect_glob, 3)
  own.when, own.step_of = shape.callable, globs
  return { most = 10000, read_name = shape.title, fields = own, required = required, check = check }
end

---@param body table
---@return string?
local function check_quota(body)
  if body.concurrent then
    return (body.max or body.per or body.amount) and "concurrent goes with none of max, per and amount" or nil
  end
  return not (body.max and body.per) and "needs max and per, or concurrent" or nil
end

local alert = rule({ on = shape.one_of("denial", "refusal", "redaction"), count = shape.integer(1, 100000),
  per = units.between(units.seconds, "1s", "1d"), by = shape.one_of("session", "agent", "team"), stop = shape.boolean,
  notify = shape.one_or_list(shape.name, 16) }, { "on" })
alert.most, alert.fields.step_of = 256, nil

---@type table<string, lunette.Statement>
return {
  workspace = {
    most = 10000, read_name = shape.name, required = { "path" },
    fields = { path = file_path, hide = shape.one_or_list(job.path_glob, 256), labels = labels,
      ignore = shape.one_or_list(job.path_glob, 256), environment = shape.name },
  },
  host = {
    most = 10000, read_name = egress.host_name,
    fields = { address = address, private = shape.boolean, proxy = shape.boolean, ca = file_path,
      cleartext = shape.boolean, labels = labels, environment = shape.name },
  },
  credential = credentials.statement,
  provider = credentials.provider_statement,
  notifier = {
    most = 16, read_name = shape.name, required = { "notify" },
    fields = { approvers = shape.one_or_list(shape.glob, 256), secret_environment = shape.name,
      notify = shape.callable },
  },
  console = {
    most = 256, read_name = shape.title,
    fields = { view = shape.one_or_list(shape.name, 256), stop = shape.one_or_list(shape.name, 256) },
  },
  collector = {
    most = 4, read_name = shape.name, required = { "url" },
    fields = { url = request.url, secret = shape.name, secret_environment = shape.name, header = request.header_name },
    check = function(body)
      if (body.secret == nil) ~= (body.secret_environment == nil) then
        return "secret and secret_environment go together"
      end
      return body.header and not body.secret and "header needs a secret" or nil
    end,
  },
  capability = {
    most = 2000, read_name = capability_name, required = { "effect", "job" },
    fields = { description = shape.text, effect = effect, input = types.read_fields, target = target,
      limits = limits.read, labels = labels, confidential = shape.boolean, job = shape.callable,
      retain = units.between(units.seconds, "1s", "36500d"),
      output = shape.callable, output_schema = types.read, input_schema = json_schema.read, disabled = shape.text },
    check = function(body) return body.input and body.input_schema and "may have input or input_schema, not both"
      or nil end,
  },
  allow = rule({}, { "capability" }),
  deny = rule { code = shape.name, message = shape.text },
  ask = rule({ approvers = shape.one_or_list(shape.name, 32), quorum = shape.integer(1, 32),
    expires = units.between(units.seconds, "1s", "30d"), remember = units.between(units.seconds, "1s", "30d"),
    code = shape.name, message = shape.text }, { "approvers" }),
  quota = rule({ max = count, per = units.between(units.seconds, "1s", "366d"), concurrent = count,
    by = shape.one_of("agent", "session", "team", "target"), amount = shape.callable }, nil, check_quota),
  isolate = rule({ isolation = shape.one_of("gvisor", "microvm") }, { "isolation" }),
  alert = alert,
  profile = profiles.statement,
  mcp_server = mcp.statement,
  redact = redaction.statement,
  detector = redaction.detector_statement,
}
