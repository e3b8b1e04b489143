local expect = require "spec.support.expect"
local files = require "spec.support.files"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"

local GREETER = [[
return { api = 1, options = { word = types.name(), loud = types.boolean { default = false } }, setup = function(options)
  capability (options.word) { effect = "read", job = function() return { argv = { "echo", options.word } } end }
  %s
  return { shout = types.string { pattern = "[A-Z]+" } }
end }]]

describe("a plugin", function()
  local function check(use, plugin)
    return lunette.check { ["policy.lua"] = use, ["plugins/greeter.lua"] = plugin or GREETER:format("") }
  end

  it("adds capabilities and types, once for each use", function()
    local agent = lunette.serve({ policy = { ["plugins/greeter.lua"] = GREETER:format(""), ["policy.lua"] = [[
      use "greeter" { word = "hello" }
      local greeter = use "greeter" { word = "bye" }
      capability "c" { effect = "read", input = { a = greeter.shout }, job = print }]] .. lunette.ALLOW_ALL } }):agent()
    assert.same({ "hello\n", "bye\n" }, { agent:call("hello").stdout, agent:call("bye").stdout })
    expect.ends(agent:call("c", { a = "quiet" }), "denied", "invalid_input")
  end)

  it("has its name, options and API level checked", function()
    expect.exits(check 'use "greter" {}', 1, 'did you mean "greeter"?')
    expect.exits(check 'use "greeter"', 1, "has no body")
    expect.exits(check 'use "greeter" {}', 1, 'policy.lua:1: use "greeter": the option word is required')
    expect.exits(check 'use "greeter" { word = "a", lod = true }', 1, 'did you mean "loud"?')
    expect.exits(check 'use "git" { workspaces = { "nowhere" } }', 1, 'no workspace "nowhere"')
    expect.exits(check('use "greeter" {}', "return { api = 2, future = true }"), 1, "needs API level 2")
    expect.exits(check('use "greeter" {}', "return { setup = print }"), 1, "needs api")
  end)

  it("has each mistake in its options reported on the user's line, all at once", function()
    local result = expect.exits(check('use "make" { time = 600 }\nuse "cmake" { disk = "1B" }\n'
      .. 'deny "d" { tema = "x" }'), 1)
    assert.matches("^policy.lua:1: [^\n]*time needs a unit.*policy.lua:2: [^\n]*disk must be.*policy.lua:3: ",
      result.stderr)
  end)

  it("is never a test file, and nor is a library, since those are outside the revision", function()
    expect.exits(lunette.check { ["a.lua"] = 'use "smoke_test" {}', ["plugins/smoke_test.lua"] = "" }, 1, "no plugin")
    expect.exits(lunette.check { ["a.lua"] = 'require "teams_test"', ["lib/teams_test.lua"] = "" }, 1,
      "would be a test")
  end)

  it("cannot grant, by itself or through a library", function()
    local use = 'use "greeter" { word = "a" }'
    expect.exits(check(use, GREETER:format('allow "x" { capability = "*" }')), 1,
      "greeter.lua:3: a plugin cannot declare allow")
    expect.exits(check(use, GREETER:format('workspace "x" { path = "/" }')), 1, "cannot declare workspace")
    expect.exits(lunette.check { ["policy.lua"] = use, ["plugins/greeter.lua"] = GREETER:format('require "grant"'),
      ["lib/grant.lua"] = 'allow "x" { capability = "*" }' }, 1, "cannot declare allow")
  end)
end)

