-- What each pack for a build tool must do with a project whose test `adds` passes and whose test `breaks` fails.
local assert = require "luassert"
local expect = require "spec.support.expect"

local packs = { PROMISE = "builds, runs the selected test, and gives the report back whether it passes or fails" }

-- `case` names the capabilities `build`, if there is one, and `test`, and what a selector starts with.
function packs.build_and_test(agent, case)
  local building = case.build and agent:start(case.build)
  for test, status in pairs { adds = "ok", breaks = "failed" } do
    local action = agent:call(case.test, { selector = (case.prefix or "") .. test })
    assert.equal(status, action.status, (action.stdout or "") .. (action.stderr or action.message))
    local report = agent:artifact(action, action.artifacts[1].name)
    expect.contains(report, test)
    expect.lacks(report, test == "adds" and "breaks" or "adds")
  end
  if building then expect.ok(agent:reply(building)) end
end

return packs
