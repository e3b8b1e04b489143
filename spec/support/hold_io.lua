-- Holds a thread of the daemon at the moment that it reads, writes or works on a marker. See hold_io.c.
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local uv = require "luv"

local CALLS = { read = 1, pread = 2, pwrite = 3, send = 4, scan = 5, compile = 6, diff = 7, parse = 8 }
local SYNCS, HELD_ROUND, ROUND, CALL, MARKER, STEPS = 0, 8, 16, 24, 32, 96

local Hold = {}
Hold.__index = Hold

-- `options` are those of lunette.serve, and get what preloads the library into the process with this role.
function Hold.new(role, options)
  local path = files.temporary() .. "/hold"
  local library, variable = lunette.build .. "/spec/libhold_io.so", "HOLD_FILE=" .. path
  files.write(path, ("\0"):rep(STEPS + 8))
  if role == "monitor" then
    options.wrapper = { "env", variable, "LD_PRELOAD=" .. library }
  else
    options.program = lunette.preloading(role, library, variable)
  end
  return setmetatable({ file = assert(uv.fs_open(path, "r+", 0)) }, Hold)
end

function Hold:get(offset) return (("=i8"):unpack(uv.fs_read(self.file, 8, offset))) end

function Hold:set(offset, number) uv.fs_write(self.file, ("=i8"):pack(number), offset) end

-- Lets go of what is held, and holds the next such call. The thread that is let go cannot slip past the new hold.
function Hold:at(call, marker)
  self:set(CALL, 0)
  uv.fs_write(self.file, ("c64"):pack(marker), MARKER)
  self:set(CALL, CALLS[call])
  self:set(ROUND, self:get(ROUND) + 1)
end

function Hold:release()
  self:set(CALL, 0)
  self:set(ROUND, self:get(ROUND) + 1)
end

function Hold:is_holding() return self:get(HELD_ROUND) == self:get(ROUND) end

function Hold:await() loop.await("a thread to be held", function() return self:is_holding() end) end

function Hold:syncs() return self:get(SYNCS) end

function Hold:sql_steps() return self:get(STEPS) end

return Hold
