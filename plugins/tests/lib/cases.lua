local cases = {}

function cases.plans(name, capability_name, args, job)
  test (name) { call = { capability = capability_name, args = args }, expect = "allow", job = job }
end

function cases.refuses(name, capability_name, args)
  test (name) { call = { capability = capability_name, args = args }, expect = "deny", code = "invalid_input" }
end

function cases.ends_with(...)
  local tail = table.concat({ ... }, "\0")
  return function(job) return table.concat(job.argv, "\0"):sub(-#tail) == tail end
end

return cases
