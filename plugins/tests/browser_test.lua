local cases = require "cases"

cases.plans("can only read the policy's sites", "browse", { url = "https://docs.example.com/a" },
  { egress = { { host = "docs.example.com", methods = { "GET", "HEAD" } } } })
cases.refuses("opens no local file", "browse", { url = "file:///etc/passwd" })
