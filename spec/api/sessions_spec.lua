local expect = require "spec.support.expect"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local trees = require "spec.support.trees"

local POLICY = trees.POLICY .. lunette.shell("sh", 'artifacts = "*"') .. lunette.shell("shell")
  .. lunette.shell("asked")
  .. lunette.shell("rationed") .. [[
workspace "shop" { path = "../shop" }
use "memory" {}
ask "a" { capability = "asked", approvers = "sre" }
quota "q" { capability = "rationed", max = 1, per = "1h", by = "session" }
deny "not-for-eve" { when = function(call) return call.on_behalf_of == "eve" end, code = "eve" }
]]
local TRUE = { script = "true" }

describe("a session", function()
  local daemon, agent
  local function names_of(client)
    local names = {}
    for index, capability in ipairs(client:request("capabilities")) do names[index] = capability.name end
    return table.concat(names, " ")
  end

  before_each(function()
    daemon = lunette.serve { policy = POLICY, files = { ["shop/a"] = "" } }
    agent = daemon:agent()
  end)
  after_each(function() daemon:stop() end)

  it("can do less than its maker and never more, and lives no longer, also after a restart", function()
    local child, opened = daemon:session(agent, { capabilities = { "sh*" }, ttl = 100 })
    local grandchild, second = daemon:session(child, { capabilities = { "sh", "edit" }, ttl = 1000 })
    assert.same({ "sh shell", "sh", "sh shell", "" }, { names_of(child), names_of(grandchild),
      names_of(daemon:session(child)), names_of(daemon:session(agent, { capabilities = {} })) })
    assert.equal(opened.expires, second.expires)
    daemon:crash()
    grandchild = daemon:start():connect()
    assert.equal(second.session, grandchild:request("hello", { token = second.token }).session)
    local refused = expect.ends(grandchild:call("edit", TRUE), "denied", "capability_not_enabled")
    assert.equal("capability_not_enabled", grandchild:decide("shell", TRUE).code)
    expect.ok(grandchild:call("sh", TRUE))
    assert.equal("deny", daemon:json("explain", "--action", refused.id).decision)
    expect.contains(daemon:admin("session", "list"), "parent " .. opened.session .. ", capabilities sh* & sh edit")
  end)

  it("refuses bad terms, with the reason", function()
    for reason, options in pairs { ["--delegate"] = { on_behalf_of = "ann" }, ["above 0"] = { ttl = 0 },
      ["capability's name"] = { capabilities = { "sh\n*" } }, ["array"] = { capabilities = "sh" } } do
      expect.contains(agent:refusal("session.open", options)[2], reason)
    end
    local deepest = agent
    for _ = 1, 8 do deepest = daemon:session(deepest) end
    expect.contains(deepest:refusal("session.open")[2], "8 levels")
  end)

  for _, how in ipairs { "is closed by its maker", "is closed by an admin", "expires", "loses its agent's token" } do
    it("ends with its children, jobs and pending calls when it " .. how, function()
      local child, opened = daemon:session(agent, { ttl = how == "expires" and 1.5 or nil })
      local grandchild, second = daemon:session(child)
      local sleep, pending = process.new_sleep(), grandchild:call("asked", TRUE)
      local running = grandchild:call("sh", { script = sleep.command }, { wait = 0 })
      sleep.await()
      if how:find("maker") then assert.equal(2, agent:request("session.close", { session = opened.session }).closed) end
      if how:find("admin") then daemon:admin("session", "close", opened.session) end
      if how:find("token") then daemon:admin("agent", "rotate", "bot") end
      assert.equal("cancelled", loop.await("the end", function() return daemon:show(running.id).result end).code)
      assert.same({ {}, "stopped" }, { sleep.pids(), daemon:show(pending.id).result.code })
      assert.is_nil((grandchild:try("call", { capability = "sh", args = TRUE })))
      assert.equal(-32001, daemon:connect():refusal("hello", { token = second.token })[1])
      assert.equal(1, #daemon:json("session", "list"))
    end)
  end

  it("is closed only by itself or from above, and is stopped with its maker", function()
    local child, opened = daemon:session(agent)
    local sibling, other = daemon:session(agent)
    local root = daemon:log("session_open")[1].parent
    for _, id in ipairs { other.session, root, "absent" } do
      assert.same({ -32002, "this session has opened no session with this id" },
        child:refusal("session.close", { session = id }))
    end
    expect.contains(agent:refusal("session.close", { session = root })[2], "administrator")
    child:request("session.close", { session = opened.session })
    daemon:admin("stop", "--session", other.session)
    expect.ends(daemon:session(sibling):call("sh", TRUE), "denied", "stopped")
    expect.ok(agent:call("sh", TRUE))
  end)

  it("shares its maker's quotas, unless an orchestrator's own token opened it", function()
    expect.ok(daemon:session(agent):call("rationed", TRUE))
    expect.ends(daemon:session(agent):call("rationed", TRUE), "denied", "quota_exceeded")
    local orchestrator = daemon:orchestrator("lead")
    expect.ok(orchestrator:call("rationed", TRUE))
    local clean = daemon:session(orchestrator)
    expect.ok(clean:call("rationed", TRUE))
    expect.ends(daemon:session(clean):call("rationed", TRUE), "denied", "quota_exceeded")
    expect.contains(clean:refusal("session.open", { on_behalf_of = "ann" })[2], "--delegate")
  end)

  it("acts for a person whom rules see, and who cannot approve its calls or its children's", function()
    local orchestrator, ann = daemon:orchestrator("lead"), daemon:person("ann", "sre")
    expect.ends(daemon:session(orchestrator, { on_behalf_of = "eve" }):call("sh", TRUE), "denied", "eve")
    local child = daemon:session((daemon:session(orchestrator, { on_behalf_of = "ann" })))
    local id = child:call("asked", TRUE).id
    expect.exits(ann("approve", id), 1, "acts for them")
    expect.contains(daemon:person("bob", "sre")("approve", id).stdout, "acting for  ann")
    expect.ok(child:request("action.wait", { id = id }))
  end)

  it("among 100 at once sees no other's memory, actions, artifacts or changes", function()
    local all, makers = {}, { agent, daemon:orchestrator("lead") }
    for index = 1, 100 do all[index] = { client = daemon:session(makers[index % 2 + 1]) } end
    for _, kind in ipairs { "memory_put", "sh", "edit" } do
      for index, one in ipairs(all) do
        one[kind] = one.client:start(kind, kind == "memory_put" and { key = "note", value = "common " .. index }
          or { script = "echo " .. index .. " > out" })
      end
      for _, one in ipairs(all) do
        one[kind] = one.client:reply(one[kind])
        expect.ok(one[kind])
      end
    end
    local function attempts(client, ids)
      return { client:refusal("action.wait", { id = ids.sh.id }), client:refusal("action.cancel", { id = ids.sh.id }),
        client:refusal("artifact.read", { id = ids.sh.id, name = "out" }),
        client:call("apply_change", { change = ids.edit.id }).message,
        client:call("look", { script = "cat out", base = ids.edit.id }).message }
    end
    local absent = attempts(agent, { sh = { id = ("0"):rep(24) }, edit = { id = ("0"):rep(24) } })
    for index, one in ipairs(all) do
      assert.same({ { key = "note", value = "common " .. index } },
        one.client:call("memory_search", { words = "common" }).result.entries)
      assert.equal(index .. "\n", one.client:artifact(one.sh, "out"))
      for _, other in ipairs { all[index % 100 + 1], all[(index + 1) % 100 + 1] } do
        assert.same(absent, attempts(one.client, other))
      end
    end
    assert.same(absent, attempts(agent, all[2]))
  end)
end)
