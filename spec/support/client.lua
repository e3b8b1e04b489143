-- A msgpack-RPC client on a Unix socket.
local loop = require "spec.support.loop"
local msgpack = require "spec.support.msgpack"
local uv = require "luv"

local Client = {}
Client.__index = Client

function Client.connect(path)
  local self = setmetatable({ pipe = uv.new_pipe(), chunks = {}, replies = {}, order = {}, notifications = {},
    last_id = 0 }, Client)
  local outcome
  self.pipe:connect(path, function(failure) outcome = failure or "connected" end)
  assert(loop.await("a connection", function() return outcome end) == "connected", outcome)
  self:resume()
  return self
end

function Client:resume()
  self.pipe:read_start(function(_, data)
    if data then table.insert(self.chunks, data) else self.closed = true end
    self.fresh = true
  end)
end

function Client:pause() self.pipe:read_stop() end

function Client:close()
  if not self.pipe:is_closing() then self.pipe:close() end
end

function Client:parse()
  if not self.fresh then return end
  local bytes, at = table.concat(self.chunks), 1
  for message, after in function() return msgpack.decode(bytes, at) end do
    at = after
    if message[1] == 2 then
      table.insert(self.notifications, { method = message[2], table.unpack(message[3]) })
    else
      assert(not self.replies[message[2]], "one msgid was answered twice")
      self.replies[message[2]] = message
      table.insert(self.order, message[2])
    end
  end
  self.chunks, self.fresh = { bytes:sub(at) }, false
end

function Client:write(bytes) self.pipe:write(bytes) end

function Client:encode(method, params)
  self.last_id = self.last_id + 1
  return msgpack.encode { 0, self.last_id, method, params and { params } or msgpack.raw("\x90") }
end

function Client:send(method, params)
  self:write(self:encode(method, params))
  return self.last_id
end

function Client:await(what, condition)
  return loop.await(what, function()
    self:parse()
    return condition()
  end)
end

-- Returns the result; or nil and the error, which is "closed" if no reply came.
function Client:reply(id)
  self:await("a reply", function() return self.replies[id] or self.closed end)
  local reply = self.replies[id]
  if not reply then return nil, "closed" end
  if reply[3] ~= msgpack.NIL then return nil, reply[3] end
  return reply[4]
end

function Client:try(method, params) return self:reply(self:send(method, params)) end

function Client:request(method, params)
  local result, refusal = self:try(method, params)
  return result or error(method .. " was refused: " .. (refusal[2] or refusal), 2)
end

-- The error of a request that must be refused.
function Client:refusal(method, params)
  local result, refusal = self:try(method, params)
  assert(result == nil, method .. " was not refused")
  return refusal
end

function Client.params(capability, args, more)
  local params = { capability = capability, args = args }
  for key, value in pairs(more or {}) do params[key] = value end
  return params
end

function Client:call(...) return self:request("call", Client.params(...)) end

function Client:decide(...) return self:request("decide", Client.params(...)) end

function Client:start(...) return self:send("call", Client.params(...)) end

function Client:artifact(action, name)
  local parts, offset = {}, 0
  repeat
    local part = self:request("artifact.read", { id = action.id, name = name, offset = offset })
    parts[#parts + 1], offset = part.data, offset + #part.data
  until part.eof
  return table.concat(parts)
end

function Client:streamed(action, stream)
  local parts = {}
  for _, notification in ipairs(self.notifications) do
    if notification[1].id == action.id and notification[1].stream == stream then
      parts[#parts + 1] = notification[1].data
    end
  end
  return table.concat(parts)
end

return Client
