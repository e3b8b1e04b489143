-- isolation_spec.lua runs each language on each tier.
local expect = require "spec.support.expect"
local lunette = require "spec.support.lunette"

describe("the code plugin", function()
  local agent
  lazy_setup(function() agent = lunette.serve({ policy = 'use "code" {}\n' .. lunette.ALLOW_ALL }):agent() end)
  local function run(language, code, name, content)
    return agent:call("run_code", { language = language, code = code, inputs = { { name = name, content = content } } })
  end

  it("lets a snippet import its inputs", function()
    assert.equal("1\n", expect.ok(run("python", "import helper", "helper.py", "print(1)")))
    assert.equal("1\n", expect.ok(run("node", "require('./helper.js')", "helper.js", "console.log(1)")))
  end)

  it("gives `check` nothing to warn of", function()
    assert.equal("", expect.exits(lunette.check('use "code" {}\n' .. lunette.ALLOW_ALL), 0).stderr)
  end)

  it("tells the agent of a text that has few enough characters and too many bytes", function()
    expect.ends(run("shell", "true", "wide", ("é"):rep(70000)), "denied", "invalid_input")
  end)
end)
