-- Choosing a tier, and the plugins that most need one.
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local servers = require "spec.support.servers"
local tiers = require "spec.support.tiers"

describe("an isolate rule", function()
  local POLICY = [[
    workspace "foreign" { path = "..", labels = "untrusted" }
    use "memory" { }
    isolate "untrusted" { when = function(call) return call.labels.untrusted end, isolation = "gvisor" }
    deny "never-bare" { when = function(call) return call.labels.untrusted and call.job.isolation == "namespace" end }
  ]] .. lunette.shell("sh") .. lunette.shell("foreign", 'workspace = "foreign"')
    .. lunette.shell("strong", 'workspace = "foreign", isolation = "microvm"') .. lunette.ALLOW_ALL

  it("raises the tier of what it matches, before other rules judge, and never lowers one", function()
    local daemon = lunette.serve { policy = POLICY }
    local agent, script = daemon:agent(), { script = "uname -r" }
    assert.not_equal("4.4.0\n", expect.ok(agent:call("sh", script)))
    local raised = agent:call("foreign", script)
    assert.same({ "4.4.0\n", "isolate" }, { expect.ok(raised), daemon:show(raised.id).decision.rules[2].kind })
    assert.equal("4.4.0\n", expect.ok(agent:call("sh", script)))
    expect.ok(agent:call("memory_list"))
    expect.contains(expect.ends(agent:call("strong", script), "denied", "isolation_unavailable").message,
      "microvm prepare")
    daemon:write_policy((POLICY:gsub('isolate "untrusted"[^\n]*\n[^\n]*', "")))
    expect.contains(daemon:cli({ "replay", daemon.policy_folder }).stdout, "weaker isolation")
    daemon:stop()
  end)
end)

describe("a tier that the host lacks", function()
  it("is denied with the fix, and nothing weaker runs", function()
    local unshare = process.is_root and { "unshare" } or { "unshare", "--map-current-user", "--keep-caps" }
    local daemon = tiers.prepare("gvisor", { policy = lunette.SHELL_POLICY, wrapper = process.joined(unshare,
      { "--mount", "sh", "-c", 'mount --bind /dev/null /usr/bin/runsc && exec "$@"', "sh" }) }):start()
    local action = expect.ends(daemon:agent():call("sh", { script = "echo ran" }), "denied", "isolation_unavailable")
    expect.contains(action.message, "install the package runsc")
    assert.not_equal("ran\n", action.stdout)
    daemon:stop()
  end)

  it("is not emulated unless the admin says so", function()
    local daemon = tiers.prepare("microvm", { policy = lunette.SHELL_POLICY, flags = { "--vm-pool", "0" } }):start()
    local action = daemon:agent():call("sh", { script = "true" })
    if action.status == "ok" then
      assert.equal("kvm", daemon:show(action.id).outcome.platform)
    else
      expect.contains(expect.ends(action, "denied", "isolation_unavailable").message, "--vm-emulation")
    end
    daemon:stop()
  end)
end)

describe("a microVM", function()
  it("can be cancelled while it boots, and then never runs", function()
    local daemon = tiers.prepare("microvm",
      { policy = lunette.SHELL_POLICY, flags = { "--vm-emulation", "--vm-pool", "0" } })
    local agent = daemon:start():agent()
    local function guests() return process.descendants(daemon.child.pid, "qemu-system-x86_64") end
    local action = agent:call("sh", { script = "echo ran; sleep 300" }, { wait = 0 })
    local guest = loop.await("QEMU", function() return guests()[1] end)
    require("luv").kill(guest, "sigstop")
    assert.equal("", expect.ends(agent:request("action.cancel", { id = action.id }), "failed", "cancelled").stdout)
    loop.await("its end", function() return #guests() == 0 end, 5)
    daemon:stop()
  end)

  it("is reported by doctor, like gVisor", function()
    local daemon, found = tiers.prepare("microvm", { policy = "" }), {}
    for _, check in ipairs(daemon:json("doctor").checks) do found[check.name] = check end
    assert.matches("^ok .*[pt]ra", found.gvisor.status .. " " .. found.gvisor.detail)
    assert.matches(found.microvm.status == "ok" and "kvm" or "emulation", found.microvm.detail)
    expect.contains(lunette.run({ "doctor", "--state", files.temporary() }).stdout, "lunette microvm prepare")
  end)
end)

for _, tier in ipairs { "namespace", "gvisor" } do
  describe("the plugins for code and pages, on the tier " .. tier, function()
    local daemon, agent, site, other
    lazy_setup(function()
      other = servers.mock(servers.tls)
      site = servers.nginx(files.write_tree(files.temporary(), { ["private.html"] = "not for agents",
        ["docs/made.js"] = "alert(1); document.body.append('from a script')",
        ["docs/index.html"] = ('<body><h1>Héading</h1><meta charset="utf-8"><script src="made.js"></script>'
          .. '<iframe src="/private.html"></iframe><img src="https://other.test:%d/pixel">'):format(other.port) }))
      daemon = lunette.serve { policy = servers.hosts("api.test", "other.test") .. lunette.ALLOW_ALL .. servers.fill([[
        use "code" { isolation = "$tier" }
        use "browser" { sites = { "https://api.test:$port/docs/**" }, isolation = "$tier" }]],
          { tier = tier, port = site.port }) }
      agent = daemon:agent()
    end)
    lazy_teardown(function() daemon:stop() end)

    for language, code in pairs {
      python = "open('out', 'w').write(open('in').read().upper()); open('extra', 'w'); print('done')",
      node = "const fs = require('fs'); fs.writeFileSync('out', fs.readFileSync('in', 'utf8').toUpperCase());"
        .. "console.log('done')",
      shell = "tr a-z A-Z < in > out; touch extra; echo done",
    } do
      it("run " .. language .. " with its inputs, and return its outputs alone", function()
        local action = agent:call("run_code", { language = language, code = code, outputs = { "out" },
          inputs = { { name = "in", content = "-a '$(b)' %s\n" } } })
        assert.same({ "done\n", 1 }, { expect.ok(action), #action.artifacts })
        assert.equal("-A '$(B)' %S\n", agent:request("artifact.read", { id = action.id, name = "out" }).data)
      end)
    end

    it("return a page's text and picture, reach nothing else, and label the session", function()
      local action = agent:call("browse",
        { url = ("https://api.test:%d/docs/index.html"):format(site.port), width = 640 })
      assert.matches("Héading%s+from a script", expect.ok(action))
      local picture = agent:request("artifact.read", { id = action.id, name = "page.png" }).data
      assert.same({ "\x89PNG", 640 }, { picture:sub(1, 4), (string.unpack(">I4", picture, 17)) })
      assert.same({}, other.seen())
      expect.lacks(site.log(), "private")
      assert.equal("untrusted", daemon:json("session", "list")[1].labels)
      if tier == "gvisor" then return end
      expect.contains(agent:call("browse", { url = "https://other.test/" }).stderr, "could not be loaded")
      expect.contains(agent:call("browse", { url = ("https://api.test:%d/docs/none"):format(site.port) }).stderr,
        "status 404")
    end)
  end)
end
