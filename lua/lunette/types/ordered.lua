-- Iteration and sorting whose order depends on the data alone, unlike Lua's own.
local ordered = {}

local RANK = { boolean = 1, number = 2, string = 3 }

---@param left any
---@param right any
---@return boolean
local function key_precedes(left, right)
  local left_type, right_type = type(left), type(right)
  if left_type ~= right_type then return RANK[left_type] < RANK[right_type] end
  if left_type == "boolean" then return right and not left end
  return left < right
end

---@param source table
---@return any[]
function ordered.keys(source)
  local keys, only_strings = {}, true
  for key in pairs(source) do
    if not RANK[type(key)] then error("a table whose keys are " .. type(key) .. "s has no order", 0) end
    only_strings = only_strings and type(key) == "string"
    keys[#keys + 1] = key
  end
  table.sort(keys, not only_strings and key_precedes or nil)
  return keys
end

---@generic K, V
---@param source table<K, V>
---@return fun(): K, V
function ordered.pairs(source)
  if type(source) ~= "table" then error("pairs needs a table, not " .. type(source), 0) end
  local keys, index = ordered.keys(source), 0
  return function()
    repeat
      index = index + 1
    until keys[index] == nil or source[keys[index]] ~= nil
    local key = keys[index]
    if key == nil then return nil, nil end
    return key, source[key]
  end
end

---@param left any
---@param right any
---@return boolean
local function less(left, right) return left < right end

---A stable merge sort, in place.
---@generic T
---@param list T[]
---@param precedes? fun(left: T, right: T): boolean
function ordered.sort(list, precedes)
  precedes = precedes or less
  local count, width = #list, 1
  while width < count do
    local source = table.move(list, 1, count, 1, {})
    for start = 1, count, 2 * width do
      local middle, stop = math.min(start + width, count + 1), math.min(start + 2 * width, count + 1)
      local left, right = start, middle
      for index = start, stop - 1 do
        if left == middle or (right < stop and precedes(source[right], source[left])) then
          list[index], right = source[right], right + 1
        else
          list[index], left = source[left], left + 1
        end
      end
    end
    width = 2 * width
  end
end

return ordered
