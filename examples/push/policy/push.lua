-- One call that can push one branch. The job runs whatever script the agent gives it, and still can do no more.
-- push.py writes lib/forge.lua, since the server's port changes from run to run.
local forge = require "forge"

host "git.corp.test" { address = "127.0.0.1", ca = "forge.pem" }

credential "forge" { provider = "static", secret = "forge-token", hosts = { "git.corp.test" },
  inject = { basic = "bot" } }

capability "push_branch" {
  description = "Clone the shop, run a script in the clone, and let it push one branch",
  effect = "propose",
  input = { branch = types.git_ref(), script = types.string() },
  target = "branch",
  job = function(args)
    return {
      argv = { "sh", "-c", 'git clone -q "$1" . && exec sh', "sh", forge.url },
      stdin = args.script,
      egress = {
        { url = forge.url, credential = "forge", git = { fetch = true, push = { "refs/heads/" .. args.branch } } },
      },
    }
  end,
}

allow "agents-push-their-own-branches" { capability = "push_branch", target = "agent/*" }
