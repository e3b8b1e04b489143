-- The Lua client, with patience that ends, and with all that it has received kept for a spec to look at.
local Base = require "lunette_client"
local loop = require "spec.support.loop"

local Client = setmetatable({}, Base)
Client.__index = Client

function Client.connect(path)
  local self = Base.connect(path, Client)
  self.order, self.notifications = {}, {}
  return self
end

function Client:pause() self.pipe:read_stop() end

function Client:receive(message)
  if message[1] == 2 then
    table.insert(self.notifications, { method = message[2], table.unpack(message[3]) })
  else
    assert(not self.replies[message[2]], "one msgid was answered twice")
    table.insert(self.order, message[2])
  end
  Base.receive(self, message)
end

function Client:write(bytes) self.pipe:write(bytes) end

function Client:await(what, condition)
  return loop.await(what, function()
    self:parse()
    return condition()
  end)
end

function Client:try(method, params) return self:reply(self:send(method, params)) end

-- The error of a request that must be refused.
function Client:refusal(method, params)
  local result, refusal = self:try(method, params)
  assert(result == nil, method .. " was not refused")
  return refusal
end

function Client:start(...) return self:send("call", Client.params(...)) end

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
