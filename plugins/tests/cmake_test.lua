local cases = require "cases"

cases.plans("takes its time limit from the options", "cmake_build", {}, { limits = { time = 3600 } })
cases.plans("passes the selector to CTest", "cmake_test", { selector = "cart" }, cases.ends_with("-R", "cart"))
cases.refuses("takes no option for a selector", "cmake_test", { selector = "-S" })
