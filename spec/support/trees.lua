-- A workspace that jobs change, and comparing folders.
local expect = require "spec.support.expect"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"

local trees = {}

-- `edit` and `look` run a script in the workspace `shop`, which the caller declares.
trees.POLICY = lunette.ALLOW_ALL .. [[
use "changes" {}
for name, mode in pairs { edit = "change", look = "read" } do
  capability (name) { effect = "propose", limits = { output = "4MiB" }, target = "repo",
    input = { script = types.string(), base = types.change { optional = true },
      repo = types.name { default = "shop" } },
    job = function(args)
      return { argv = { "sh", "-ec", args.script }, workspace = args.repo, mode = mode, base = args.base }
    end,
  }
end
]]

local function listing(folder, script) return process.output({ "sh", "-c", script }, { cwd = folder }) end

local CONTENTS = "; find . -type f -print0 | sort -z | xargs -0r sha256sum"

-- Every path with its kind, mode, link target and content.
function trees.snapshot(folder)
  return listing(folder, "find . -mindepth 1 -printf '%p %y %m %l\\0' | sort -z" .. CONTENTS)
end

-- Only what git can tell.
function trees.git_snapshot(folder)
  return listing(folder, [[find . ! -type d \( -perm -100 -printf '%p x %l\0' -o -printf '%p %l\0' \) | sort -z]]
    .. CONTENTS)
end

function trees.copy(from, to)
  process.output { "sh", "-ec", 'rm -rf "$2"; cp -a "$1" "$2"', "sh", from, to }
  return to
end

function trees.run(folder, script) return process.output({ "sh", "-ec", "umask 022; " .. script }, { cwd = folder }) end

-- Returns the change that a script makes.
function trees.edit(agent, script, base)
  local action = agent:call("edit", { script = script, base = base and base.id })
  expect.ok(action)
  return action.change
end

-- "op path" for each of a change's files.
function trees.paths(change)
  local list = {}
  for index, file in ipairs(change.files) do list[index] = file.op .. " " .. file.path end
  return list
end

return trees
