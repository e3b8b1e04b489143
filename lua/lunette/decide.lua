-- The evaluator. Each stage below either returns a denial or adds to the verdict, in the order of STAGES.
local declarations = require "lunette.declarations"
local host = require "lunette.host"
local job = require "lunette.job"
local problems = require "lunette.problems"
local readonly = require "lunette.readonly"
local rules = require "lunette.rules"
local shape = require "lunette.shape"
local spelling = require "lunette.spelling"
local validate = require "lunette.validate"

---@class lunette.Call
---@field agent string
---@field team string
---@field environment string
---@field capability string
---@field effect? string
---@field target? string
---@field args? table
---@field key? string
---@field time? number
---@field session? string
---@field labels? table<string, true>
---@field job? lunette.Job

---@class lunette.Denial
---@field code string
---@field message string for the agent
---@field detail? string for the admin

---@class lunette.Hearing
---@field call lunette.Call
---@field capability lunette.Capability
---@field rules lunette.Rule[] those that still match
---@field workspaces table<string, table>
---@field judged? true set once `rules` holds only rules that match in full

local policy = declarations.policy

local LONGEST_TARGET = 8192

---@param name string
---@param fields string
---@return lunette.Fields
local function fields_of(name, fields)
  local known = {}
  for field in fields:gmatch("%S+") do known[field] = true end
  return { name = name, known = known }
end

local CALL_FIELDS = fields_of("the call",
  "agent team environment capability effect target args key time session on_behalf_of labels change")
CALL_FIELDS.known.job = fields_of("the job",
  "kind argv env stdin cwd workspace mode mounts artifacts egress credentials isolation")
CALL_FIELDS.known.job.known.limits = fields_of("limits", "time memory cpu cpu_time processes disk output")

---A rule may read an argument that any of its capabilities has. Another name is a mistake, and reading it as
---nil would switch a deny off.
---@param rule lunette.Rule
---@param call lunette.Call
---@return lunette.Fields
local function fields_for(rule, call)
  local arguments = {}
  for name in pairs(policy.capability[call.capability].input or {}) do arguments[name] = true end
  setmetatable(arguments, { __index = function(_, name)
    for _, capability in pairs(policy.capability) do
      local has_it = capability.input and capability.input[name]
      if has_it and declarations.any_matches(rule.capability, capability.name) then return true end
    end
  end })
  local known = { args = { name = "args", known = arguments } }
  for name, field in pairs(CALL_FIELDS.known) do known[name] = known[name] or field end
  return { name = CALL_FIELDS.name, known = known }
end

---@param hearing lunette.Hearing
---@return lunette.Denial?
local function find_capability(hearing)
  local call = hearing.call
  hearing.capability = policy.capability[call.capability]
  if hearing.capability then
    call.effect = hearing.capability.effect
    hearing.rules = rules.concerning(call)
  end
  if rules.first(hearing.rules, "allow") then return nil end
  return {
    code = "capability_not_enabled",
    message = ("The capability %s is not enabled for you; use one that you have been given."):format(
      call.capability),
  }
end

---@param hearing lunette.Hearing
---@return lunette.Denial?
local function check_arguments(hearing)
  local args, problem = validate.check(hearing.call.args or {}, hearing.capability.arguments, "")
  if problem then return { code = "invalid_input", message = problem } end
  hearing.call.args = args
end

