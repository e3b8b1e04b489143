workspace "shop" { path = "../shop", hide = { ".env", "**/*.pem" }, ignore = { "build" } }
host "api.test" { address = "127.0.0.1" }
credential "key" { inject = { env = "KEY" } }

use "changes" { workspaces = { "shop" } }
use "memory" { retain = { agent = "3660d" } }

capability "greet" {
  description = "Leave a greeting",
  effect = "read",
  input = { name = types.name { default = "world" }, times = types.integer { min = 1, max = 3, default = 1 } },
  target = "name",
  limits = { time = "20s", memory = "256MiB" },
  job = function(args)
    return { argv = { "sh", "-c", 'echo "hello $0, CUST-12345678" | tee greeting.txt', args.name },
      workspace = "shop", mode = "scratch", artifacts = { "*.txt" }, egress = { "api.test:443" } }
  end,
}

capability "measure_key" {
  effect = "read",
  job = function() return { argv = { "sh", "-c", 'printf %s "$KEY" | cksum' }, credentials = { "key" } } end,
}

capability "greet_twice" {
  effect = "read",
  job = function()
    return { steps = { { name = "first", capability = "greet" }, { name = "second", capability = "greet" } } }
  end,
}

capability "deploy" { effect = "execute", job = function() return { argv = { "true" } } end }

allow "payments" { team = "payments", capability = "*" }
deny "not-root" { capability = "greet", code = "no_root", when = function(call) return call.args.name == "root" end }
ask "deploys" { capability = "deploy", approvers = "sre", expires = "1h" }
quota "few-deploys" { capability = "deploy", max = 10, per = "1h" }
redact "customers" { find = [[CUST-\d{8}]] }
