local cases = require "cases"

local given = { actions = {
  edit = { change = { workspace = "shop", files = { "src/a.c", { path = "old.c", op = "delete" } } } },
  elsewhere = { change = { workspace = "other", files = { "a.c" } } },
  look = {},
} }

cases.plans("writes to a private copy", "write_file", { path = "a.c", content = "x" },
  { mode = "change", workspace = "shop", stdin = "x" })
cases.plans("ends a patch with a newline", "apply_patch", { patch = "diff" }, { stdin = "diff\n" })
cases.refuses("stays inside the repository", "delete_file", { path = "../a.c" })

test "goes on from a change" {
  call = { capability = "make_test", args = { base = "edit" } }, given = given,
  expect = "allow", job = { base = "edit", mode = "scratch" },
}

test "applies a change to the workspace that it was made in" {
  call = { capability = "apply_change", args = { change = "edit" } }, given = given,
  expect = "ask", job = { kind = "apply", apply = "edit", workspace = "shop" },
}

for _, id in ipairs { "elsewhere", "look", "unknown" } do
  test ("does not apply " .. id) {
    call = { capability = "apply_change", args = { change = id } }, given = given,
    expect = "deny", code = "invalid_input",
  }
end

test "pushes the change's paths to one branch" {
  call = { capability = "push_change", args = { change = "edit", branch = "agent/a", message = "Fix" } }, given = given,
  expect = "ask",
  job = { stdin = "-src/a.c\0+src/a.c\0-old.c\0", egress = { { git = { push = { "refs/heads/agent/a" } } } } },
}

test "opens a draft" {
  call = { capability = "open_pull_request", args = { branch = "agent/a", title = "Fix" } }, expect = "ask",
  job = { request = { url = "https://git.example.com/api/v1/repos/team/shop/pulls", json = { title = "WIP: Fix" } } },
}
