local expect = require "spec.support.expect"
local files = require "spec.support.files"
local held_server = require "spec.support.held_server"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local servers = require "spec.support.servers"
local uv = require "luv"

local POLICY = lunette.NO_CREDENTIAL_DETECTORS .. [[
host "plain.test" { address = "127.0.0.1", cleartext = true }
credential "key" { secret = "key", hosts = "plain.test", inject = "bearer" }
credential "minted" { provider = "token_exchange", token_url = "$api/token", revoke_url = "$api/revoke",
  client_id = "spec", secret = "key", subject = "key", audience = "orders", hosts = "plain.test" }
capability "get" {
  effect = "read", input = { url = types.url(), credential = types.name { optional = true } },
  limits = { output = "4MiB" },
  job = function(args) return { request = { url = args.url, credential = args.credential } } end,
}
]] .. lunette.ALLOW_ALL
  .. lunette.shell("sh", 'egress = { { url = "$api/**", credential = "key" }, { url = "http://*.wild.test/**" } }')

-- Masking compares all of this key at each byte of the body, which takes many seconds.
local KEY, HARD_BODY = ("a"):rep(120) .. "-and-the-rest", ("a"):rep(4000000)
-- Too long to be masked on the loop, and with keys that straddle the pieces in which it is masked.
local LONG_BODY = (KEY .. ("."):rep(15)):rep(1000)

-- It says that "absent.test" does not exist, and ignores other names. `ignored` counts those queries.
local function silent_name_server()
  local server, socket = { ignored = 0 }, uv.new_udp()
  assert(socket:bind("127.0.0.1", 0))
  server.address = "127.0.0.1:" .. socket:getsockname().port
  socket:recv_start(function(_, query, from)
    if query and query:find("\6absent\4test", 1, true) then
      socket:send(query:sub(1, 2) .. "\x81\x83" .. query:sub(5), from.ip, from.port)
    elseif query then
      server.ignored = server.ignored + 1
    end
  end)
  return server
end

describe("egress", function()
  local daemon, slow, other, server

  local function serve(options)
    server = held_server.new { ["/quick"] = "quick", ["/long"] = LONG_BODY, ["/hard"] = HARD_BODY,
      ["/revoke"] = "" }
    options.policy = servers.fill(POLICY, { api = server.url })
    daemon = lunette.serve(options)
    daemon:secret("key", KEY)
    slow, other = daemon:agent("slow"), daemon:agent("other")
  end

  -- Returns once it has used another fifth of a second of processor time.
  local function await_work()
    local path = "/proc/" .. daemon:worker("egress") .. "/stat"
    local function ticks() return tonumber(files.read(path):match("%) %S" .. (" %S+"):rep(10) .. " (%d+)")) end
    local before = ticks()
    loop.await("egress to work", function() return ticks() > before + 20 end, 20)
  end

  after_each(function() daemon:crash() end)

  for kind, start in pairs {
    ["a request job"] = function() slow:start("get", { url = server.url .. "/hard", credential = "key" }) end,
    ["a command"] = function() slow:start("sh", { script = ("curl -s %s/hard | wc -c"):format(server.url) }) end,
  } do
    it("serves another agent while it masks the large response to " .. kind, function()
      serve {}
      start()
      await_work()
      expect.ok(other:call("get", { url = server.url .. "/quick", credential = "key" }))
      local long = other:call("get", { url = server.url .. "/long", credential = "key" })
      assert.equal(LONG_BODY:gsub(KEY:gsub("%-", "%%-"), ("*"):rep(#KEY)), long.result.body)
      await_work()
    end)
  end

  it("resolves a name while another job's names get no answer", function()
    local names = silent_name_server()
    serve { name_server = names.address }
    local job = slow:call("sh", { script = "curl -sZ --parallel-immediate --parallel-max 100 --fail-early -f "
      .. "'http://n[1-100].wild.test/'" }, { wait = 0 })
    loop.await("the queries", function() return names.ignored >= 64 end)
    expect.contains(other:call("get", { url = "http://absent.test/" }).message, "does not resolve")
    expect.ends(slow:request("action.cancel", { id = job.id }), "failed", "cancelled")
    local attempts = daemon:show(job.id).network
    assert.is_true(#attempts >= 32)
    for _, attempt in ipairs(attempts) do assert.equal("unreachable", attempt.code) end
  end)

  it("keeps connections for other jobs while one has many to a server that hangs", function()
    serve { wrapper = { "prlimit", "--nofile=512" } }
    local script = "for n in $(seq 70); do (curl -s %s/held; echo refused) & done; sleep 300"
    slow:send("call", { capability = "sh", args = { script = script:format(server.url) }, stream = true })
    slow:await("a refusal", function() return slow.notifications[1] end)
    assert.equal("quick", expect.ok(other:call("sh", { script = ("curl -sS %s/quick"):format(server.url) })))
  end)

  it("ends a cancelled call while its issuer hangs, and revokes what that issues later", function()
    serve {}
    local action = slow:call("get", { url = server.url .. "/quick", credential = "minted" }, { wait = 0 })
    local minting = loop.await("the issuer's request", function() return server.seen["/token"][1] end)
    expect.ends(slow:request("action.cancel", { id = action.id }), "failed", "cancelled")
    assert.is_false(minting.client:is_closing())
    held_server.respond(minting.client, '{"access_token": "issued-too-late", "token_type": "Bearer", "expires_in": 77}')
    loop.await("the revocation", function() return (daemon:log("revocation")[1] or {}).status == "revoked" end)
    expect.contains(server.seen["/revoke"][1].text, "issued-too-late")
    assert.same({}, server.seen["/quick"])
  end)
end)
