-- The statement `test "name" { ... }`, of the files named *_test.lua.
local declarations = require "lunette.load.declarations"
local expectations = require "lunette.tools.expectations"
local host = require "lunette.host"
local mock_call = require "lunette.tools.mock_call"
local problems = require "lunette.load.problems"
local readers = require "lunette.types.readers"
local readonly = require "lunette.decide.readonly"
local source = require "lunette.load.source"

local tests = {}

local MOST_TESTS = 10000

---@type { head: lunette.Declaration, case: lunette.Case }[]
local all = {}
---@type table<string, true>
local taken = {}

---@param head lunette.Declaration
---@param case lunette.Case
local function add(head, case)
  local problem, key = expectations.check(case)
  local full_name = head.file .. ":" .. head.name
  problem = problem or (taken[full_name] and "is already declared in this file" or nil)
  if problem then
    return problems.add(source.place_of_key(head, key), declarations.subject(head) .. ": " .. problem)
  end
  if #all == MOST_TESTS then readers.fail("a policy may have at most %d tests", MOST_TESTS) end
  taken[full_name] = true
  all[#all + 1] = { head = head, case = readonly.copy(case) }
end

---@param name any
---@return fun(case: any)
function tests.statement(name)
  local head = declarations.begin("test", name, readers.title)
  -- A test that a library's helper declares belongs to the file that called the helper.
  head.file, head.line = host.location(true)
  return function(case)
    if declarations.has_body(head, case) then add(head, case) end
  end
end

---Checks what depends on the whole policy.
function tests.finish()
  for _, test in ipairs(all) do
    local succeeded, problem = pcall(mock_call.new, test.case)
    if not succeeded then
      problems.add(source.place_of_key(test.head, "given"), ("%s: %s"):format(declarations.subject(test.head), problem))
    end
  end
end

---@return lunette.Declaration[]
function tests.list()
  local heads = {}
  for index, test in ipairs(all) do heads[index] = test.head end
  return heads
end

---@param index integer
---@return { call: lunette.Call?, output: string? }
function tests.input(index)
  local case = all[index].case
  return { call = case.call and mock_call.new(case), output = case.output }
end

---@param ran { index: integer, outcome: table }
---@return string[] failures
function tests.failures(ran)
  return expectations.judge(all[ran.index].case, ran.outcome)
end

return tests
