workspace "lunette" { path = "../lunette", hide = { ".git" } }
workspace "billing" { path = "../billing" }

capability "search" {
  description = "Find a text in a repository",
  effect = "read",
  input = { repo = types.name(), text = types.string { max = 200, pattern = [[\w.*]] } },
  target = "repo",
  job = function(args)
    return { argv = { "grep", "-rnIF", "--include=*.h", "--include=*.md", "-e", args.text }, workspace = args.repo }
  end,
}

capability "run_c" {
  description = "Compile a C program against the repository's glob matcher, and run it",
  effect = "read",
  input = { repo = types.name(), source = types.string { max = 10000 }, base = types.change { optional = true } },
  target = "repo",
  limits = { time = "30s", memory = "512MiB" },
  job = function(args)
    return {
      argv = { "sh", "-c", "cc -Icore -o program core/base/glob.c -x c - && ./program" },
      stdin = args.source, workspace = args.repo, mode = "scratch", base = args.base, artifacts = { "report.txt" },
    }
  end,
}

allow "platform-works-on-lunette" { team = "platform", capability = { "search", "run_c" }, target = "lunette" }

use "changes" { workspaces = { "lunette" } }
allow "platform-proposes" { team = "platform", capability = { "*_file", "apply_*" }, target = "lunette" }
ask "review" { effect = "execute", approvers = "reviewers" }

redact "deploy-token" { find = [[dpl_[0-9a-f]{32}]] }
