-- Choosing a tier, and the plugin that most needs one.
local expect = require "spec.support.expect"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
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
    local lacking = expect.ends(agent:call("strong", script), "denied", "isolation_unavailable").message
    assert(lacking:find("microvm prepare") or lacking:find("install the package qemu"), lacking)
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
    assert.equal("", action.stdout or "")
    daemon:stop()
  end)
end)

for _, tier in ipairs { "namespace", "gvisor" } do
  describe("the plugins for code and pages, on the tier " .. tier, function()
    local daemon, agent
    lazy_setup(function()
      daemon = lunette.serve { policy = lunette.ALLOW_ALL .. ('use "code" { isolation = %q }'):format(tier) }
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
  end)
end
