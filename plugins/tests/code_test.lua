local cases = require "cases"

cases.plans("runs on the policy's tier, and returns the named files", "run_code",
  { language = "python", code = "print(1)", outputs = { "a.csv" } },
  { isolation = "gvisor", artifacts = { "a.csv" }, egress = {} })
cases.refuses("has only the policy's languages", "run_code", { language = "shell", code = "true" })
cases.refuses("writes no input outside its folder", "run_code",
  { language = "python", code = "", inputs = { { name = "../a", content = "" } } })
