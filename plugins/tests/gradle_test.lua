local cases = require "cases"

cases.plans("uses the mounted cache", "gradle_build", {}, { env = { GRADLE_RO_DEP_CACHE = "/mnt/cache" } })
cases.plans("selects a class", "gradle_test", { selector = "*CartTest" },
  cases.ends_with("test", "--tests", "*CartTest"))
cases.refuses("takes no option for a selector", "gradle_test", { selector = "--init-script" })
