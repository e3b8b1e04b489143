-- Waiting on libuv's loop. Every wait has an end, far beyond what a slow machine needs.
local uv = require "luv"

local loop = { patience = 60 }

function loop.now() return uv.hrtime() / 1e9 end

-- Returns the condition's value once it is true, or nil when the time is up.
function loop.within(seconds, condition)
  local deadline, tick = loop.now() + seconds, uv.new_timer()
  tick:start(5, 5, function() end)
  local value = condition()
  while not value and loop.now() < deadline do
    uv.run("once")
    value = condition()
  end
  tick:close()
  return value or nil
end

function loop.await(what, condition, seconds)
  return loop.within(seconds or loop.patience, condition) or error("gave up waiting for " .. what, 2)
end

function loop.sleep(seconds)
  loop.within(seconds, function() return false end)
end

-- A write to a closed socket should fail, and not end the specs.
local broken_pipe = uv.new_signal()
broken_pipe:start("sigpipe", function() end)
broken_pipe:unref()

return loop
