local expect = require "spec.support.expect"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"

describe("redaction", function()
  local daemon, agent, token
  local MASK = "[REDACTED:token]"
  local POLICY = lunette.shell("sh", 'workspace = "w", mode = "scratch", artifacts = "out/*"',
    'limits = { output = "2KB" },')
    .. lunette.ALLOW_ALL .. [==[
workspace "w" { path = "../w" }
redact "token" { find = [[tok_[0-9a-f]{16}]] }
redact "slow" { find = [[(?:y{1,30}){1,30}[zw]z]] }
]==]

  lazy_setup(function()
    token = "tok_" .. files.random_hex(16)
    daemon = lunette.serve { policy = POLICY, files = { ["w/token"] = token } }
    agent = daemon:agent()
  end)
  after_each(function() expect.lacks(daemon:stored_bytes() .. daemon.child.stderr, token) end)

  it("masks a token printed in two writes, split at every position, in the stream, the result and the evidence",
    function()
    local action = agent:call("sh", { script = [[for n in $(seq 0 20); do
      head -c $n token; sleep 0.02; tail -c +$((n + 1)) token; echo; done; cat token >&2]] }, { stream = true })
    local expected = (MASK .. "\n"):rep(21)
    assert.equal(expected, expect.ok(action))
    assert.equal(expected, agent:streamed(action, "stdout"))
    assert.same({ MASK, MASK }, { action.stderr, agent:streamed(action, "stderr") })
    assert.same({ token = 22 }, daemon:show(action.id).outcome.redactions)
  end)

  it("masks a token at the point of truncation", function()
    local action = agent:call("sh",
      { script = "head -c 990 /dev/zero; cat token; seq 9000; cat token; head -c 990 /dev/zero" })
    assert.is_true(action.truncated)
    expect.lacks(action.stdout, token:sub(1, 8))
    expect.lacks(action.stdout, token:sub(-8))
  end)

  it("masks artifacts and their names", function()
    local action = agent:call("sh", { script = [[mkdir out; ln -s x out/link-$(cat token)
      (head -c 262140 /dev/zero | tr "\0" " "; cat token) > out/$(cat token)]] })
    assert.equal("out/" .. MASK, action.artifacts[1].name)
    assert.equal("out/link-" .. MASK, action.artifacts_skipped[1].name)
    assert.is_true((" "):rep(262140) .. MASK == agent:artifact(action, "out/" .. MASK))
  end)

  it("masks arguments in the evidence, and messages", function()
    local action = agent:call("sh", { script = ": " .. token }, { intent = token, key = token, correlation_id = token })
    assert.equal(": " .. MASK, daemon:show(action.id).request.args.script)
    expect.contains(agent:call(token).message, MASK)
    expect.contains(agent:call("sh", { [token] = 1 }).message, MASK)
  end)

  it("masks numbers and keys, and withholds arguments that are too costly to screen", function()
    local costly = lunette.serve { policy = [==[redact "card" { find = [[\d{16}]] }
      redact "jwt" { find = [[[\w-]{10,2000}\.[\w-]{10,2000}\.[\w-]{10,1000}]] }]==] }
    local function stored(args) return costly:show(costly:agent():decide("c", args).id).request.args end
    assert.same({ n = "[REDACTED:card]" }, stored { n = 4111111111111111 })
    assert.same({ ["[REDACTED:card]#1"] = 1, ["[REDACTED:card]#2"] = 1 },
      stored { [("1"):rep(16)] = 1, [("2"):rep(16)] = 1 })
    assert.same({ s = "[WITHHELD]" },
      stored { s = (("a"):rep(30000) .. (" aaaaaaaaaa.bbbbbbbbbb.cccccccccc ")):rep(100) })
  end)

  it("withholds everything when a pattern cannot be decided", function()
    local hard = "printf '%060dx yzz' 0 | tr 0 y"
    for _, script in ipairs { hard, "mkdir out; echo printed; " .. hard .. " > out/file" } do
      local action = expect.ends(agent:call("sh", { script = script }), "failed", "output_blocked")
      assert.is_nil(action.stdout or action.artifacts)
      assert.equal(-32002, agent:refusal("artifact.read", { id = action.id, name = "out/file" })[1])
    end
  end)

  it("streams clean output at once, byte for byte", function()
    local request = agent:start("sh", { script = "printf 'caf\\303\\251 \\377\\000!'; sleep 300" }, { stream = true })
    local first = agent:await("output", function() return agent.notifications[#agent.notifications][1].msgid == request
      and agent.notifications[#agent.notifications] end)
    assert.same({ "action.output", "café \255\0!" }, { first.method, first[1].data })
    loop.sleep(0.05)
    assert.is_nil(agent.replies[request])
    assert.equal("café \255\0!", agent:request("action.cancel", { id = first[1].id }).stdout)
  end)
end)
