-- What an installed program must be able to do by itself.
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local uv = require "luv"

-- What follows this runs as if the checkout and its build had been deleted.
local WITHOUT_CHECKOUT = { "unshare", process.is_root and "-m" or "-Urm", "sh", "-ec",
  'mount -t tmpfs none "$0"; mount -t tmpfs none "$1"; cd "$PWD"; shift; exec "$@"', lunette.build, uv.cwd() }

return function(program)
  local project = files.write_tree(files.temporary(), { ["notes.txt"] = "needle\n" })
  process.output(process.joined(WITHOUT_CHECKOUT, { program, "init" }), { cwd = project })
  local daemon = lunette.serve { program = program, policy = {}, policy_folder = project .. "/policy",
    wrapper = WITHOUT_CHECKOUT }
  local found = process.output(
    process.joined(WITHOUT_CHECKOUT, { program, "call", "search", "text=needle", "--state", daemon.state }),
    { env = { LUNETTE_TOKEN = daemon:token() } })
  expect.contains(found, "notes.txt")
  daemon:stop()
end
