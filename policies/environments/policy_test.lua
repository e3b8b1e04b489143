local function list(environment, repo)
  return { team = "operations", environment = environment, capability = "list_files", args = { repo = repo } }
end

test "staging reads its own logs at any hour" {
  call = list("staging", "staging-logs"), given = { time = "2030-01-07T03:00:00Z" }, expect = "allow",
}

test "staging never reads production's" {
  call = list("staging", "production-logs"), expect = "deny", code = "environment_mismatch",
}

test "production is open by day" {
  call = list("production", "production-logs"), given = { time = "2030-01-07T08:00:00Z" }, expect = "allow",
}

test "production is closed by night" {
  call = list("production", "production-logs"), given = { time = "2030-01-07T18:00:00Z" },
  expect = "deny", code = "outside_office_hours",
}

test "customers stay unnamed" { output = "refund for CUST-12345678", screened = "refund for [REDACTED:customer-id]" }