describe("what is shipped", function()
  local folders = { "plugins/tests" }
  for _, name in ipairs(files.list("policies")) do folders[#folders + 1] = "policies/" .. name end
  for _, folder in ipairs(folders) do
    it(folder .. " has no warning, and tests that cover every rule", function()
      expect.exits(lunette.run { "check", folder, "--strict" }, 0)
      expect.exits(lunette.run { "test", folder, "--cover-all" }, 0)
    end)
  end

  it("has a tutorial whose commands work, and print what it says", function()
    local script, promised = {}, {}
    for language, block in files.read("docs/tutorial.md"):gmatch("```(%a+)\n(.-)```") do
      table.insert(language == "sh" and script or promised, block)
    end
    local home = files.temporary()
    local result = process.run({ "bash", "-ec",
      "exec 2>&1; trap 'kill $(jobs -p) 2>/dev/null || :' EXIT\n" .. table.concat(script) },
      { cwd = home, env = { PATH = lunette.program:match("(.*)/") .. ":/usr/bin:/bin", HOME = home } })
    expect.exits(result, 0)
    assert.is_true(#promised >= 4)
    for line in table.concat(promised):gmatch("[^\n]+") do
      for part in line:gsub("%.%.%.", "\n"):gmatch("[^\n]+") do expect.contains(result.stdout, part) end
    end
  end)
end)

local JAVA_TEST = [[public class CartTest {
  @org.junit.Test public void adds() {}
  @org.junit.Test public void breaks() { org.junit.Assert.fail(); }
}]]

local function maven_plugin(name)
  local versions = files.list("/usr/share/maven-repo/org/apache/maven/plugins/" .. name)
  for _, version in ipairs(versions) do
    local folder = ("/usr/share/maven-repo/org/apache/maven/plugins/%s/%s/%s-%s.pom"):format(name, version, name,
      version)
    if not files.read(folder):find("<relocation>") then
      return ("<plugin><artifactId>%s</artifactId><version>%s</version></plugin>"):format(name, version)
    end
  end
end

local PROJECTS = {
  ["files/a b.txt"] = "one\ntwo\n--three\n", ["files/src/deep/c.txt"] = "Two\n",
  ["make/Makefile"] = "all:\n\t@echo built\ntest:\n\t@mkdir reports; echo '<t n=\"$(TESTS)\"/>' > reports/t.xml\n"
    .. "\t@test $(TESTS) = adds",
  ["cmake/CMakeLists.txt"] = [[cmake_minimum_required(VERSION 3.20)
    project(cart C)
    add_executable(cart cart.c)
    enable_testing()
    add_test(adds cart)
    add_test(breaks false)]],
  ["cmake/cart.c"] = "int main(void) { return 0; }",
  ["pytest/test_cart.py"] = "import helper\ndef test_adds(): pass\ndef test_breaks(): assert False\n",
  ["libraries/helper.py"] = "",
  ["npm/package.json"] = '{ "scripts": { "build": "echo built", "test": "node test.js" } }',
  ["npm/test.js"] =
    'require("fs").writeFileSync("junit.xml", process.argv[2]); process.exit(+(process.argv[2] != "adds"))',
  ["maven/pom.xml"] = [[<project><modelVersion>4.0.0</modelVersion>
    <groupId>test</groupId><artifactId>cart</artifactId><version>1</version>
    <properties><maven.compiler.source>8</maven.compiler.source>
    <maven.compiler.target>8</maven.compiler.target></properties>
    <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
    </dependencies><build><plugins>]] .. maven_plugin("maven-resources-plugin") .. maven_plugin("maven-compiler-plugin")
    .. maven_plugin("maven-surefire-plugin") .. "</plugins></build></project>",
  ["maven/src/test/java/CartTest.java"] = JAVA_TEST,
  ["gradle/build.gradle"] = [[apply plugin: "java"
    dependencies { testImplementation files("/usr/share/java/junit4.jar", "/usr/share/java/hamcrest.jar") }]],
  ["gradle/src/test/java/CartTest.java"] = JAVA_TEST,
}

describe("the shipped pack", function()
  local agent
  lazy_setup(function()
    local daemon = lunette.prepare { files = PROJECTS, policy = lunette.ALLOW_ALL .. [[
      workspace "libraries" { path = "../libraries" }
      use "git" { workspaces = { "files" } }
      for _, name in ipairs { "files", "make", "cmake", "pytest", "npm", "maven", "gradle" } do
        workspace (name) { path = "../" .. name }
        use (name) { workspaces = { name }, dependencies = name == "pytest" and "libraries" or nil }
      end]] }
    process.output({ "sh", "-ec", [[git init -qb main; git config user.name spec; git config user.email spec@example.com
      git add 'a b.txt'; git commit -qm first; git add .; git commit -qm second; echo more >> src/deep/c.txt]] },
      { cwd = daemon.home .. "/files" })
    agent = daemon:start():agent()
  end)
  local function output(...) return expect.ok(agent:call(...)) end

  it("files reads, lists and searches", function()
    assert.equal("one\ntwo\n--three\n", output("read_file", { path = "a b.txt" }))
    assert.equal("two\n", output("read_file", { path = "a b.txt", from = 2, lines = 1 }))
    assert.equal("a b.txt\nsrc/\nsrc/deep/\n", output("list_files"))
    assert.equal("src/deep/\nsrc/deep/c.txt\n", output("list_files", { path = "src" }))
    assert.equal("a b.txt:3:--three\n", output("search", { text = "--three" }))
    assert.equal("src/deep/c.txt:1:Two\n",
      output("search", { text = "^t.o", regex = true, ignore_case = true, path = "src" }))
    assert.equal("", output("search", { text = "^t.o" }))
    for _, name in ipairs { "read_file", "list_files" } do
      expect.ends(agent:call(name, { path = "missing" }), "failed", "exit_nonzero")
    end
  end)

  it("git shows status, log, diff and commits", function()
    assert.equal("## main\n M src/deep/c.txt\n", output("git_status"))
    assert.matches("^%x+ %S+ spec: second\n%x+ %S+ spec: first\n$", output("git_log"))
    expect.contains(output("git_diff"), "+more")
    expect.contains(output("git_diff", { from = "HEAD~1", to = "main", path = "src" }), "+Two")
    expect.contains(output("git_show", { ref = "HEAD^" }), "+one")
  end)

  for name, case in pairs {
    make = { "make_build", "make_test", "" }, cmake = { "cmake_build", "cmake_test", "" },
      pytest = { false, "pytest", "" },
    npm = { "npm_build", "npm_test", "" }, maven = { "maven_build", "maven_test", "CartTest#" },
    gradle = { "gradle_build", "gradle_test", "CartTest." },
  } do
    it(name .. " builds, runs the selected test, and gives the report back whether it passes or fails", function()
      local requests = { case[1] and agent:start(case[1]) }
      for test, status in pairs { adds = "ok", breaks = "failed" } do
        local action = agent:call(case[2], { selector = case[3] .. test })
        assert.equal(status, action.status, (action.stdout or "") .. (action.stderr or action.message))
        local report = agent:artifact(action, action.artifacts[1].name)
        expect.contains(report, test)
        expect.lacks(report, test == "adds" and "breaks" or "adds")
      end
      if requests[1] then expect.ok(agent:reply(requests[1])) end
    end)
  end
end)
