local cases = require "cases"

cases.plans("keeps to the session by default", "memory_put", { key = "k", value = "v" },
  { kind = "memory", memory = { namespace = "session", ttl = false } })
cases.plans("forgets what outlasts the session", "memory_put", { key = "k", value = "v", namespace = "agent" },
  { memory = { ttl = 86400 } })
cases.refuses("keeps nothing longer than the policy says", "memory_put",
  { key = "k", value = "v", namespace = "agent", ttl = "2d" })
cases.refuses("has no namespace that the policy does not grant", "memory_get", { key = "k", namespace = "person" })
