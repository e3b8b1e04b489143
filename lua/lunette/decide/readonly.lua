-- Views through which a policy can read a table, to any depth, and cannot change it.
local host = require "lunette.host"
local spelling = require "lunette.load.spelling"

local readonly = {}

---@class lunette.Fields
---@field name string how messages call the table
---@field known table<string, true|lunette.Fields> reading any other key is an error

---@param value any
---@param fields? lunette.Fields
---@return any
function readonly.view(value, fields)
  if type(value) ~= "table" then return value end
  local children = {}
  local function index(_, key)
    local known = fields and fields.known[key]
    if fields and not known then
      error(("%s has no field %s%s"):format(fields.name, tostring(key), spelling.hint(key, fields.known)), 0)
    end
    if type(value[key]) ~= "table" then return value[key] end
    children[key] = children[key] or readonly.view(value[key], known ~= true and known or nil)
    return children[key]
  end
  return setmetatable({}, {
    __index = index,
    __newindex = function() error("the call is read-only", 0) end,
    __len = function() return #value end,
    __pairs = function(view)
      return function(_, previous)
        local key = next(value, previous)
        return key, key ~= nil and view[key] or false
      end
    end,
  })
end

---@param value any
---@return any
function readonly.copy(value)
  if type(value) ~= "table" then return value end
  local copy = host.is_map(value) and host.map({}) or {}
  for key, item in pairs(value) do copy[key] = readonly.copy(item) end
  return copy
end

return readonly
