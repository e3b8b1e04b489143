-- Takes about 100 s.
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local tier_specs = require "spec.support.tier_specs"
local tiers = require "spec.support.tiers"

-- Without a cgroup a job has a low priority, so an emulated machine crawls while other specs keep the cores busy.
loop.patience = 300

describe("a tier that the host lacks", function()
  it("is denied with the fix when QEMU is there and no guest is prepared", function()
    local daemon = lunette.serve { policy = lunette.SHELL_POLICY .. tiers.rule("microvm") }
    expect.contains(expect.ends(daemon:agent():call("sh", { script = "true" }), "denied",
      "isolation_unavailable").message, "microvm prepare")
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

tier_specs("microvm")
