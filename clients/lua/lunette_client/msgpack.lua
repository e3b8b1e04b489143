-- A msgpack codec. It shares nothing with the daemon's, so the specs hold each against the other.
local msgpack = { NIL = setmetatable({}, { __tostring = function() return "nil" end }) }

local RAW = {}

-- Bytes that go into a message as they are.
---@param bytes string
---@return table
function msgpack.raw(bytes) return setmetatable({ bytes = bytes }, RAW) end

---@param bytes string
---@return table
function msgpack.bin(bytes) return msgpack.raw(string.pack(">Bs4", 0xc6, bytes)) end

---@param count integer
---@param fixed integer
---@param fixed_limit integer
---@param wide integer
---@return string
local function header(count, fixed, fixed_limit, wide)
  return count < fixed_limit and string.char(fixed + count) or string.pack(">BI4", wide, count)
end

---@param value any
---@return string
function msgpack.encode(value)
  if value == nil or value == msgpack.NIL then return "\xc0" end
  if type(value) == "boolean" then return value and "\xc3" or "\xc2" end
  if math.type(value) == "float" then return string.pack(">Bd", 0xcb, value) end
  if math.type(value) then
    return value >= 0 and value < 128 and string.char(value) or string.pack(">Bi8", 0xd3, value)
  end
  if type(value) == "string" then return header(#value, 0xa0, 32, 0xdb) .. value end
  if getmetatable(value) == RAW then return value.bytes end
  local parts = {}
  if #value > 0 then
    for index, item in ipairs(value) do parts[index] = msgpack.encode(item) end
    return header(#parts, 0x90, 16, 0xdd) .. table.concat(parts)
  end
  for key, item in pairs(value) do parts[#parts + 1] = msgpack.encode(key) .. msgpack.encode(item) end
  return header(#parts, 0x80, 16, 0xdf) .. table.concat(parts)
end

local SHORT = {}
local SCALARS = {
  [0xc4] = ">s1", [0xc5] = ">s2", [0xc6] = ">s4", [0xca] = ">f", [0xcb] = ">d", [0xcc] = ">I1", [0xcd] = ">I2",
  [0xce] = ">I4", [0xcf] = ">I8", [0xd0] = ">i1", [0xd1] = ">i2", [0xd2] = ">i4", [0xd3] = ">i8", [0xd9] = ">s1",
  [0xda] = ">s2", [0xdb] = ">s4",
}
local LENGTHS = { [0xc7] = ">I1", [0xc8] = ">I2", [0xc9] = ">I4", [0xdc] = ">I2", [0xdd] = ">I4", [0xde] = ">I2",
  [0xdf] = ">I4" }
local CONSTANTS = { [0xc0] = msgpack.NIL, [0xc2] = false, [0xc3] = true }

---@param format string
---@param bytes string
---@param at integer
---@return any, integer
local function unpack(format, bytes, at)
  local fits, value, after = pcall(string.unpack, format, bytes, at)
  if not fits then error(SHORT) end
  return value, after
end

local read

---@param bytes string
---@param at integer
---@param count integer
---@param is_map boolean
---@return table, integer
local function read_container(bytes, at, count, is_map)
  -- The mark lets dkjson write an empty map as one.
  local result = is_map and count == 0 and setmetatable({}, { __jsontype = "object" }) or {}
  for index = 1, count do
    ---@type any
    local key = index
    if is_map then key, at = read(bytes, at) end
    result[key], at = read(bytes, at)
  end
  return result, at
end

---@param bytes string
---@param at integer
---@param size integer
---@return table, integer
local function read_ext(bytes, at, size)
  local ext = {}
  ext.type, at = unpack("b", bytes, at)
  ext.data, at = unpack("c" .. size, bytes, at)
  return ext, at
end

---@param bytes string
---@param at integer
---@return any, integer
function read(bytes, at)
  local tag, count
  tag, at = unpack("B", bytes, at)
  if tag < 0x80 or tag >= 0xe0 then return tag < 0x80 and tag or tag - 256, at end
  if tag < 0xa0 then return read_container(bytes, at, tag & 15, tag < 0x90) end
  if tag < 0xc0 then return unpack("c" .. tag - 0xa0, bytes, at) end
  if CONSTANTS[tag] ~= nil then return CONSTANTS[tag], at end
  if SCALARS[tag] then return unpack(SCALARS[tag], bytes, at) end
  if not LENGTHS[tag] then return read_ext(bytes, at, 1 << (tag - 0xd4)) end
  count, at = unpack(LENGTHS[tag], bytes, at)
  if tag <= 0xc9 then return read_ext(bytes, at, count) end
  return read_container(bytes, at, count, tag >= 0xde)
end

-- Returns the value and the position after it, or nothing if the bytes end too soon.
---@param bytes string
---@param at? integer
---@return any, integer?
function msgpack.decode(bytes, at)
  local whole, value, after = pcall(read, bytes, at or 1)
  if whole then return value, after end
  if value ~= SHORT then error(value) end
end

return msgpack
