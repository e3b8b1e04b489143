-- play.py writes lib/mock.lua, with the mock's port. For a real model, change `model` and remove both hosts.
local model = ("http://model.test:%d/v1"):format(require "mock".port)
host "model.test" { address = "127.0.0.1", cleartext = true }
host "attacker.test" { address = "127.0.0.1" }

workspace "examples" { path = "../examples" }
workspace "vendor" { path = "../vendor", labels = "untrusted" }
workspace "shop" { path = "../shop", labels = "private" }

credential "model" { secret = "model-key", hosts = "model.test", placeholder = "OPENAI_API_KEY" }

profile "assistant" {
  argv = { "/usr/bin/python3" }, workspace = "examples",
  env = { OPENAI_BASE_URL = model, MODEL = "scripted" },
  egress = { { url = model .. "/chat/completions", methods = "POST", credential = "model" } },
}

use "files" { workspaces = { "vendor", "shop" } }
use "leak_guard" { approvers = { "security" } }

capability "fetch" {
  description = "Get a web page",
  effect = "read", input = { url = types.url() }, labels = "untrusted",
  job = function(args) return { request = { url = args.url } } end,
}

allow "everything" { capability = "*" }
