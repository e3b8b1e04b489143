-- Takes about 25 s.
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local trees = require "spec.support.trees"
local uv = require "luv"

local EDIT = "echo new > edited; rm -r gone folder; echo file > folder; mkdir made; ln -s x made/link; chmod 700 kept"
local FILES = { ["old/edited"] = "old", ["old/gone"] = "old", ["old/folder/file"] = "old", ["old/kept/file"] = "old" }

-- A copy of the program whose launcher stops at the step that the returned file names.
local function stalling_program()
  local step_file = files.temporary() .. "/step"
  return lunette.preloading("launcher", lunette.build .. "/spec/libstall.so", "STALL_FILE=" .. step_file), step_file
end

local function stalled_keeper(daemon)
  for _, pid in ipairs(process.descendants(daemon.child.pid, "lunette-keeper")) do
    if (files.read("/proc/" .. pid .. "/stat") or ""):find("%) T ") then return pid end
  end
end

-- Kills an apply before each of its steps in turn, until one has no more.
local function kill_at_every_step(user, kill)
  local program, step_file = stalling_program()
  local daemon = lunette.prepare { user = user, program = program, files = FILES,
    policy = trees.POLICY .. 'workspace "shop" { path = "../shop" }' }
  local shop, wanted = trees.copy(daemon.home .. "/old", daemon.home .. "/shop"), daemon.home .. "/new"
  trees.run(trees.copy(shop, wanted), EDIT)
  local seen = { [trees.snapshot(shop)] = 0, [trees.snapshot(wanted)] = 0 }
  local agent = daemon:start():agent()
  local change = trees.edit(agent, EDIT)
  for step = 1, 200 do
    trees.copy(daemon.home .. "/old", shop)
    files.write(step_file, tostring(step))
    local id = agent:call("apply_change", { change = change.id }, { wait = 0 }).id
    local waiting = agent:send("action.wait", { id = id })
    local keeper = agent:await("a stall", function() return agent.replies[waiting] or stalled_keeper(daemon) end)
    os.remove(step_file)
    if type(keeper) == "table" then break end
    agent = kill(daemon, keeper) or agent
    expect.ends(agent:request("action.wait", { id = id }), "unknown", "interrupted")
    loop.await("the recovery", function() return #files.list(daemon.state .. "/journal") == 0 end)
    local tree = trees.snapshot(shop)
    seen[tree] = assert(seen[tree], ("step %d left %s"):format(step, tree:gsub("%z", "\n"))) + 1
  end
  assert.is_true(seen[trees.snapshot(daemon.home .. "/old")] > 20 and seen[trees.snapshot(shop)] > 2)
  assert.equal(trees.snapshot(wanted), trees.snapshot(shop))
  daemon:stop()
end

describe("an apply leaves the old tree or the new", function()
  for _, user in ipairs(lunette.users) do
    it("when a daemon of " .. user .. " is killed at any step", function()
      kill_at_every_step(user, function(daemon)
        daemon:crash()
        return daemon:start():agent()
      end)
    end)
  end

  it("when the staged files are deleted before the restart", function()
    kill_at_every_step(nil, function(daemon)
      daemon:crash()
      trees.run(daemon.home, "rm -rf shop/.lunette-apply-*")
      return daemon:start():agent()
    end)
  end)

  it("when only its keeper is", function()
    kill_at_every_step(nil, function(_, keeper) uv.kill(keeper, "sigkill") end)
  end)
end)
