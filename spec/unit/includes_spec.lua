local expect = require "spec.support.expect"
local files = require "spec.support.files"
local process = require "spec.support.process"
local uv = require "luv"

-- One header on each floor, from top to bottom.
local FLOORS = { "frontend/server.h", "mcp/tools.h", "gateway/api/admin.h", "gateway/tasks/task.h",
  "gateway/pipeline/pipeline.h", "gateway/jobs/command.h", "gateway/workers/policy.h", "gateway/action.h",
  "store/store.h" }

local function include(name) return ('#include "%s"\n'):format(name) end

-- Checks a tree in which each floor includes the next, with these files added or replaced.
local function check(planted)
  local tree = { ["core/gateway/main.c"] = include(FLOORS[1]), ["core/store/engine/query.h"] = "",
    ["core/store/store.c"] = include("store/engine/query.h"), ["core/console/console.c"] = include("mcp/tools.h"),
    ["core/gateway/action.c"] = include("gateway/action.h"), ["sandbox/main.c"] = "", ["packaging/pages.c"] = "",
    ["spec/unit/test.c"] = include("store/engine/query.h") }
  for index, name in ipairs(FLOORS) do tree["core/" .. name] = include(FLOORS[index + 1] or "stdio.h") end
  return process.run({ "lua5.4", uv.cwd() .. "/spec/lint/includes.lua" },
    { cwd = files.write_tree(files.write_tree(files.temporary(), tree), planted) })
end

local function finding(planted) return expect.exits(check(planted), 1).stdout end

describe("the check of includes", function()
  it("passes a tree whose includes point down", function() assert.equal("", expect.exits(check {}, 0).stdout) end)

  it("fails on an include of the floor above, from each floor", function()
    for index = 2, #FLOORS do
      local path, above = "core/" .. FLOORS[index]:match(".*/") .. "planted.c", FLOORS[index - 1]
      assert.equal(("%s:2: includes core/%s, which is on a higher floor\n"):format(path, above),
        finding { [path] = "\n" .. include(above) })
    end
  end)

  it("is not misled by another spelling, or by a file outside core", function()
    for path, line in pairs { ["core/gateway/jobs/a.c"] = include("../api/admin.h"),
      ["core/gateway/b.c"] = include("api/admin.h"), ["sandbox/c.c"] = "#  include <gateway/api/admin.h>" } do
      expect.contains(finding { [path] = line }, path .. ":1: includes core/gateway/api/admin.h")
    end
  end)

  it("fails on a header that is private to the store", function()
    expect.contains(finding { ["core/cli/log.c"] = include("store/engine/query.h") }, "private to the store")
  end)

  it("fails on a cycle between modules, though their headers have none", function()
    assert.equal("core/gateway/c.c:1: closes a cycle: core/gateway/a > core/gateway/b > core/gateway/c > "
      .. "core/gateway/a\n", finding { ["core/gateway/a.c"] = include("gateway/b.h"), ["core/gateway/a.h"] = "",
        ["core/gateway/b.h"] = include("gateway/c.h"), ["core/gateway/c.h"] = "",
        ["core/gateway/c.c"] = include("gateway/a.h") })
  end)

  it("fails on a directory of the gateway that has no floor", function()
    expect.contains(finding { ["core/gateway/attic/a.c"] = "" }, "has no floor")
  end)
end)
