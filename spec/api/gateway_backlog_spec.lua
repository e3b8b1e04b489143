-- While an agent's work waits for a thread, it stays within that agent's bounds, and a stop still reaches it.
local Hold = require "spec.support.hold_io"
local expect = require "spec.support.expect"
local json = require "dkjson"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"

local MARKER = "held-right-here"
local MARKED = ("padding "):rep(2000) .. MARKER
local UNAVAILABLE = -32003

local POLICY = lunette.ALLOW_ALL .. lunette.shell("sh", 'artifacts = "*"') .. [[
use "memory" {}
ask "people" { capability = "risky", approvers = "sre" }
local input = { text = types.string { max = 1 << 20 } }
capability "note" { effect = "read", input = input, job = function() return { argv = { "true" } } end }
capability "risky" { effect = "read", input = input, job = function() return { argv = { "true" } } end }
capability "flow" { effect = "read", input = input,
  job = function() return { steps = { { capability = "sh", args = { script = "true" } } } } end }
]]

describe("work that waits for the gateway's threads", function()
  local daemon, agent, hold

  before_each(function()
    local options = { policy = POLICY }
    hold = Hold.new("gateway", options)
    daemon = lunette.serve(options)
    agent = daemon:agent("heavy")
  end)
  after_each(function()
    hold:release()
    daemon:stop()
  end)

  local function send_mcp(client, id, method, params)
    local message = json.encode { jsonrpc = "2.0", id = id, method = method, params = params }
    return client:send("mcp.message", { message = message })
  end

  -- One agent gets at most four threads for long work.
  local function occupy_threads()
    hold:at("parse", MARKER)
    for _ = 1, 4 do send_mcp(daemon:agent("heavy"), 1, "ping", { padding = MARKED:rep(20) }) end
    hold:await()
  end

  it("counts messages that are yet to be parsed", function()
    occupy_threads()
    local clients, text = {}, ("x"):rep(15 << 20)
    for index = 1, 5 do
      clients[index] = daemon:agent("heavy")
      clients[index]:start("note", { text = text })
    end
    local refused = loop.await("a refusal", function()
      for _, client in ipairs(clients) do
        client:parse()
        if #client.order == 2 then return client end
      end
    end)
    assert.equal(UNAVAILABLE, select(2, refused:reply(refused.order[2]))[1])
    expect.ok(daemon:agent("other"):call("sh", { script = "true" }))
    hold:release()
    loop.await("room", function() return refused:try("api.info") end)
  end)

  it("counts results that are yet to be converted for MCP", function()
    local action = agent:call("sh", { script = "head -c 4194304 /dev/zero | tr '\\0' ' ' > /workspace/log" })
    occupy_threads()
    local answered = #agent.order
    for id = 1, 100 do
      send_mcp(agent, id, "tools/call",
        { name = "lunette_read_artifact", arguments = { id = action.id, name = "log", length = 4 << 20 } })
    end
    agent:await("a refusal", function()
      while answered < #agent.order do
        answered = answered + 1
        if agent:reply(agent.order[answered]).message:find("Too many results", 1, true) then return true end
      end
    end)
    agent:close()
  end)

  it("keeps a memory call open until it has run, since nothing else bounds those", function()
    hold:at("scan", MARKER)
    local request = agent:start("memory_put", { key = "k", value = MARKED })
    hold:await()
    agent.pipe:shutdown()
    local probe = daemon:agent("heavy")
    local action = probe:call("risky", { text = "" })
    for _ = 1, 16 do
      local client = daemon:agent("heavy")
      for _ = 1, 256 do client:send("action.wait", { id = action.id }) end
    end
    loop.await("the agent's bound", function() return not probe:try("api.info") end)
    hold:release()
    expect.ok((assert(agent:reply(request))))
  end)

  for capability, kind in pairs { note = "a command", flow = "a workflow", risky = "a call that needs approval" } do
    it("denies " .. kind .. " that was stopped before its admission, although the stop has been lifted", function()
      hold:at("scan", MARKER)
      local request = agent:start(capability, { text = MARKED })
      hold:await()
      daemon:admin("stop", "--agent", "heavy")
      daemon:admin("resume", "--agent", "heavy")
      hold:release()
      expect.ends(agent:reply(request), "denied", "stopped")
    end)
  end

  it("denies an MCP call whose token was revoked while it was parsed", function()
    hold:at("parse", MARKER)
    send_mcp(agent, 1, "tools/call", { name = "note", arguments = { text = MARKED } })
    hold:await()
    daemon:admin("agent", "revoke", "heavy")
    hold:release()
    assert.equal("stopped", loop.await("the decision", function() return daemon:log("decision")[1] end).code)
  end)
end)
