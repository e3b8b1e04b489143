-- An HTTP server on loopback that leaves a request unanswered unless it has an answer for its path.
local uv = require "luv"

local held_server = {}

function held_server.respond(client, body, status)
  local head = ("HTTP/1.1 %d OK\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"):format(status or 200, #body)
  client:write(head .. body)
end

-- `bodies` has the answers by path: a body, or a status. `seen` lists the requests by path, newest first.
function held_server.new(bodies, host)
  local server, listener = { seen = setmetatable({}, { __index = function() return {} end }) }, uv.new_tcp()
  assert(listener:bind("127.0.0.1", 0))
  server.url = ("http://%s:%d"):format(host or "plain.test", listener:getsockname().port)
  listener:listen(1024, function()
    local request = { client = uv.new_tcp(), text = "" }
    listener:accept(request.client)
    request.client:read_start(function(_, data)
      local path = request.text == "" and (data or ""):match("^%u+ (%S+)")
      local answer = bodies[path]
      request.text, request.is_closed = request.text .. (data or ""), not data
      if path then server.seen[path] = { request, table.unpack(server.seen[path]) } end
      if math.type(answer) then
        held_server.respond(request.client, "", answer)
      elseif answer then
        held_server.respond(request.client, answer)
      end
      if not data then request.client:close() end
    end)
  end)
  return server
end

return held_server
