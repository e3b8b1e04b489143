local demos = require "spec.support.demos"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local json = require "dkjson"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local servers = require "spec.support.servers"

local POLICY = lunette.NO_CREDENTIAL_DETECTORS .. [[
host "plain.test" { address = "127.0.0.1", cleartext = true }
local hosts = { "api.test", "plain.test" }
credential "bearer" { provider = "static", secret = "token", hosts = hosts, inject = "bearer", placeholder = "TOKEN" }
credential "basic" { secret = "token", hosts = hosts, inject = { basic = "robot" } }
credential "header" { secret = "token", hosts = hosts, inject = { header = "X-Key", prefix = "key=" } }
credential "password" { username = "reader", inject = { env = { DB_USER = "username", DB_PASSWORD = "value" } } }
credential "ssh" { inject = { file = { [".ssh/id"] = "value", ["/run/secrets/id"] = "value" } } }

local grants = {
  { url = "$api/bearer/**", credential = "bearer" }, { url = "$api/basic/**", credential = "basic" },
  { url = "$api/header/**", credential = "header" }, { url = "$api/**" }, { url = "https://other.test:$mock/**" },
  { url = "$api/brief/**", credential = { name = "bearer", ttl = "1s" } },
  { url = "https://api.test:$socket/**", credential = "bearer" },
  { url = "http://plain.test:$plain/**", credential = "bearer" },
}
capability "fetch" {
  effect = "read", input = { url = types.url(), credential = types.name { default = "bearer" } },
  limits = { output = "1KiB" },
  job = function(args) return { request = { url = args.url, credential = args.credential } } end,
}
]]

local function output_of(command, input)
  return (process.output({ "sh", "-c", command }, { stdin = input }):gsub("\n$", ""))
end
local function base64(text) return output_of("base64 -w 0", text) end
local function escaped(text) return (text:gsub("%W", function(byte) return ("%%%02X"):format(byte:byte()) end)) end

