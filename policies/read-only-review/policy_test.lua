local read = { team = "review", capability = "read_file", args = { path = "README.md" } }

test "reviewers read, and cannot write" { call = read, expect = "allow", job = { mode = "read" } }

test "other teams get nothing" {
  call = { team = "sales", capability = "git_log" }, expect = "deny", code = "capability_not_enabled",
}

test "a busy agent must wait" { call = read, given = { used = { steady = 120 } }, expect = "deny",
  code = "quota_exceeded" }

test "tokens are masked" { output = "key=lnt_" .. ("a"):rep(64), screened = "key=[REDACTED:lunette-token]" }
