local cases = require "cases"

cases.plans("uses the mounted repository", "maven_build", {},
  cases.ends_with("-Dmaven.repo.local=/mnt/cache", "compile"))
cases.plans("selects a method", "maven_test", { selector = "CartTest#adds" }, cases.ends_with("-Dtest=CartTest#adds"))
cases.refuses("takes no second property", "maven_test", { selector = "A -Dx=y" })
