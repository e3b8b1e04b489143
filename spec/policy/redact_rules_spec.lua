local expect = require "spec.support.expect"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local servers = require "spec.support.servers"
local trees = require "spec.support.trees"
local uv = require "luv"

local POLICY = trees.POLICY .. lunette.shell("sh", 'artifacts = "*"') .. lunette.shell("other")
  .. lunette.shell("typed", nil, [[output_schema = types.object { fields = { passed = types.integer(),
    failed = types.array { items = types.object { fields = { name = types.name() } }, default = {} } } },]])
    .. lunette.shell("parsed", nil, [[output = function(output)
    return { result = { password = output.json.word, card = output.json.card } }
  end,]])
  .. lunette.shell("shaped", nil, [[output = function(result)
    if result.exit_code == 3 then return false, "It looks wrong." end
    if result.exit_code == 4 then error("broken") end
    return { stdout = result.stdout:reverse(), result = { bytes = #result.stderr } }
  end,]]) .. [==[
redact "digits" { find = "12345", capability = "parsed" }
workspace "shop" { path = "../shop" }
host "api.test" { address = "127.0.0.1" }
use "memory" {}
capability "get" { effect = "read", input = { text = types.string() }, limits = { output = "1KB" }, job = function(args)
  return { request = { url = "http://api.test:$port/?" .. url.query { text = args.text, type = "application/json" } } }
end }
redact "pin" { find = [[PIN (\d{4})]], group = 1, capability = { "sh", "get" }, team = "payments" }
redact "customer" { find = [[CUST-\d{8}]], action = "pseudonym" }
redact "top" { find = "TOP SECRET", action = "withhold" }
redact "salary" { find = "salary", action = "label", label = "private" }
redact "card" { detector = "card", check = function(text)
  if text:sub(1, 1) == "5" then error("no " .. text) end
  while text:sub(1, 1) == "3" do text = text .. "" end
  return text ~= "4111111111111111" and "card ending in " .. text:sub(-4)
end }
redact "tail" { find = [[4242!]] }
redact "fields" { field = { "ssn", "owner/name" }, capability = "get" }
deny "quiet" { capability = "other", when = function(call) return call.labels.private end }
]==]

describe("a redact rule", function()
  local daemon, agent, policy
  local function sh(script, client, more) return (client or agent):call("sh", { script = script }, more) end

  lazy_setup(function() policy = servers.fill(POLICY, servers.mock()) end)
  before_each(function()
    daemon = lunette.serve { policy = policy, files = { ["shop/a"] = "" } }
    agent = daemon:agent()
  end)
  after_each(function() daemon:stop() end)

  it("labels the family of a session that is closed while its job runs", function()
    local child, opened = daemon:session(agent, {})
    local sleep = process.new_sleep()
    local request = child:start("sh", { script = "echo salary; " .. sleep.command })
    sleep.await()
    agent:request("session.close", { session = opened.session })
    expect.contains(child:reply(request).stdout, "salary")
    expect.ends(agent:call("other", { script = "true" }), "denied", "not_allowed")
  end)

  it("is not needed for a token, in any output, diff, name, memory or message, and the evidence only counts", function()
    local token = "ghp_" .. files.random_hex(36)
    local made = ("t=%s; t=ghp_$t; "):format(token:sub(5))
    local replies = { sh(made .. "echo $t; echo $t >&2; echo $t > $t", nil, { stream = true }),
      agent:call("edit", { script = made .. "echo $t > $t" }), agent:call(token), agent:call("get", { text = token }),
      agent:call("memory_put", { key = "k", value = token }), agent:call("memory_get", { key = "k" }) }
    replies[#replies + 1] = { agent:streamed(replies[1], "stdout"),
      agent:artifact(replies[1], replies[1].artifacts[1].name) }
    expect.lacks(require "dkjson".encode(replies) .. daemon:admin("log", "--json"), token)
    assert.same({ ["github-token"] = 4 }, daemon:show(replies[1].id).outcome.redactions)
  end)

  it("sees a map's value beside its key, in results and in the evidence", function()
    local action = agent:call("sh", { script = "true", password = "hunter22" })
    assert.equal("[REDACTED:password]", daemon:show(action.id).request.args.password)
    assert.same({ password = "[REDACTED:password]", card = "[REDACTED:digits]" },
      agent:call("parsed", { script = [[echo '{"word": "hunter22", "card": 12345}']] }).result)
  end)

  it("keeps its context, and holds only within its scope", function()
    local script = "echo PIN 1234"
    assert.same({ "PIN [REDACTED:pin]\n", "PIN 1234\n", "PIN 1234\n" }, { sh(script).stdout,
      agent:call("other", { script = script }).stdout, sh(script, daemon:agent("helper", "support")).stdout })
    assert.equal("PIN 1234", lunette.run({ "redact", daemon.policy_folder, "--team", "support" },
      { stdin = "PIN 1234" }).stdout)
  end)

  it("gives a pseudonym that is the same within a session, across a restart, and nowhere else", function()
    local script = "echo CUST-11111111 CUST-22222222 CUST-11111111"
    local first = sh(script).stdout
    local one, two, again = first:match("^" .. ("%[REDACTED:customer:(%x+)%]%s"):rep(3))
    assert.is_true(one == again and one ~= two)
    expect.lacks(sh(script, (daemon:session(agent))).stdout, one)
    daemon:stop()
    assert.equal(first, sh(script, daemon:start():agent()).stdout)
  end)

  it("withholds the whole output, wherever its match is", function()
    local words = "echo TOP SEC''RET"
    for _, script in ipairs { words, words .. " > file", ('touch "$(%s)"'):format(words), words
      .. " again | base64" } do
      local action = expect.ends(sh("echo fine; " .. script), "failed", "output_blocked")
      assert.same({ nil, "The output matches the rule top, so it is withheld." }, { action.stdout, action.message })
    end
    assert.is_nil(expect.ends(agent:call("get", { text = '["TOP\\u0020SECRET"]' }), "failed", "output_blocked").result)
    expect.exits(lunette.run({ "redact", daemon.policy_folder }, { stdin = "TOP SECRET" }), 1, "withheld")
  end)

  it("labels the session before the agent can have seen the match", function()
    expect.ok(agent:call("other", { script = ": salary" }))
    local action = sh("echo first; sleep 0.1; echo salary; sleep 0.1; echo last", nil, { stream = true })
    assert.same({ "first\nsalary\nlast\n", "first\n" }, { action.stdout, agent:streamed(action, "stdout") })
    expect.ends(agent:call("other", { script = "true" }), "denied", "not_allowed")
  end)

  it("has its function confirm or replace a match, also for a job that outlasts its revision", function()
    local sleep = process.new_sleep()
    local action = sh(sleep.command .. "; echo 4111111111111111 4242424242424242 4242424242424242!", nil, { wait = 0 })
    local pid = sleep.await()
    daemon:reload(lunette.SHELL_POLICY)
    uv.kill(pid, "sigterm")
    assert.equal("4111111111111111 card ending in 4242 [REDACTED:card]\n",
      agent:request("action.wait", { id = action.id }).stdout)
    daemon:worker("policy")
  end)

  it("withholds the output if its function fails, never ends, or has lost its worker, and logs no match", function()
    for _, number in ipairs { "55555555555''54444", "378282246''310005" } do
      expect.ends(sh("echo " .. number), "failed", "output_blocked")
    end
    expect.lacks(daemon.child.stderr, "5555555555554444")
    local sleep = process.new_sleep()
    local action, pid = sh(sleep.command .. "; echo 42424242''42424242", nil, { wait = 0 }), sleep.await()
    uv.kill(daemon:worker("policy"), "sigkill")
    loop.await("a new worker", function() return daemon.child.stderr:find("starting another") end)
    uv.kill(pid, "sigterm")
    expect.ends(agent:request("action.wait", { id = action.id }), "failed", "output_blocked")
    assert.equal("card ending in 4242\n", sh("echo 4242424242424242").stdout)
  end)

  it("masks fields, keeps JSON valid, and withholds JSON in which it cannot find them", function()
    assert.same({ ssn = "[REDACTED:fields]", name = "kept", owner = { { name = "[REDACTED:fields]" } },
      card = "card ending in 4242", password = "[REDACTED:password]" }, agent:call("get", { text =
        [[{"ssn": [1], "name": "kept", "owner": [{"name": "x"}], "card": 4242424242424242, "password": "hunter22"}]] }
      ).result.json)
    expect.ends(agent:call("get", { text = '{"ssn": 1, "pad": "' .. ("x"):rep(2000) .. '"}' }), "failed",
      "output_blocked")
  end)

  it("withholds a binary artifact that has a match, and leaves a clean one as it is", function()
    local action = sh([[printf '\0\33[31m\342\200\256' > clean; (head -c 100000 /dev/zero; echo PIN 1234) > dirty
      printf '\33[31mPIN 1234' > text]])
    assert.same({ "\0\27[31m\u{202E}", "PIN [REDACTED:pin]" },
      { agent:artifact(action, "clean"), agent:artifact(action, "text") })
    assert.same({ 2, "dirty" }, { #action.artifacts, action.artifacts_skipped[1].name })
    assert.equal(-32002, agent:refusal("artifact.read", { id = action.id, name = "dirty" })[1])
  end)

  it("holds again for what an output function makes, which alone reaches the agent", function()
    local action = agent:call("shaped", { script = "printf 11111111-TSUC; echo unseen >&2" }, { stream = true })
    assert.matches("^%[REDACTED:customer", expect.ok(action))
    assert.same({ { bytes = 7 }, nil, "" }, { action.result, action.stderr, agent:streamed(action, "stderr") })
    for status, reason in pairs { [3] = "It looks wrong.", [4] = "the policy failed" } do
      action = expect.ends(agent:call("shaped", { script = "echo unseen; exit " .. status }), "failed",
        "output_blocked")
      expect.contains(action.message, reason)
      assert.is_nil(action.stdout)
    end
  end)

  it("is joined by an output schema, which keeps what it describes and refuses what does not fit", function()
    local function typed(text) return agent:call("typed", { script = text }) end
    local action = typed [[echo '{"passed": 3, "env": "x", "failed": [{"name": "a", "trace": "y"}]}']]
    assert.same({ { passed = 3, failed = { { name = "a" } } } }, { action.result, action.stdout })
    expect.contains(expect.ends(typed [[echo '{"passed": "3"}']], "failed", "output_blocked").message,
      "result.passed must")
    expect.ends(typed "echo no JSON", "failed", "output_blocked")
    assert.equal("why\n", expect.ends(typed "echo why; exit 1", "failed", "exit_nonzero").stdout)
  end)
end)
