local cases = require "cases"

cases.plans("builds offline", "npm_build", {}, { env = { npm_config_offline = "true" }, egress = {} })
cases.plans("passes the selector on", "npm_test", { selector = "cart" }, { argv = { "npm", "test", "--", "cart" } })
cases.refuses("takes no option for a selector", "npm_test", { selector = "--require=x" })
