local expect = require "spec.support.expect"
local json = require "dkjson"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local servers = require "spec.support.servers"

local POLICY = servers.hosts("api.test") .. lunette.shell("sh", 'egress = { "api.test:$port" }') .. lunette.ALLOW_ALL
  .. [[
redact "id" { find = 'CUST-\\d{8}' }
use "webhook" { url = "https://api.test:$port/hook", secret = "key" }
use "slack" { site = "https://api.test:$port", secret = "slack" }
alert "probing" { on = "denial", count = 3, per = "1h", stop = true, notify = "webhook",
  when = function(event) return event.code ~= "invalid_input" end }
alert "scanning" { on = "refusal", count = 3, per = "1h", notify = "slack" }
alert "secrets" { on = "redaction", agent = "bot" }
]]

describe("an alert", function()
  local daemon, agent, mock
  local function notice() return loop.await("a notice", function() return mock.seen()[1] end) end

  before_each(function()
    mock = servers.mock(servers.tls)
    daemon = lunette.serve { policy = servers.fill(POLICY, mock) }
    daemon:secret("key")
    daemon:secret("slack", "https://api.test:" .. mock.port .. "/slack")
    agent = daemon:agent()
  end)
  after_each(function() daemon:stop() end)

  it("stops a session at a burst of denials, however it spreads them over children, and notifies", function()
    local sleep = process.new_sleep()
    local running = agent:start("sh", { script = sleep.command })
    sleep.await()
    for _ = 1, 5 do agent:call("sh", {}) end
    for _ = 1, 2 do daemon:session(agent):call("absent") end
    daemon:agent("other"):call("absent")
    expect.ok(agent:call("sh", { script = "true" }))
    local last = agent:call("absent")
    expect.ends(daemon:session(agent):call("sh", { script = "true" }), "denied", "stopped")
    expect.ends(agent:reply(running), "failed", "cancelled")
    expect.ok(daemon:agent("other"):call("sh", { script = "true" }))
    local told = json.decode(notice().body)
    assert.same({ "alert", "probing", last.id, true }, { told.kind, told.alert, told.id, told.stop })
    daemon:admin("resume", "--session", daemon:log("alert")[1].stopped)
    expect.ok(agent:call("sh", { script = "true" }))
  end)

  it("counts refused destinations, and reports once in its window", function()
    local function knock() agent:call("sh", { script = "curl -sS https://api.test:1" }) end
    knock()
    assert.equal(0, #daemon:log("alert"))
    for _ = 1, 5 do knock() end
    assert.equal(1, #daemon:log("alert"))
    expect.contains(json.decode(notice().body).text, "Alert `scanning`: `bot`")
    expect.ok(agent:call("sh", { script = "true" }))
  end)

  it("sees secrets in output, for the agents that it names", function()
    daemon:agent("other"):call("sh", { script = "echo CUST-1234''5678" })
    assert.equal(0, #daemon:log("alert"))
    agent:call("sh", { script = "echo CUST-1234''5678" })
    assert.equal("secrets", daemon:log("alert")[1].alert)
    expect.lacks(notice().body, "CUST")
  end)

  it("must name a notifier that exists", function()
    expect.exits(lunette.check('alert "a" { on = "denial", notify = "pager" }'), 1, 'no notifier "pager"')
  end)
end)
