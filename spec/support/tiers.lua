-- Daemons that run every command on one tier.
local files = require "spec.support.files"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"

local tiers = {}

local prepared

local function guest()
  prepared = prepared or files.temporary() .. "/state"
  if not files.exists(prepared) then
    process.output { lunette.program, "microvm", "prepare", "--deb", lunette.build .. "/peers/kernel.deb", "--state",
      prepared }
  end
  return prepared .. "/microvm"
end

function tiers.rule(tier) return tier == "namespace" and "" or ('isolate "all" { isolation = %q }\n'):format(tier) end

-- Takes the options of lunette.prepare, with the policy as text.
function tiers.prepare(tier, options)
  options.policy = options.policy .. tiers.rule(tier)
  options.flags = options.flags or { "--vm-emulation" }
  local daemon = lunette.prepare(options)
  if tier == "microvm" then
    process.output { "sh", "-c", 'mkdir -p -m 711 "$2" && cp -r "$1" "$2"', "sh", guest(), daemon.state }
    daemon:own_files()
  end
  return daemon
end

return tiers
