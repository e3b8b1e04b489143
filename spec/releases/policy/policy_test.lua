test "root is not greeted" {
  call = { team = "payments", capability = "greet", args = { name = "root" } }, expect = "deny", code = "no_root",
}
test "a deploy waits" { call = { team = "payments", capability = "deploy" }, expect = "ask" }
test "customers stay unnamed" { output = "for CUST-12345678", screened = "for [REDACTED:customers]" }
