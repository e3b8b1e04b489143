-- A job's destinations and credentials, in the normal form that rules judge.
local host = require "lunette.host"
local shape = require "lunette.shape"

---@class lunette.CredentialUse
---@field name string

---@class lunette.Destination
---@field host string
---@field port integer
---@field url? string
---@field methods? string[]
---@field credential? lunette.CredentialUse

local egress = {}

egress.METHODS = { "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS" }

---Reads "host" or "host:port". The host may start with "*.".
---@param authority string
---@return string name
---@return integer? port
local function read_authority(authority)
  local wildcard, rest = authority:match("^(%*%.)(.*)$")
  local url, problem = host.url("http://" .. (rest or authority))
  if not url or authority:find("[/?#]") then
    return shape.fail("%s: %s", problem or "must be a host name", shape.show(authority))
  end
  local name = url:match("^http://(.*)/$"):gsub(":%d+$", "")
  return (wildcard or "") .. name, math.tointeger(tonumber(authority:match(":(%d+)$")))
end

---@param value any
---@return string
function egress.host_name(value)
  local name, port = read_authority(shape.bytes(value))
  if port then shape.fail("must be a host name with no port, not %s", shape.show(value)) end
  return name
end

local credential_record = shape.record { fields = { name = shape.name }, required = { "name" } }

---@param value any
---@return lunette.CredentialUse
function egress.credential(value)
  return credential_record(type(value) == "string" and { name = value } or value)
end

---@param value any
---@return string
local function url_glob(value)
  local url, problem = host.url(shape.glob(value))
  return url or shape.fail("%s: %s", problem, shape.show(value))
end

local inspected_record = shape.record {
  fields = {
    url = url_glob,
    methods = shape.list(shape.one_of(table.unpack(egress.METHODS)), #egress.METHODS),
    credential = egress.credential,
  },
  required = { "url" },
}

---@param value any
---@return lunette.Destination
function egress.destination(value)
  if type(value) == "string" then
    local name, port = read_authority(value)
    return { host = name, port = port or shape.fail('must be written "host:port", not %s', shape.show(value)) }
  end
  local destination = inspected_record(value)
  local scheme, authority = destination.url:match("^(%a+)://([^/]+)")
  local name, port = read_authority(authority)
  destination.host, destination.port = name, port or (scheme == "https" and 443 or 80)
  return destination
end

---@param planned lunette.Job
---@return string[]
function egress.credential_names(planned)
  local names = {}
  for _, use in ipairs(planned.credentials) do names[#names + 1] = use.name end
  for _, destination in ipairs(planned.egress) do names[#names + 1] = (destination.credential or {}).name end
  return names
end

return egress
