local expect = require "spec.support.expect"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"

local POLICY = lunette.SHELL_POLICY .. lunette.shell("asked") .. 'ask "a" { capability = "asked", approvers = "sre" }'
local TRUE = { script = "true" }

describe("the stop switch", function()
  local daemon
  local function busy(name)
    local work = { agent = daemon:agent(name), sleep = process.new_sleep() }
    work.running = work.agent:call("sh", { script = work.sleep.command }, { wait = 0 }).id
    work.pending = work.agent:call("asked", TRUE).id
    work.sleep.await()
    return work
  end
  local function wait(work, id) return work.agent:request("action.wait", { id = id }) end

  before_each(function() daemon = lunette.serve { policy = POLICY } end)
  after_each(function() daemon:stop() end)

  for _, kind in ipairs { "agent", "session", "all" } do
    it("ends the work of " .. kind .. " and refuses more, across a crash, until it is lifted", function()
      local work, other = busy("bot"), busy("other")
      local scope = { "--" .. kind, kind == "agent" and "bot" or kind == "session"
        and daemon:show(work.running).decision.session or nil }
      expect.contains(daemon:admin("stop", table.unpack(scope)), "stopped since")
      expect.contains(expect.ends(wait(work, work.running), "failed", "cancelled").message, "administrator")
      expect.ends(wait(work, work.pending), "denied", "stopped")
      assert.same({}, work.sleep.pids())
      assert.equal(kind == "all" and "failed" or "running",
        other.agent:request("action.wait", { id = other.running, wait = kind == "all" and 50 or 0.1 }).status)
      daemon:crash()
      local agent = daemon:start():agent()
      for _, name in ipairs { "sh", "asked" } do expect.ends(agent:call(name, TRUE), "denied", "stopped") end
      assert.equal("stopped", agent:decide("sh", TRUE).code)
      assert.equal(kind == "all" and "denied" or "ok", daemon:agent("other"):call("sh", TRUE).status)
      daemon:admin("resume", table.unpack(scope))
      expect.ok(agent:call("sh", TRUE))
      assert.same({ 1, 1 }, { #daemon:log("halt"), #daemon:log("resume") })
    end)
  end

  it("ends one action, running or pending, and no other", function()
    local work = busy("bot")
    daemon:admin("stop", "--action", work.pending)
    expect.ends(wait(work, work.pending), "denied", "stopped")
    assert.equal(1, #work.sleep.pids())
    daemon:admin("stop", "--action", work.running)
    expect.ends(wait(work, work.running), "failed", "cancelled")
    expect.ok(work.agent:call("sh", TRUE))
  end)

  it("works without a daemon, and refuses a name that it does not know", function()
    expect.exits(daemon:cli { "stop", "--agent", "nobody" }, 1, "no such agent")
    expect.exits(daemon:cli { "stop" }, 2, "give one of")
    daemon:stop()
    daemon:admin("stop", "--all")
    expect.ends(daemon:start():agent():call("sh", TRUE), "denied", "stopped")
  end)

  it("is not needed to end what a revoked agent has pending", function()
    local work = busy("bot")
    daemon:admin("agent", "revoke", "bot")
    assert.equal("stopped", daemon:show(work.pending).result.code)
  end)
end)
