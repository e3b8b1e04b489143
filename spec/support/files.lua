-- Temporary folders and their contents.
local uv = require "luv"

local files = {}

local top

function files.temporary()
  if not top then
    top = assert(uv.fs_realpath(assert(uv.fs_mkdtemp((os.getenv("TMPDIR") or "/tmp") .. "/lunette-spec-XXXXXX"))))
    assert(uv.fs_chmod(top, tonumber("755", 8)))
  end
  local folder = assert(uv.fs_mkdtemp(top .. "/XXXXXX"))
  assert(uv.fs_chmod(folder, tonumber("755", 8)))
  return folder
end

function files.remove_temporaries()
  if top then os.execute(("chmod -R u+rwX '%s'; rm -rf '%s'"):format(top, top)) end
end

function files.read(path)
  local file = io.open(path, "rb")
  if not file then return nil end
  local content = file:read("a")
  file:close()
  return content
end

function files.write(path, content)
  for slash in path:gmatch("()/") do uv.fs_mkdir(path:sub(1, slash), tonumber("755", 8)) end
  local file = assert(io.open(path, "wb"))
  assert(file:write(content))
  assert(file:close())
end

function files.write_tree(folder, contents)
  for path, content in pairs(contents) do files.write(folder .. "/" .. path, content) end
  return folder
end

function files.list(folder)
  local names, scan = {}, uv.fs_scandir(folder)
  for name in function() return scan and uv.fs_scandir_next(scan) end do names[#names + 1] = name end
  table.sort(names)
  return names
end

function files.exists(path) return uv.fs_lstat(path) ~= nil end

function files.random_hex(digits)
  return (uv.random(digits):gsub(".", function(byte) return ("%x"):format(byte:byte() & 15) end))
end

return files
