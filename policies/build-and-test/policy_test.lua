local function call(team, capability_name, repo)
  return { team = team, capability = capability_name, args = { repo = repo } }
end

test "a team tests a scratch copy of its own repository" {
  call = call("payments", "make_test", "shop"), expect = "allow", job = { workspace = "shop", mode = "scratch" },
}

test "another team's repository is out of scope" {
  call = call("web", "list_files", "shop"), expect = "deny", code = "target_not_allowlisted",
}

local busy = { used = { ["two-builds-at-once"] = 2 } }

test "a third build must wait" {
  call = call("web", "make_build", "site"), given = busy, expect = "deny", code = "quota_exceeded",
}

test "reading does not wait for builds" { call = call("web", "list_files", "site"), given = busy, expect = "allow" }