for _, user in ipairs(lunette.users) do
  describe("a credential, as " .. user, function()
    local daemon, agent, mock, plain, fill, token, password, key, stars
    local replies = {}
    local function call(...)
      replies[#replies + 1] = agent:call(...)
      return replies[#replies]
    end
    local function wire(script) return call("wire", { script = servers.fill(script, fill) }) end
    local function given(script, more) return call("given", { script = servers.fill(script, fill) }, more) end
    local function header_seen(name)
      local list = {}
      for index, request in ipairs(mock.seen()) do list[index] = request.headers[name] or "none" end
      return list
    end

    lazy_setup(function()
      mock, plain = servers.mock(servers.tls), servers.mock()
      fill = { mock = mock.port, plain = plain.port, api = "https://api.test:" .. mock.port,
        socket = servers.python("websocket_echo", servers.tls).port }
      daemon = lunette.serve { user = user, policy = servers.fill(POLICY, fill) .. lunette.ALLOW_ALL
        .. servers.hosts("api.test", "other.test") .. lunette.shell("wire", 'egress = grants, artifacts = "*"')
        .. lunette.shell("listed", 'egress = { grants[4] }, credentials = { "bearer" }')
        .. lunette.shell("given", 'credentials = { "password", "ssh" }, egress = { grants[4] }, artifacts = "*"') }
      token, password = daemon:secret("token"), daemon:secret("password", 'p"ä ss/w+' .. files.random_hex(60))
      key = daemon:secret("ssh", output_of("openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256") .. "\n")
      agent, stars = daemon:agent(), ("*"):rep(#token)
    end)
    before_each(function() mock.seen() end)

    it("is put on the wire in its declared way, and only on the URLs that name it", function()
      expect.ok(wire [[curl -sSf -H 'Authorization: mine' $api/bearer/ $api/basic/ $api/elsewhere \
        https://other.test:$mock/bearer/]])
      assert.same({ "Bearer " .. token, "Basic " .. base64("robot:" .. token), "mine", "mine" },
        header_seen("authorization"))
      expect.ok(wire "curl -sSf $api/header/")
      assert.same({ "key=" .. token }, header_seen("x-key"))
      expect.ok(call("fetch", { url = fill.api }))
      expect.ok(call("listed", { script = "curl -sSf " .. fill.api }))
      assert.same({ "Bearer " .. token, "Bearer " .. token }, header_seen("authorization"))
    end)

    it("goes to no other host, and without TLS only where the host declaration says so", function()
      for url, reason in pairs { ["https://other.test:" .. mock.port] = "is not for other.test",
        ["http://api.test:" .. plain.port] = "only over https" } do
        expect.contains(expect.ends(call("fetch", { url = url }), "denied", "credential_unavailable").message, reason)
      end
      expect.ends(call("fetch", { url = fill.api, credential = "password" }), "denied", "credential_unavailable")
      assert.same({ {}, {} }, { mock.seen(), plain.seen() })
      expect.ok(wire "curl -sSf http://plain.test:$plain/")
      assert.equal("Bearer " .. token, plain.seen()[1].headers.authorization)
      assert.same({ "method_not_granted api.test" }, servers.refusals(wire "curl -s -X TRACE $api/bearer/"))
    end)

    it("takes the place of the job's placeholder, which is worth nothing anywhere else", function()
      local placeholder = expect.ok(wire [[exec 3>&1 >/dev/null; curl -sS -u "x:$TOKEN" $api/bearer/
        curl -sS -H "Authorization: token $TOKEN" -H "X-Note: $TOKEN" -d "$TOKEN" $api/bearer/
        curl -sS -H "Authorization: token $TOKEN" $api/elsewhere; printf %s "$TOKEN" >&3]])
      local seen = mock.seen()
      assert.same({ "Basic " .. base64("x:" .. token), "token " .. token, placeholder, placeholder,
        "token " .. placeholder }, { seen[1].headers.authorization, seen[2].headers.authorization,
        seen[2].headers["x-note"], seen[2].body, seen[3].headers.authorization })
      assert.is_not.equal(placeholder, expect.ok(wire 'printf %s "$TOKEN"'))
    end)

    it("is scrubbed from headers and bodies, also when they are compressed, split or encoded", function()
      -- Reversed, so that nothing after the sandbox could be what hides it.
      for _, request in ipairs { "-i $api/bearer/", "$api/bearer/?dribble=1", "--compressed $api/bearer/?gzip=1",
        "-0 http://plain.test:$plain/?gzip=1" } do
        local seen = expect.ok(wire("curl -sS " .. request .. " | rev")):reverse()
        expect.contains(seen, '"Bearer ' .. stars)
        expect.lacks(seen, token)
      end
      expect.lacks(expect.ok(wire "curl -sS $api/basic/ | rev"):reverse(), base64("robot:" .. token):sub(12, 40))
      local echoed = call("fetch", { url = fill.api .. "/?gzip=1" }).result
      assert.equal("Bearer " .. stars, echoed.json.headers.authorization)
      assert.equal("Bearer " .. stars, call("fetch", { url = fill.api }).result.headers["x-authorization"])
      assert.equal("Bearer " .. stars .. " True\n",
        expect.ok(wire [[exec /usr/bin/python3 -c 'import asyncio, websockets
async def main():
    async with websockets.connect("wss://api.test:$socket/") as link:
        await link.send("who")
        who = await link.recv()
        await link.send("x" * 200000)
        print(who, await link.recv() == "x" * 200000)
asyncio.run(main())']]))
    end)

    it("is not let through by a cut at the limit, or in a compression that cannot be checked", function()
      local cut_short = 0
      for padding = 600, 1000, #token // 2 do
        local result = call("fetch", { url = fill.api .. "/?pad=" .. ("x"):rep(padding) }).result
        expect.lacks(result.body or "", token:sub(1, 5))
        cut_short = cut_short + (result.body and #result.body < 1024 and 1 or 0)
      end
      assert.is_true(cut_short > 0)
      local action = wire("curl -s '$api/bearer/?raw="
        .. escaped("HTTP/1.1 200 OK\r\nContent-Encoding: br\r\nContent-Length: 1\r\n\r\nx") .. "'")
      expect.contains(action.stdout, "cannot be checked for credentials")
    end)

    it("leaves a stream prompt and a large body whole, and ends with its ttl", function()
      assert.equal("data: 0\n20971520\n200 403", expect.ok(wire [[curl -sN '$api/bearer/?events=2&gap=300' >events &
        until grep -s data events; do sleep 0.05; done; curl -sS $api/bearer/?zeros=20 | wc -c; rm events]]
        ) .. expect.ok(wire [[for pause in 1.1 0; do
        curl -s -o /dev/null -w '%{http_code} ' $api/brief/; sleep $pause; done]]):sub(1, -2))
    end)

    it("can be given to the job as variables and files, and is then masked in all that comes back", function()
      local digests = expect.ok(given [[echo $DB_USER; printf %s "$DB_PASSWORD" | sha256sum; sha256sum <~/.ssh/id
        stat -c '%a %U' ~/.ssh ~/.ssh/id /run/secrets/id; touch ~/.ssh/known_hosts]])
      assert.equal(("reader\n%s\n%s\n700 agent\n600 agent\n600 agent\n"):format(output_of("sha256sum", password),
        output_of("sha256sum", key)), digests)
      for _, command in ipairs { 'echo "$P"', 'printf %s "$P" | base64', 'echo "user:$P" | base64',
        'printf %s "$P" | basenc --base64url -w 0', 'printf %s "$P" | od -An -v -tx1',
          'printf %s "$P" | basenc --base16',
        "python3 -c 'import json, os; print(json.dumps(os.environ[\"P\"]))'",
        "python3 -c 'import os, urllib.parse as u; print(u.quote_plus(os.environ[\"P\"]))'",
        'printf %s "$P" | head -c 20; sleep 0.1; printf %s "$P" | tail -c +21' } do
        local action = given('export P="$DB_PASSWORD"; ' .. command, { stream = true })
        expect.contains(expect.ok(action), "[REDACTED:password]")
        assert(#action.stdout < 34 and agent:streamed(action, "stdout") == action.stdout, action.stdout)
      end
      assert.equal(("[REDACTED:ssh]\n"):rep(4), expect.ok(given [[cat ~/.ssh/id; echo $(cat ~/.ssh/id)
        sed -n 2p ~/.ssh/id; base64 ~/.ssh/id | tr -d '\n' | cut -c 1-$(($(wc -c <~/.ssh/id) * 4 / 3))]]):gsub("%]%w+",
          "]"))
      local action = given [[echo "$DB_PASSWORD" | tee report >&2
        curl -s -o /dev/null "$api/$(printf %s "$DB_PASSWORD" | basenc --base16 -w 0)"]]
      assert.same({ "[REDACTED:password]\n", "[REDACTED:password]\n", "/[REDACTED:password]" },
        { action.stderr, agent:artifact(action, "report"), daemon:show(action.id).network[1].path })
    end)

    it("is on record with its provider and its target", function()
      local lease = daemon:show(call("fetch", { url = fill.api }).id).leases[1]
      assert.same({ "bearer", "static", "minted", { "api.test", "plain.test" }, "bearer", "none" },
        { lease.credential, lease.provider, lease.status, lease.hosts, lease.inject, lease.revocation })
    end)

    it("is in no reply, log or state file, whatever the jobs have dumped", function()
      -- As text, since a binary artifact with a match would be withheld unseen.
      local dump = [[{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/self/mountinfo
        find /run /home /tmp /etc/[hpr]* -type f -exec cat {} +; curl -sv $api/bearer/ $api/basic/ $api/header/
        } 2>&1 | tr '\0\364-\377' '\n' | iconv -c -f UTF-8 -t UTF-8 | tee dump]]
      local action = wire(dump .. "; rev dump >reversed")
      local texts = { agent:artifact(action, "dump"), agent:artifact(action, "reversed"):reverse(),
        agent:artifact(given(dump), "dump") }
      expect.contains(texts[1], "TOKEN=lunette")
      expect.contains(texts[3], "DB_PASSWORD=[REDACTED:password]")
      for _, reply in ipairs(replies) do
        texts[#texts + 1] = (reply.stdout or "") .. (reply.stderr or "") .. json.encode(reply.result)
          .. daemon:admin("show", reply.id, "--json")
      end
      texts[#texts + 1] = daemon:admin("log", "--json") .. daemon.child.stderr
        .. process.output { "find", daemon.state, "-type", "f", "-exec", "cat", "{}", "+" }
      local everything = table.concat(texts)
      for _, secret in ipairs { token, password, key:match("\n([^\n]+)\n") } do
        for _, form in ipairs { secret:sub(-24), base64(secret):sub(1, 32), base64("robot:" .. secret):sub(9, 40) } do
          assert.is_nil(everything:find(form, 1, true))
        end
      end
    end)
  end)
end

describe("a credential's declaration", function()
  it("fails the load, with its line, when it is wrong", function()
    for fields, complaint in pairs {
      ['hosts = "a.test",\n secrte = "a"'] =
        'policy.lua:2: credential "c": the key secrte is not known; did you mean "secret"?',
      ['hsots = "a.test"'] = 'did you mean "hosts"?',
      ['secret = "a"'] = "needs hosts",
      ['provider = "valut"'] = 'there is no provider "valut"; did you mean "vault"?',
      ['provider = "vault", inject = { env = "A" }'] = "is required",
      ['hosts = "a.test", inject = { basic = "a", env = "A" }'] = "must have one of basic",
      ['hosts = "a.test", inject = { header = "Host" }'] = "Lunette sets itself",
      ['inject = { file = "/usr/bin/sh" }'] = "outside the system's folders",
      ['inject = { file = "../../etc/passwd" }'] = "must not climb",
      ['provider = "token_exchange", token_url = "https://a.test", client_id = "a", secret = "a", hosts = "a.test"'] =
        "needs subject or signing_key",
    } do
      expect.exits(lunette.check('credential "c" { ' .. fields .. " }"), 1, complaint)
    end
  end)
end)

describe("the example of a push", function()
  it("pushes its one branch to a real git server, with a token that the job never has", function()
    local printed, played = demos.play("push/push.py")
    local function git(...) return process.output { "git", "-C", played.home .. "/shop.git", ... } end
    expect.contains(printed, "Only agent/fix-1 was pushed")
    assert.equal("refs/heads/agent/fix-1 Fix it\n", git("for-each-ref", "--format=%(refname) %(subject)"))
    assert.equal("fixed\n", git("show", "agent/fix-1:README"))
    assert.same({ "push_branch allow ok" }, demos.actions(played))
    local shown = played:show(played:log("decision")[1].action)
    assert.same({ "minted", 2 }, { played:log("lease")[1].status, shown.outcome.network.denied })
    -- The server wants a login, and git's own trace shows that git sent none.
    local seen = shown.result.stdout:match("reversed: (.*)"):reverse()
    expect.contains(seen, "Send header: GET /shop.git/info/refs")
    expect.lacks(seen, "Send header: Authorization")
  end)
end)