---@param capability lunette.Capability
---@param args table
---@return string?
local function target_of(capability, args)
  local source, target = capability.target, nil
  if type(source) == "function" then target = source(readonly.copy(args)) elseif source then target = args[source] end
  if type(target) == "number" then return tostring(target) end
  if target ~= nil and (type(target) ~= "string" or #target > LONGEST_TARGET) then
    shape.fail("the target must be a string of at most 8192 bytes or nil, not %s", shape.show(target))
  end
  return target
end

---@param call lunette.Call
---@return lunette.Denial
local function target_denial(call)
  local template = call.target and "You may not use %s on %s; choose a target that you have been given."
    or "You may use %s only on particular targets, and this call has none."
  return { code = "target_not_allowlisted", message = template:format(call.capability, call.target) }
end

---@param hearing lunette.Hearing
---@return lunette.Denial?
local function check_target(hearing)
  local call, remaining = hearing.call, {}
  call.target = problems.call(hearing.capability, target_of, hearing.capability, call.args)
  for _, rule in ipairs(hearing.rules) do
    if rules.matches_target(rule, call.target) then remaining[#remaining + 1] = rule end
  end
  hearing.rules = remaining
  if not rules.first(remaining, "allow") then return target_denial(call) end
end

---@param capability lunette.Capability
---@param call lunette.Call
---@return lunette.Job
local function planned_job(capability, call)
  local planned = capability.job(readonly.copy(call.args), readonly.view(call, CALL_FIELDS))
  return job.normalise(planned, capability.limits)
end

---@param hearing lunette.Hearing
local function plan(hearing)
  hearing.call.job = problems.call(hearing.capability, planned_job, hearing.capability, hearing.call)
end

---@param hearing lunette.Hearing
---@return lunette.Denial?
local function resolve_workspaces(hearing)
  local call = hearing.call
  for _, name in ipairs(job.workspace_names(call.job)) do
    local workspace = policy.workspace[name]
    if not workspace and name == call.target then return target_denial(call) end
    if not workspace then
      shape.fail("%s: the job: there is no workspace %s%s", problems.describe_place(hearing.capability),
        shape.show(name), spelling.hint(name, policy.workspace))
    end
    if workspace.environment and workspace.environment ~= call.environment then
      return {
        code = "environment_mismatch",
        message = ("The workspace %s belongs to another environment than %s."):format(name, call.environment),
      }
    end
    hearing.workspaces[name] = { path = workspace.path, hide = workspace.hide, protected = workspace.protected }
    for _, label in ipairs(workspace.labels or {}) do call.labels[label] = true end
  end
  for _, label in ipairs(hearing.capability.labels or {}) do call.labels[label] = true end
end

---@param rule lunette.Rule
---@param call lunette.Call
---@return string
local function condition(rule, call)
  local result = rule.when(readonly.view(call, fields_for(rule, call)))
  if result ~= nil and type(result) ~= "boolean" then
    shape.fail("%s: when must return true, false or nil, not %s", declarations.subject(rule), shape.show(result))
  end
  return result and "holds" or "fails"
end

---Every condition runs, each on its own, so that no rule can sway or hide the error of another.
---@param hearing lunette.Hearing
---@return lunette.Denial?
local function judge(hearing)
  local matching = {}
  for _, rule in ipairs(hearing.rules) do
    if not rule.when or host.isolated(problems.call, rule, condition, rule, hearing.call) == "holds" then
      matching[#matching + 1] = rule
    end
  end
  hearing.rules, hearing.judged = matching, true
  local deny = rules.first(matching, "deny")
  if deny then
    return { code = deny.code or "not_allowed",
      message = deny.message or ("The rule %s forbids this call."):format(deny.name) }
  end
  if not rules.first(matching, "allow") then
    return { code = "not_allowed", message = "No rule allows this call with these arguments at this time." }
  end
end

---@param hearing lunette.Hearing
---@return lunette.Denial?
local function check_isolation(hearing)
  local isolation = hearing.call.job.isolation
  if isolation == "namespace" then return nil end
  return { code = "isolation_unavailable",
    message = ("The job needs %s isolation, which this daemon cannot give."):format(isolation) }
end

local STAGES = { find_capability, check_arguments, check_target, plan, resolve_workspaces, judge, check_isolation }

---@param hearing lunette.Hearing
---@return lunette.Denial?
local function hear(hearing)
  for _, stage in ipairs(STAGES) do
    local denial = stage(hearing)
    if denial then return denial end
  end
end

---Raises if the policy does. The gateway turns that into the denial `policy_error`.
---@param call lunette.Call
---@return table verdict
return function(call)
  call.labels = host.map(call.labels or {})
  local hearing = { call = call, rules = {}, workspaces = host.map({}) }
  local denial = hear(hearing)
  local matched = {}
  for index, rule in ipairs(hearing.judged and hearing.rules or {}) do
    matched[index] = { kind = rule.kind, name = rule.name, at = problems.describe_place(rule) }
  end
  return {
    decision = denial and "deny" or "allow", code = denial and denial.code, message = denial and denial.message,
    effect = call.effect, target = call.target, labels = call.labels, rules = matched,
    job = call.job, workspaces = not denial and hearing.workspaces or nil,
  }
end
