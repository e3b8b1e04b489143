---@meta lunette.host
-- Declarations of the functions in core/policy/host.c. This file is never run.
-- luacheck: no unused args

local host = {}

---@param pattern string
---@param text string
---@return boolean
function host.glob(pattern, text) end

---@param path string
---@return string? normal
---@return string? problem
function host.path(path) end

---@param url string
---@return string? normal
---@return string? problem
function host.url(url) end

---Compiles a regular expression that must match a whole text.
---@param pattern string
---@return lightuserdata? compiled
---@return string? problem
function host.compile(pattern) end

---@param compiled lightuserdata
---@param text string
---@return boolean
function host.matches(compiled, text) end

---Calls a function and undoes all that it wrote. Only its result or its error, a string, survives.
---@param run fun(...): string
---@param ... any
---@return string
function host.isolated(run, ...) end

---The innermost running line of the policy's own code.
---@return string? file
---@return integer? line
function host.location() end

---Marks a table as a map, which matters when it is empty.
---@generic T: table
---@param fields T
---@return T
function host.map(fields) end

return host
