local expect = require "spec.support.expect"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local servers = require "spec.support.servers"
local uv = require "luv"

local function python(code)
  return { script = "exec /usr/bin/python3 - <<'END'\nimport socket, ssl, sys, time\n" .. code .. "\nEND" }
end

for _, user in ipairs(lunette.users) do
  describe("a tunnel, as " .. user, function()
    local daemon, agent, secure, plain, echo, greeter, unseen, names, ports
    local function sh(script) return agent:call("net", { script = servers.fill(script, ports) }) end
    local function py(code) return agent:call("net", python(servers.fill(code, ports))) end

    lazy_setup(function()
      secure, plain = servers.mock(servers.tls), servers.mock()
      echo, greeter, unseen = servers.echo(), servers.echo("SSH-2.0-mock\r\n"), servers.echo()
      names = servers.name_server {}
      ports = { secure = secure.port, plain = plain.port, echo = echo.port, greeter = greeter.port,
        unseen = unseen.port }
      daemon = lunette.serve { user = user, name_server = names.address, policy = lunette.SHELL_POLICY
        .. servers.hosts("api.test", "db.test", "*.wild.test", "192.0.2.7", "[2001:db8::7]", "localhost")
        .. lunette.shell("net", servers.fill([[egress = { "API.test.:$secure", "api.test:$plain", "db.test:$echo",
          "db.test:$greeter", "*.wild.test:$secure", "192.0.2.7:$echo", "[2001:DB8:0::7]:$echo", "localhost:$plain",
          "db.test:22" }]], ports)) }
      agent = daemon:agent()
    end)

    it("reaches the granted port, and the mock on another port sees nothing", function()
      local action = sh "curl -sS https://api.test:$secure/a?text=one; curl -sS https://api.test:$unseen/"
      assert.same({ "one", 7, 0 }, { action.stdout, action.exit_code, unseen.connections })
      assert.same({ "port_not_granted api.test" }, servers.refusals(action))
      assert.equal(unseen.port, action.refused[1].port)
      -- It is granted for another name.
      assert.same({ "port_not_granted api.test" }, servers.refusals(sh "curl -sS telnet://api.test:$echo </dev/null"))
      assert.equal(0, echo.connections)
    end)

    it("needs no proxy variable, fails any other name at once, records it, and forwards no lookup", function()
      local action = py [[
import os
assert not [name for name in os.environ if "proxy" in name.lower()]
link = socket.create_connection(("DB.Test.", $echo))
link.sendall(b"\0\1ping")
print(link.recv(99))
try: socket.getaddrinfo("secret.evil.test", 80)
except socket.gaierror as error: print(error.errno == socket.EAI_NONAME)
try: socket.create_connection(("192.0.2.8", $echo))
except OSError as error: print(error.strerror)]]
      assert.equal("b'\\x00\\x01ping'\nTrue\nNetwork is unreachable\n", expect.ok(action))
      assert.same({ "host_not_granted secret.evil.test" }, servers.refusals(action))
      assert.same({}, names.asked)
      local ledger = daemon:show(action.id).network
      assert.same({ host = "db.test", port = echo.port, decision = "allow", count = 1, sent = 6, received = 6 },
        ledger[1])
      assert.same({ "secret.evil.test", "deny" }, { ledger[2].host, ledger[2].decision })
      assert.same({ destinations = { { host = "db.test", port = echo.port } }, sent = 6, received = 6, denied = 1 },
        daemon:show(action.id).outcome.network)
      expect.contains(daemon:admin("show", action.id), "deny secret.evil.test host_not_granted")
    end)

    it("takes wildcards, but not their bare suffix or a name that only ends like it", function()
      local action = sh [[for name in a.wild.test wild.test evilwild.test; do
        curl -s "https://$name:$secure/?text=$name"; done; getent hosts a.b.wild.test >/dev/null && echo " deep"]]
      assert.equal("a.wild.test deep\n", action.stdout)
      assert.same({ "host_not_granted wild.test", "host_not_granted evilwild.test" }, servers.refusals(action))
    end)

    it("takes literal addresses and localhost, and leaves the job its own loopback on a granted port", function()
      assert.equal("b'4'\nb'6'\n", expect.ok(py [[
own = socket.create_server(("127.0.0.1", $echo))
for host, word in (("192.0.2.7", b"4"), ("2001:db8::7", b"6")):
    link = socket.create_connection((host, $echo))
    link.sendall(word)
    print(link.recv(9))]]))
      assert.equal("here", expect.ok(sh "curl -sS http://localhost:$plain/?text=here"))
    end)

    it("relays a server that speaks first, a half-closed stream, and what a job wrote just before it ended", function()
      assert.equal("b'SSH-2.0-mock\\r\\n'\nTrue\n", expect.ok(py [[
import os, threading
link = socket.create_connection(("db.test", $greeter))
print(link.recv(99))
data = b"\0" + os.urandom(8 << 20)
threading.Thread(target=lambda: (link.sendall(data), link.shutdown(socket.SHUT_WR))).start()
print(link.makefile("rb").read() == data)]]))
      expect.ok(sh "bash -c 'echo last words >/dev/tcp/db.test/$echo'")
      loop.await("the last words", function() return echo.received:find("last words") end, 5)
    end)

    it("refuses a TLS hello that names another server or none, however it is cut up", function()
      secure.seen()
      local action = py [[
def hello(name):
    context, out = ssl.create_default_context(), ssl.MemoryBIO()
    context.check_hostname = False
    try: context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError: return out.read()[5:]
for name in ("other.test", None, "API.test"):
    link, message = socket.create_connection(("api.test", $secure)), hello(name)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for at in range(0, len(message), 50):
        link.sendall(b"\x16\x03\x01" + len(message[at:at + 50]).to_bytes(2, "big") + message[at:at + 50])
        time.sleep(0.004)
    try: print(link.recv(1))
    except ConnectionResetError: print("cut")]]
      assert.equal("cut\ncut\nb'\\x16'\n", expect.ok(action))
      assert.same({ "name_mismatch", 2 }, { action.refused[1].code, action.refused[1].count })
    end)

    it("checks the Host of every request, where the client opens with HTTP", function()
      plain.seen()
      local action = sh [[curl -s -o /dev/null -w '%{http_code} %{num_connects},' http://api.test:$plain/one \
        --next -s -o /dev/null -w '%{http_code} %{num_connects},' -H 'Host: other.test' http://api.test:$plain/two \
        --next -s -o /dev/null -w '%{http_code}' -X PROPFIND -H 'Host: other.test' -H 'Connection: close' \
        http://api.test:$plain/three]]
      assert.equal("200 1,403 0,403", action.stdout)
      assert.same({ "name_mismatch api.test", "name_mismatch api.test" }, servers.refusals(action))
      assert.equal("cut\n", expect.ok(py [[
link = socket.create_connection(("api.test", $plain))
link.sendall(b"PROP")
time.sleep(0.2)
link.sendall(b"FIND /four HTTP/1.1\r\nHost: other.test\r\n\r\n")
try: print(link.recv(99))
except ConnectionResetError: print("cut")]]))
      local seen = plain.seen()
      assert.same({ 1, "/one" }, { #seen, seen[1].target })
    end)

    it("leaves the headers of plain HTTP as they are, any upgrade included", function()
      plain.seen()
      expect.ok(sh "curl -sS -H 'Connection: Upgrade, X' -H 'Upgrade: tcp' http://api.test:$plain/")
      local headers = plain.seen()[1].headers
      assert.same({ "Upgrade, X", "tcp" }, { headers.connection, headers.upgrade })
    end)

    it("gives a job with no grants nothing, and tells why a granted port does not answer", function()
      local action = agent:call("sh", { script = "curl -sS http://api.test:" .. plain.port })
      assert.same({ 6 }, { action.exit_code, action.refused })
      local closed = servers.free_port()
      daemon:write_policy { ["closed.lua"] = lunette.shell("closed", ('egress = { "db.test:%d" }'):format(closed)) }
      daemon:admin("reload")
      action = agent:call("closed", { script = "curl -s http://db.test:" .. closed })
      expect.contains(action.stdout, '"code":"unreachable"')
      expect.contains(action.refused[1].message, "Connection refused")
    end)
  end)
end

describe("egress", function()
  it("refuses a name that resolves to loopback unless it is declared private, and resolves it once", function()
    local mock, answers = servers.mock(), { "127.0.0.1", "127.0.0.2" }
    local names = servers.name_server { ["sneaky.test"] = "127.0.0.1",
      ["inside.test"] = function() return table.remove(answers, 1) end }
    local fill = { port = mock.port }
    local agent = lunette.serve { name_server = names.address, policy = lunette.ALLOW_ALL
      .. 'host "inside.test" { private = true } host "sneaky.test" { labels = "outside" }' .. lunette.shell("net",
      servers.fill([[egress = { "sneaky.test:$port", "inside.test:$port", "missing.test:$port", "127.0.0.1:$port",
        "[::ffff:127.0.0.3]:$port" }]], fill)) }:agent()
    local action = agent:call("net", { script = servers.fill([[
      for name in sneaky.test 127.0.0.1 127.0.0.3 missing.test inside.test inside.test; do
        curl -s -o /dev/null -w '%{http_code} ' "http://$name:$port/"; done]], fill) })
    assert.equal("403 403 403 502 200 200 ", action.stdout)
    assert.same({ "address_not_public sneaky.test", "address_not_public 127.0.0.1", "address_not_public 127.0.0.3",
      "unresolved missing.test" }, servers.refusals(action))
    assert.same({ 2, 1 }, { #mock.seen(), names.asked["inside.test"] })
  end)

  it("holds a job to its limits on connections and bytes", function()
    local echo, mock = servers.echo(), servers.mock(servers.tls)
    local grants = ('egress = { "db.test:%d", "other.test:%d", { url = "https://api.test:%d/**" } }'):format(echo.port,
      mock.port, mock.port)
    local daemon = lunette.serve { policy = lunette.ALLOW_ALL .. servers.hosts("db.test", "api.test", "other.test")
      .. lunette.shell("net", grants, 'limits = { connections = 3, traffic = "2MiB" },') }
    local agent = daemon:agent()
    local action = agent:call("net", python(([[
links = []
for _ in range(4):
    try:
        links.append(socket.create_connection(("db.test", %d)))
        links[-1].sendall(b"\0")
        print(len(links[-1].recv(1)))
    except ConnectionError: print("cut")]]):format(echo.port)))
    assert.same({ "1\n1\n1\ncut\n", { "connection_limit db.test" } }, { action.stdout, servers.refusals(action) })
    for _, host in ipairs { "api.test", "other.test" } do
      -- What the job has given up on does not count.
      assert.equal("on", agent:call("net", { script =
        ('u=https://%s:%d; curl -s -m 0.1 "$u/?hang=[1-5]"; curl -s $u/?text=on'):format(host, mock.port) }).stdout)
      local url = ("https://%s:%d/"):format(host, mock.port)
      action = agent:call("net", { script = ("curl -s %s?zeros=9 | wc -c; curl -sf %s"):format(url, url) })
      local counted = daemon:show(action.id).outcome.network
      assert(tonumber(action.stdout) <= 2 << 20 and counted.sent + counted.received > 2 << 20, action.stdout)
      assert.same({ "exit_nonzero", "traffic_limit" }, { action.code, action.refused[1].code })
    end
  end)

  describe("across a reload", function()
    local daemon, agent, a, b
    local function policy(grants, more)
      return lunette.ALLOW_ALL .. (more or servers.hosts("a.test", "b.test")) .. lunette.shell("sh")
        .. lunette.shell("net", servers.fill("egress = { " .. grants .. " }", { a = a.port, b = b.port }))
    end
    local function hold()
      a.received, b.received = "", ""
      local id = agent:start("net", python(servers.fill([[
a, b = socket.create_connection(("a.test", $a)), socket.create_connection(("b.test", $b))
def echoes(link):
    try: return link.sendall(b"\0") or link.recv(1) == b"\0"
    except ConnectionError: return False
while echoes(b) and echoes(a): time.sleep(0.02)
print("b goes on" if all(echoes(b) and not time.sleep(0.02) for _ in range(25)) else "b is cut")
try: print("a is back" if echoes(socket.create_connection(("a.test", $a))) else "a stays cut")
except ConnectionError: print("a stays cut")]], { a = a.port, b = b.port })))
      loop.await("both connections", function() return #a.received > 0 and #b.received > 0 end)
      return id
    end

    before_each(function()
      a, b = servers.echo(), servers.echo()
      daemon = lunette.serve { policy = policy '"a.test:$a", "b.test:$b"', flags = { "--max-jobs", "1" } }
      agent = daemon:agent()
    end)
    after_each(function() daemon:stop() end)

    it("cuts only what is withdrawn, and nothing for a broken policy", function()
      local id = hold()
      daemon:write_policy("this is not Lua")
      expect.exits(daemon:cli { "reload" }, 1, "the policy has errors")
      daemon:reload(policy('"a.test:$a", "b.test:$b", "c.test:1"'))
      local before = #a.received
      loop.await("more from the job", function() return #a.received > before + 5 end, 10)
      daemon:reload(policy '"b.test:$b"')
      daemon:write_policy("this is not Lua")
      expect.exits(daemon:cli { "reload" }, 1, "the policy has errors")
      local action = agent:reply(id)
      assert.same({ "b goes on\na stays cut\n", { "grant_withdrawn a.test" } },
        { action.stdout, servers.refusals(action) })
    end)

    it("cuts a host whose declaration is gone, and everything of a call that is now denied", function()
      local id = hold()
      daemon:reload(policy('"a.test:$a", "b.test:$b"', servers.hosts("b.test")))
      assert.equal("b goes on\na stays cut\n", agent:reply(id).stdout)
      daemon:reload(policy '"a.test:$a", "b.test:$b"')
      id = hold()
      daemon:reload(policy '"a.test:$a", "b.test:$b"' .. 'deny "no" { capability = "net" }')
      assert.equal("b is cut\na stays cut\n", agent:reply(id).stdout)
    end)

    it("withdraws from a job that was still waiting for its turn", function()
      local first = agent:call("sh", { script = "sleep 300" }, { wait = 0 })
      local second = agent:call("net", { script = "curl -s telnet://a.test:" .. a.port }, { wait = 0 })
      daemon:reload(policy '"b.test:$b"')
      agent:request("action.cancel", { id = first.id })
      assert.same({ "grant_withdrawn a.test" }, servers.refusals(agent:request("action.wait", { id = second.id })))
      assert.equal(0, a.connections)
    end)

    it("ends a job as unknown when egress dies, and serves the next with a new one", function()
      local id, egress = hold(), daemon:worker("egress")
      uv.kill(egress, "sigkill")
      expect.ends(agent:reply(id), "unknown", "interrupted")
      local script = { script = "bash -c 'exec 3<>/dev/tcp/a.test/" .. a.port .. "; echo hi >&3; head -1 <&3'" }
      assert.equal("hi\n", loop.await("a new egress", function()
        local action = agent:call("net", script)
        assert(action.status == "ok" or action.code == "egress_unavailable", action.message)
        return action.stdout
      end))
    end)

    it("is confined, and keeps no descriptor of a job that has ended", function()
      local egress = daemon:worker("egress")
      expect.ok(agent:call("net", { script = "true" }))
      local status = files.read("/proc/" .. egress .. "/status")
      assert.same({ "0000000000000000", "1", "2" },
        { status:match("CapEff:%s*(%x+)"), status:match("NoNewPrivs:%s*(%d)"), status:match("Seccomp:%s*(%d)") })
      if not process.is_root then return end
      local before = #files.list("/proc/" .. egress .. "/fd")
      for _ = 1, 20 do expect.ok(agent:call("net", { script = "getent hosts a.test b.test" })) end
      assert.equal(before, #files.list("/proc/" .. egress .. "/fd"))
    end)
  end)
end)
