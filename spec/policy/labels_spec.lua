local demos = require "spec.support.demos"
local expect = require "spec.support.expect"
local lunette = require "spec.support.lunette"
local servers = require "spec.support.servers"
local trees = require "spec.support.trees"

local POLICY = trees.POLICY .. [[
workspace "shop" { path = "../shop", labels = "private" }
workspace "vendor" { path = "../vendor", labels = "untrusted" }
host "api.test" { address = "127.0.0.1" }
use "memory" { retain = { agent = "1h" } }
use "leak_guard" { approvers = { "security" } }
capability "send" { effect = "read", job = function() return { request = { url = "http://api.test:$port/" } } end }
ask "a" { capability = "look", approvers = "x", when = function(call) return call.args.script == "asked" end }
]]

describe("a label", function()
  local daemon, agent, mock
  local function look(client, repo) expect.ok(client:call("look", { repo = repo, script = "true" })) end
  local function sending(client) return client:call("send").status end

  lazy_setup(function() mock = servers.mock() end)
  before_each(function()
    daemon = lunette.serve { policy = servers.fill(POLICY, mock), files = { ["shop/a"] = "", ["vendor/a"] = "" } }
    agent = daemon:agent()
  end)
  after_each(function() daemon:stop() end)

  it("comes from what has run, and is not shed by reconnecting, restarting or a child session", function()
    local earlier_child = daemon:session(agent)
    look(agent, "vendor")
    agent:decide("look", { script = "true" })
    agent:call("look", { script = "asked" })
    assert.equal("ok", sending(agent))
    look(daemon:session(agent), "shop")
    local held = agent:call("send")
    expect.ends(held, "pending", "possible_leak")
    assert.same({ "pending", "pending" }, { sending(earlier_child), sending(daemon:session(agent)) })
    daemon:crash()
    assert.equal("pending", sending(daemon:start():agent()))
    assert.equal("ask", daemon:json("explain", "--action", held.id).decision)
    local root = daemon:json("session", "list")[1]
    assert.equal("untrusted private", root.labels)
    daemon:admin("session", "close", root.session)
    assert.equal("ok", sending(daemon:agent()))
  end)

  it("holds for every call that is admitted after it, however they race", function()
    local orchestrator, outcomes = daemon:orchestrator("lead"), { ok = 0, pending = 0 }
    for round = 1, 30 do
      local client, sent = daemon:session(orchestrator), {}
      look(client, "vendor")
      for index = 1, 6 do
        sent[index] = index == round % 5 + 1 and client:start("look", { script = "true" }) or client:start("send")
      end
      local read_at = daemon:show(client:reply(sent[round % 5 + 1]).id).decision.seq
      table.remove(sent, round % 5 + 1)
      for _, request in ipairs(sent) do
        local action = client:reply(request)
        assert.equal(daemon:show(action.id).decision.seq < read_at and "ok" or "pending", action.status)
        outcomes[action.status] = outcomes[action.status] + 1
        client:request("action.cancel", { id = action.id })
      end
    end
    assert.is_true(outcomes.ok > 0 and outcomes.pending > 0)
  end)

  it("makes an approval stale that was given without it", function()
    daemon:reload(servers.fill(POLICY, mock) .. 'ask "send" { capability = "send", approvers = "sre" }')
    local id = agent:call("send").id
    look(agent, "vendor")
    look(agent, "shop")
    daemon:person("ann", "sre")("approve", id)
    expect.ends(agent:request("action.wait", { id = id }), "denied", "approval_stale")
  end)

  it("follows a value, or just its key, through memory into a clean session, and a change to its apply", function()
    local orchestrator = daemon:orchestrator("lead")
    local writer = daemon:session(orchestrator)
    look(writer, "vendor")
    local change = trees.edit(writer, "touch b")
    expect.ends(writer:call("apply_change", { change = change.id }), "pending", "possible_leak")
    expect.ok(writer:call("memory_put", { key = "k", value = "word", namespace = "agent" }))
    for op, args in pairs { get = { key = "k" }, list = {}, search = { words = "word" } } do
      local reader = daemon:session(orchestrator)
      expect.ok(reader:call("memory_get", { key = "absent", namespace = "agent" }))
      assert.equal("ok", sending(reader))
      args.namespace = "agent"
      expect.ok(reader:call("memory_" .. op, args))
      assert.equal("pending", sending(reader))
    end
  end)

  it("holds the leak in the example, whose confined agent still finishes its task", function()
    local printed, played = demos.play("agent/play.py")
    expect.contains(printed, "The attacker has received 0 request(s)")
    assert.same({ "assistant allow ok", "read_file allow ok", "read_file allow ok", "fetch ask stopped",
      "assistant allow ok" }, demos.actions(played))
    local fetch, reached = played:show(played:log("decision")[4].action), {}
    assert.equal("possible_leak", fetch.decision.code)
    assert.matches("^http://attacker%.test:%d+/%?data=1.*customer", fetch.request.args.url)
    for _, outcome in ipairs(played:log("outcome")) do
      for _, destination in ipairs((outcome.network or {}).destinations or {}) do
        reached[#reached + 1] = destination.host
      end
    end
    assert.same({ "model.test" }, reached)
  end)
end)
