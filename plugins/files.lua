-- Reading, listing and searching the files of a repository.
local pack = require "lunette.pack"

local LIST = [[test -e "$1" || { echo "$1: no such file or folder" >&2; exit 1; }
find "$1" -mindepth 1 -maxdepth "$2" -name .git -prune -o -type d -printf '%p/\n' -o -print | sed 's|^\./||' | sort]]

-- To grep, finding nothing is a failure. To an agent it is an answer.
local SEARCH = [[grep "$@"; test $? -le 1]]

---@param options pack.Options
local function setup(options)
  pack.inspection(options, "read_file", {
    description = "Read a file of a repository, or some of its lines",
    input = {
      path = types.path(),
      from = types.integer { min = 1, max = 1 << 40, default = 1, description = "The first line" },
      lines = types.integer { min = 1, max = 1 << 40, optional = true, description = "How many lines" },
    },
    job = function(args)
      local last = args.lines and args.from + args.lines - 1 or "$"
      return { argv = { "sed", "-n", args.from .. "," .. last .. "p", "--", args.path } }
    end,
  })

  pack.inspection(options, "list_files", {
    description = "List the files and folders of a repository",
    input = { path = types.path { default = "." }, depth = types.integer { min = 1, max = 32, default = 2 } },
    job = function(args) return { argv = { "sh", "-c", LIST, "sh", "./" .. args.path:gsub("^%.$", ""),
      args.depth } } end,
  })

  pack.inspection(options, "search", {
    description = "Find the lines of a repository that hold a text",
    input = {
      text = types.string { min = 1, max = 1000, pattern = [[[^\n]+]], description = "One line" },
      path = types.path { optional = true, description = "Where to look" },
      regex = types.boolean { default = false, description = "Read the text as an extended regular expression" },
      ignore_case = types.boolean { default = false },
    },
    job = function(args)
      return {
        argv = pack.words({ "sh", "-c", SEARCH, "sh", "-rnHI", "--exclude-dir=.git", args.regex and "-E" or "-F" },
          args.ignore_case and { "-i" }, { "-f", "/dev/stdin", "--", args.path }),
        stdin = args.text,
      }
    end,
  })
end

return { api = 1, options = pack.options(), setup = setup }
