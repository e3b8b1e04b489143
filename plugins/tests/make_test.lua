local cases = require "cases"

cases.plans("builds a scratch copy", "make_build", { target = "docs" }, { argv = { "make", "docs" }, mode = "scratch" })
cases.plans("passes the selector as a variable", "make_test", { selector = "cart" },
  { argv = { "make", "test", "SUITE=cart" }, artifacts = { "reports/*.xml" } })
cases.refuses("builds only the listed targets", "make_build", { target = "deploy" })
cases.refuses("lets no selector run a command", "make_test", { selector = "a;$(shell id)" })
