-- Proposing edits to a repository, and applying them.
local pack = require "lunette.pack"

local WRITE = [[mkdir -p -- "$(dirname -- "$1")" && cat > "$1" && { test -z "$2" || chmod -- "$2" "$1"; }]]
local EDIT = [[undef $/; ($path, $all) = @ARGV; ($old, $new) = split /\0/, <STDIN>, 2;
sub refuse { print STDERR "$path: @_\n"; exit 1 }
open FILE, "+<", $path or refuse $!; $_ = <FILE>; $count = s/\Q$old\E/$new/g;
refuse "the old text is not in it" if !$count;
refuse "the old text is in it $count times; give more of it, or set all" if $count > 1 && !$all;
seek FILE, 0, 0; truncate FILE, 0; print FILE; close FILE or refuse $!]]
local LONGEST_TEXT = 2000000

---@param options pack.Options
local function declare_proposals(options)
  pack.proposal(options, "write_file", {
    description = "Propose a file's whole content. It returns a change; the repository stays as it is",
    input = { path = types.path(), content = types.string { max = LONGEST_TEXT },
      executable = types.boolean { optional = true } },
    job = function(args)
      local mode = args.executable == nil and "" or args.executable and "a+x" or "a-x"
      return { argv = { "sh", "-c", WRITE, "sh", args.path, mode }, stdin = args.content }
    end,
  })

  pack.proposal(options, "edit_file", {
    description = "Propose to replace a text in a file. It returns a change; the repository stays as it is",
    input = {
      path = types.path(), new = types.string { max = LONGEST_TEXT // 2 },
      old = types.string { min = 1, max = LONGEST_TEXT // 2, description = "The exact text; it must occur once" },
      all = types.boolean { default = false, description = "Replace every occurrence" },
    },
    job = function(args)
      return { argv = { "perl", "-e", EDIT, args.path, args.all and 1 or 0 }, stdin = args.old .. "\0" .. args.new }
    end,
  })

  pack.proposal(options, "delete_file", {
    description = "Propose to delete a file. It returns a change; the repository stays as it is",
    input = { path = types.path(),
      recursive = types.boolean { default = false, description = "Delete a folder with all that is in it" } },
    job = function(args) return { argv = { "rm", args.recursive and "-r" or "-d", "--", args.path } } end,
  })

  pack.proposal(options, "apply_patch", {
    description = "Propose the edits of a unified diff. It returns a change; the repository stays as it is",
    input = { patch = types.string { min = 1, max = LONGEST_TEXT } },
    job = function(args)
      -- Without a repository, git reads none of its settings.
      return { argv = { "git", "apply", "--whitespace=nowarn" }, env = { GIT_DIR = "/nonexistent" },
        stdin = args.patch:sub(-1) == "\n" and args.patch or args.patch .. "\n" }
    end,
  })
end

---@param options pack.Options
local function setup(options)
  local is_listed = {}
  for _, name in ipairs(options.workspaces or {}) do is_listed[name] = true end
  declare_proposals(options)

  capability (options.prefix .. "apply_change") {
    description = "Write a change to its repository",
    effect = "execute",
    input = { change = types.change() },
    target = function(args, actions) return actions[args.change].change.workspace end,
    job = function(args, call)
      if options.workspaces and not is_listed[call.target] then
        refuse_input("Argument change must be a change of " .. table.concat(options.workspaces, " or ") .. ".")
      end
      return { apply = args.change }
    end,
  }
end

return { api = 1, options = pack.options(), setup = setup }
