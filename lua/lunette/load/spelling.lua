-- "Did you mean" for a name that is not known.
local ordered = require "lunette.types.ordered"

local spelling = {}

local LONGEST_NAME = 64
local MOST_CANDIDATES = 2000

---Edits that turn one word into the other; swapping two neighbours is one edit.
---@param left string
---@param right string
---@return integer
local function distance(left, right)
  local before, previous = {}, {}
  for column = 0, #right do previous[column] = column end
  for row = 1, #left do
    local current, byte = { [0] = row }, left:byte(row)
    for column = 1, #right do
      local replace = previous[column - 1] + (byte == right:byte(column) and 0 or 1)
      current[column] = math.min(previous[column] + 1, current[column - 1] + 1, replace)
      if row > 1 and column > 1 and byte == right:byte(column - 1) and left:byte(row - 1) == right:byte(column) then
        current[column] = math.min(current[column], before[column - 2] + 1)
      end
    end
    before, previous = previous, current
  end
  return previous[#right]
end

---Returns '; did you mean "name"?', or nothing if no key of `known` is close.
---@param word any
---@param known table<string, any>
---@return string
function spelling.hint(word, known)
  if type(word) ~= "string" or #word > LONGEST_NAME then return "" end
  local best, best_distance = nil, (#word < 5 and 1 or 2) + 1
  for index, name in ipairs(ordered.keys(known)) do
    if index > MOST_CANDIDATES then break end
    if type(name) == "string" and math.abs(#name - #word) < best_distance then
      local found = distance(word:lower(), name:lower())
      if found < best_distance then best, best_distance = name, found end
    end
  end
  return best and ('; did you mean "%s"?'):format(best) or ""
end

return spelling
