local cases = require "cases"

cases.plans("selects by path and name", "pytest", { path = "tests/a.py::test_b", selector = "cart and not slow" },
  cases.ends_with("-k", "cart and not slow", "tests/a.py::test_b"))
cases.plans("finds its dependencies", "pytest", {},
  { env = { PYTHONPATH = "/mnt/cache" }, mounts = { { workspace = "cache" } }, artifacts = { "reports/pytest.xml" } })
cases.refuses("takes no file of options for a path", "pytest", { path = "@options" })
