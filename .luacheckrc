std = "lua54"
max_line_length = 120
files["spec"] = { std = "+busted" }

-- Policies run with the language's statements as globals.
local policy = { read_globals = { "workspace", "capability", "types", "allow", "deny", "redact" } }
files["examples"] = policy
