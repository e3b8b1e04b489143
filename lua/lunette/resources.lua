-- The workspaces, hosts and credentials that a job uses: whose they are, and what labels they bring.
local declarations = require "lunette.declarations"
local egress = require "lunette.egress"
local job = require "lunette.job"

local resources = {}

local policy = declarations.policy

---@param pattern string a host name, which may start with "*."
---@param name string
---@return boolean
local function covers(pattern, name)
  return pattern == name or (pattern:sub(1, 2) == "*." and name:sub(1 - #pattern) == pattern:sub(2))
end

---Returns the declarations that a job uses; or nil, and the kind and name of one that does not exist.
---A host needs no declaration. A wildcard on either side brings in every declaration that it could mean.
---@param planned lunette.Job
---@return lunette.Resource[]?
---@return string?
---@return string?
function resources.of(planned)
  local used = {}
  for _, named in ipairs { { "workspace", job.workspace_names(planned) },
    { "credential", egress.credential_names(planned) } } do
    for _, name in ipairs(named[2]) do
      if not policy[named[1]][name] then return nil, named[1], name end
      used[#used + 1] = policy[named[1]][name]
    end
  end
  for _, destination in ipairs(planned.egress) do
    local hosts = {}
    for name, declared in pairs(policy.host) do
      if covers(name, destination.host) or covers(destination.host, name) then hosts[#hosts + 1] = declared end
    end
    table.sort(hosts, function(left, right) return left.name < right.name end)
    table.move(hosts, 1, #hosts, #used + 1, used)
  end
  return used
end

return resources
