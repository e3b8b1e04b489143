-- What the store knows of a caller's session: its labels, and the capabilities that it is narrowed to.
local host = require "lunette.host"

---@class lunette.SessionState
---@field labels? string names, each followed by a blank
---@field grants? string a line of globs for each narrowing

local session_state = {}

---@param known lunette.SessionState?
---@param labels table<string, true>
function session_state.add_labels(known, labels)
  for label in (known and known.labels or ""):gmatch("%S+") do labels[label] = true end
end

---@param known lunette.SessionState?
---@param capability string
---@return boolean
function session_state.grants(known, capability)
  for line in (known and known.grants or ""):gmatch("([^\n]*)\n") do
    local is_listed = false
    for glob in line:gmatch("%S+") do is_listed = is_listed or host.glob(glob, capability) end
    if not is_listed then return false end
  end
  return true
end

return session_state
