-- Uses the built program in every way that stores something, and keeps the result in a folder for its version.
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local json = require "dkjson"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"

-- It is in the records.
local HOME = "/tmp/lunette-release"

local function flags_by_command()
  local found = {}
  for _, page in ipairs(files.list(lunette.build .. "/packaging/described")) do
    local command = page:match("^lunette%-(.*)%.1$")
    if command then
      local help = lunette.help(command)
      found[command] = {}
      for flag in help:gmatch("\n  (%-%-%S+)") do table.insert(found[command], flag) end
    end
  end
  return found
end

describe("this release", function()
  it("is recorded", function()
    process.output { "mkdir", HOME }
    local daemon = lunette.prepare { home = HOME, policy = {}, files = { ["shop/notes.txt"] = "old\n" } }
    finally(function() process.output { "rm", "-r", daemon.home } end)
    process.output { "cp", "-r", "spec/releases/policy", daemon.home }
    daemon:start()
    local agent, approver, user_token = daemon:agent(), daemon:person("on-call", "sre")
    local kept = { api = agent:request("api.info"), flags = flags_by_command(), token = daemon:token(),
      user_token = user_token, capabilities = agent:request("capabilities"), shown = {} }
    local folder = "spec/releases/" .. kept.api.version
    assert(not files.exists(folder), folder .. " exists, and must stay as it is")

    daemon:secret("key", "a secret that protects nothing")
    kept.key_measure = expect.ok(agent:call("measure_key"))
    kept.greeting = agent:call("greet", { name = "shop" }, { key = "first", intent = "to be kept" })
    kept.change = agent:call("write_file", { path = "notes.txt", content = "new\n" }).change.id
    expect.ok(agent:call("greet_twice"))
    expect.ok(agent:call("memory_put", { namespace = "agent", key = "note", value = "kept words" }))
    expect.ends(agent:call("greet", { name = "root" }), "denied", "no_root")
    daemon:admin("audit", "prune", "--action", agent:decide("greet", {}).id)
    local pending = agent:call("deploy")
    expect.exits(approver("approve", pending.id), 0)
    expect.ok(agent:request("action.wait", { id = pending.id }))
    local receipt = daemon:admin("audit", "receipt", pending.id)
    assert.equal(0, daemon:stop())

    kept.log = daemon:log()
    for _, record in ipairs(daemon:log("decision")) do kept.shown[record.action] = daemon:show(record.action) end
    files.write_tree(folder, { ["answers.json"] = json.encode(kept, { indent = true }) .. "\n",
      ["receipt.json"] = receipt })
    process.output { "find", daemon.state, "(", "-type", "s", "-o", "-name", "*.db-shm", ")", "-delete" }
    process.output { "cp", "-r", daemon.state, daemon.policy_folder, daemon.home .. "/shop", folder }
  end)
end)
