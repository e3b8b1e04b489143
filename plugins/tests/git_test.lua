local cases = require "cases"

cases.plans("shows the status, read-only", "git_status", {}, { mode = "read", workspace = "shop" })
cases.plans("limits the log", "git_log", { path = "src" }, cases.ends_with("-n", "20", "HEAD", "--", "src"))
cases.plans("compares two commits", "git_diff", { from = "v1", to = "HEAD~2" }, cases.ends_with("v1", "HEAD~2", "--"))
cases.refuses("takes no option for a revision", "git_show", { ref = "--output=x" })
cases.refuses("takes no file for a revision", "git_show", { ref = "HEAD:.env" })
