-- What the store knows of a caller's session: its labels, and the capabilities that it is narrowed to.
local host = require "lunette.host"

---@class lunette.Standing
---@field labels? string names, each followed by a blank
---@field grants? string a line of globs for each narrowing

local standing = {}

---@param known lunette.Standing?
---@param labels table<string, true>
function standing.add_labels(known, labels)
  for label in (known and known.labels or ""):gmatch("%S+") do labels[label] = true end
end

---@param known lunette.Standing?
---@param capability string
---@return boolean
function standing.grants(known, capability)
  for line in (known and known.grants or ""):gmatch("([^\n]*)\n") do
    local is_listed = false
    for glob in line:gmatch("%S+") do is_listed = is_listed or host.glob(glob, capability) end
    if not is_listed then return false end
  end
  return true
end

return standing
