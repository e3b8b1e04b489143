-- Requests to a daemon's HTTP listener, by curl.
local json = require "dkjson"
local process = require "spec.support.process"

local web = {}

web.FLAGS = { "--http", "127.0.0.1:0" }

function web.origin(daemon) return daemon.child.stderr:match("(https?://[^/]+)/mcp") end

-- `options`: headers, body and curl. The response has status, head (in lower case), body and json.
function web.request(daemon, path, options)
  options = options or {}
  local argv = process.joined({ "curl", "-sSi", "--noproxy", "*", web.origin(daemon) .. path }, options.curl or {})
  for name, value in pairs(options.headers or {}) do argv = process.joined(argv, { "-H", name .. ": " .. value }) end
  if options.body then argv = process.joined(argv, { "--data-binary", "@-" }) end
  local head, body = process.output(argv, { stdin = options.body }):match("^(.-)\r\n\r\n(.*)$")
  return { status = tonumber(head:match(" (%d+)")), head = head:lower(), body = body, json = (json.decode(body)),
    cookie = head:match("Set%-Cookie: ([^;]+)") }
end

function web.post(daemon, method, parameters, headers, curl)
  local all = { ["Content-Type"] = "application/json" }
  for name, value in pairs(headers or {}) do all[name] = value end
  return web.request(daemon, "/api/" .. method, { headers = all, curl = curl,
    body = json.encode(setmetatable(parameters or {}, { __jsontype = "object" })) })
end

-- Returns a function that calls the console as this person, and their headers.
function web.sign_in(daemon, token)
  local response = web.post(daemon, "login", { token = token })
  assert(response.status == 200, response.body)
  local headers = { Cookie = response.cookie, ["Lunette-Key"] = response.json.key }
  return function(method, parameters) return web.post(daemon, method, parameters, headers) end, headers
end

return web
