local expect = require "spec.support.expect"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"

local POLICY = lunette.SHELL_POLICY .. lunette.shell("forbidden") .. [[
use "memory" {}
deny "never" { capability = "forbidden" }
]]
local CONNECTIONS, ROUNDS, AGENTS = 1000, 100, 10

describe("100,000 mixed calls on 1,000 connections, with reloads", function()
  it("leave memory and descriptors flat", function()
    local daemon, clients, usage = lunette.serve { policy = POLICY }, {}, {}
    local function measure()
      loop.sleep(2)
      local used = {}
      for _, role in ipairs { "monitor", "gateway", "policy", "launcher", "egress" } do
        local pid = role == "monitor" and daemon.child.pid or daemon:worker(role)
        used[role] = { pid = pid, kib = process.memory_kib(pid, "RssAnon"),
          fds = #files.list("/proc/" .. pid .. "/fd") }
      end
      return used
    end
    local function request(client, number)
      local kind = number % 20
      if kind == 0 then return client:start("sh", { script = "echo " .. number }), "ok" end
      if kind <= 2 then return client:start("memory_put", { key = "k" .. number % 500, value = "v" }), "ok" end
      if kind <= 6 then return client:start("forbidden", { script = "" }), "denied" end
      if kind <= 10 then return client:start("sh", { unknown = number }), "denied" end
      return client:send("decide", { capability = "sh", args = { script = tostring(number) } }), "allow"
    end

    for index = 1, CONNECTIONS do clients[index] = daemon:agent("agent" .. index % AGENTS) end
    for round = 1, ROUNDS do
      local sent = {}
      for index, client in ipairs(clients) do sent[index] = { request(client, round * (CONNECTIONS + 1) + index) } end
      if round % 2 == 0 then daemon:reload(POLICY .. "-- " .. round) end
      for index, client in ipairs(clients) do
        local answer = assert(client:reply(sent[index][1]))
        assert.equal(sent[index][2], answer.status or answer.decision, answer.message)
        client.replies, client.order = {}, {}
      end
      for index = round % 50 + 1, CONNECTIONS, 50 do
        clients[index]:close()
        clients[index] = daemon:agent("agent" .. index % AGENTS)
      end
      if round == ROUNDS // 4 or round == ROUNDS then usage[#usage + 1] = measure() end
    end
    for role, early in pairs(usage[1]) do
      local late = usage[2][role]
      print(("  %s: %d KiB and %d descriptors, then %d and %d"):format(role, early.kib, early.fds, late.kib, late.fds))
      assert(role == "policy" or late.pid == early.pid, role .. " was replaced")
      assert(late.kib <= early.kib * 1.1 + 1024 and late.fds <= early.fds + 2, role .. " has grown")
    end
    expect.exits(process.finish(daemon:start_cli { "audit", "verify" }, 300), 0)
    assert.equal(0, daemon:stop())
  end)
end)

describe("an agent that floods the daemon with jobs and costly decisions", function()
  it("does not make another wait for them", function()
    local daemon = lunette.serve { policy = lunette.SHELL_POLICY
      .. 'deny "slow" { agent = "flooder", when = function() for _ = 1, 500000 do end end }' }
    local flooder, other, floods = daemon:token("flooder"), daemon:agent("other"), {}
    for index = 1, 8 do
      floods[index] = daemon:connect()
      floods[index]:request("hello", { token = flooder })
      for number = 1, 250 do
        floods[index]:send(number <= 8 and "call" or "decide", { capability = "sh", args = { script = "sleep 2" } })
      end
    end
    loop.await("the flood's jobs", function() return #process.descendants(daemon.child.pid, "sleep") >= 8 end)
    local action = other:call("sh", { script = "true" })
    expect.ok(action)
    local earlier = { decision = 0, outcome = 0 }
    for _, record in ipairs(daemon:log()) do
      if record.agent == "flooder" and record.seq < action.receipt.seq then
        earlier[record.kind] = (earlier[record.kind] or 0) + 1
      end
    end
    print(("  %d of 2,000 decisions and %d of 64 jobs came first"):format(earlier.decision, earlier.outcome))
    assert.is_true(earlier.decision < 1000 and earlier.outcome <= 16)
    daemon:stop()
  end)
end)
