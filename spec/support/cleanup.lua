-- Runs once, before the specs: whatever happens to them, nothing that they started is left behind.
local busted = require "busted"
local files = require "spec.support.files"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local uv = require "luv"

busted.subscribe({ "file", "end" }, function(file)
  for daemon in pairs(lunette.daemons) do pcall(daemon.stop, daemon) end
  local left = {}
  for child in pairs(process.running) do left[#left + 1] = child end
  for _, child in ipairs(left) do uv.kill(child.pid, "sigkill") end
  for _, child in ipairs(left) do pcall(process.finish, child, 1) end
  -- A worker that a sanitizer stops is restarted, which a spec may not notice.
  while #process.sanitizer_reports > 0 do
    busted.publish({ "error", "file" }, file, nil, table.remove(process.sanitizer_reports), {})
  end
  return nil, true
end)

busted.subscribe({ "exit" }, function()
  files.remove_temporaries()
  uv.walk(function(handle)
    if not handle:is_closing() then handle:close() end
  end)
  uv.run("nowait")
  return nil, true
end)
