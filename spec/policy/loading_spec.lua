local expect = require "spec.support.expect"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local uv = require "luv"

local function echo(word)
  return ('capability "echo" { effect = "read", job = function() return { argv = { "echo", %q } } end }\n'):format(word)
    .. lunette.ALLOW_ALL
end

describe("loading a policy", function()
  for complaint, line in pairs {
    ["<name> expected"] = "local = 1",
    ['"alow" is not defined; did you mean "allow"?'] = 'alow "a" { capability = "sh" }',
    ['unknown key "taem"; did you mean "team"?'] = 'deny "d" { taem = "payments" }',
    ["needs capability"] = 'allow "a" { team = "payments" }',
    ['no capability "shh"; did you mean "sh"?'] = 'deny "d" { capability = "shh" }',
    ["already declared at policy.lua:5"] = 'allow "all" { capability = "sh" }',
    ["team is nil, which would allow any"] = 'local t = {} allow "a" { capability = "sh", team = t.paymnts }',
    ["when is nil"] = [[allow ("a" .. 1) { capability = { "sh" }, agent = "}\"", --[=[ } ]=] when = ({}).saef }]],
    ['write "secret/**"'] =
      'capability "c" { effect = "read", job = print, input = { p = types.path() }, target = "p" }'
      .. ' deny "d" { target = "./secret/" }',
    ["curly quote"] = "allow “a” {}",
    ["has no body"] = 'deny "d"',
    ["needs a name first"] = 'deny { capability = "sh" }',
    ["effect must be one of"] = 'deny "d" { effect = "exec" }',
    ["without a key"] = 'deny "d" { "sh" }',
    ["item 1 is nil"] = 'deny "d" { team = { nil, "b" } }',
    ["needs a unit"] = 'capability "c" { effect = "read", job = print, limits = { time = 30 } }',
    ["is not one of its arguments"] = 'capability "c" { effect = "read", job = print, target = "repo" }',
    ["call the constructor"] = 'capability "c" { effect = "read", job = print, input = { a = types.name } }',
    ['there is no type "strng"'] = "local t = types.strng()",
    ["default must be an integer"] = 'local t = types.integer { default = "x" }',
    ["not a regular expression"] = 'local t = types.string { pattern = "(" }',
    ["must have a longest match"] = 'redact "r" { find = "a+" }',
    ["there is no lib/os.lua"] = 'require "os"',
    ['no workspace "nope"'] = 'use "pytest" { dependencies = "nope" }',
    ["retain.agent may be at most"] = 'use "memory" { retain = { agent = "4000d" } }',
    ["the option sites"] = 'use "browser" { sites = { "docs.example.com" } }',
    ["instructions"] = "while true do end",
  } do
    it("fails with file and line for " .. line, function()
      local result = expect.exits(lunette.check(lunette.SHELL_POLICY .. line), 1, complaint)
      expect.contains(result.stderr, "policy.lua:6: ")
      expect.contains(result.stderr, "6 | " .. line)
    end)
  end

  it("refuses bytecode, an empty folder and a missing one", function()
    expect.exits(lunette.check(string.dump(function() end)), 1, "binary chunk")
    expect.exits(lunette.check {}, 1, "no .lua file")
    expect.exits(lunette.run { "check", "/nowhere" }, 1, "No such file")
  end)

  it("refuses a link that leads nowhere, since it may stand for a folder of rules", function()
    local folder = lunette.policy_folder(lunette.SHELL_POLICY)
    assert(uv.fs_symlink("../absent", folder .. "/denies"))
    expect.exits(lunette.run { "check", folder }, 1, "follow the link denies")
  end)

  it("takes subfolders and libraries, and skips editors' files", function()
    local daemon = lunette.serve { policy = {
      ["teams/é x/echo.lua"] = "\u{FEFF}-- comment\r\n" .. echo("%"):gsub('"%%"', 'require("words.all").first'),
      ["lib/words/all.lua"] = 'return { first = require "one" }', ["lib/one.lua"] = 'return "one"',
      ["lib/unused.lua"] = "error('never run')", [".#policy.lua"] = "junk", ["policy.lua~"] = "junk",
    } }
    assert.equal("one\n", expect.ok(daemon:agent():call("echo")))
  end)

  it("gives a revision that depends on what is loaded, and on nothing else", function()
    local function revision(policy) return expect.exits(lunette.check(policy), 0).stdout:match("revision (%x+)") end
    local plain = revision { ["a.lua"] = echo("a") }
    assert.equal(plain, revision { ["a.lua"] = echo("a"), ["README.md"] = "text", ["a_test.lua"] = "" })
    assert.not_equal(plain, revision { ["a.lua"] = echo("b") })
    assert.not_equal(plain, revision { ["a.lua"] = echo("a"), ["lib/b.lua"] = "" })
  end)

  it("keeps a daemon from starting on a broken one", function()
    local daemon = lunette.prepare { policy = "\nnot Lua" }
    expect.exits(process.finish(daemon:spawn()), 1, "policy.lua:2:")
    assert.is_false(files.exists(daemon.state))
  end)
end)

-- Promise 8.
describe("a reload", function()
  local daemon, agent
  before_each(function()
    daemon = lunette.serve { policy = echo("old") }
    agent = daemon:agent()
  end)
  after_each(function() daemon:stop() end)

  it("by command or by SIGHUP changes the answer on the same connection, and is evidence", function()
    daemon:write_policy(echo("new"))
    assert.equal("old\n", agent:call("echo").stdout)
    daemon:admin("reload")
    assert.equal("new\n", agent:call("echo").stdout)
    daemon:write_policy(echo("newer"))
    uv.kill(daemon.child.pid, "sighup")
    loop.await("the signal", function() return agent:call("echo").stdout == "newer\n" end)
    local loads = daemon:log("policy")
    assert.same({ "start", "uid " .. uv.getuid(), "SIGHUP" }, { loads[1].actor, loads[2].actor, loads[3].actor })
    assert.equal(loads[2].revision, loads[3].previous)
  end)

  it("of a broken policy is refused with file and line, and the old one stays", function()
    daemon:write_policy(echo("new") .. 'deny "d" { tema = "x" }')
    expect.exits(daemon:cli { "reload" }, 1, "policy.lua:3:")
    uv.kill(daemon.child.pid, "sighup")
    loop.await("the refusal", function() return select(2, daemon.child.stderr:gsub("reload refused", "")) == 2 end)
    assert.equal("old\n", agent:call("echo").stdout)
    assert.equal(1, #daemon:log("policy"))
  end)
end)
