-- Large programs of others, in a sandbox and through egress.
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local json = require "dkjson"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local servers = require "spec.support.servers"

for _, user in ipairs(lunette.users) do
  describe("a sandbox of a daemon run by " .. user, function()
    it("runs Java", function()
      local daemon = lunette.serve { user = user }
      assert.equal("42\n", expect.ok(daemon:agent():call("sh", { script = [[
        echo 'class A { public static void main(String[] a) { System.out.println(42); } }' > A.java
        javac A.java && java A]] })))
      daemon:stop()
    end)
  end)
end

describe("an inspected destination", function()
  local agent, nginx, root
  local function sh(script) return agent:call("net", { script = servers.fill(script, { nginx = nginx.port }) }) end

  lazy_setup(function()
    root = files.write_tree(files.temporary(), { ["hello.txt"] = "hello\n" })
    nginx = servers.nginx(root)
    local egress = ('egress = { { url = "https://api.test:%d/**", methods = "GET" } }'):format(nginx.port)
    agent = lunette.serve({ user = "an ordinary user",
      policy = servers.hosts("api.test") .. lunette.shell("net", egress) .. lunette.ALLOW_ALL }):agent()
  end)

  it("is trusted by Java with no flag", function()
    assert.equal("hello\n", expect.ok(sh [[
      echo 'class Get { public static void main(String[] a) throws Exception {
        new java.net.URL(a[0]).openStream().transferTo(System.out); } }' >Get.java
      java Get.java https://api.test:$nginx/hello.txt 2>&1]]))
  end)

  it("installs a scoped package with npm from a local registry", function()
    local package = files.write_tree(files.temporary(), { ["package/index.js"] = "module.exports = 42",
      ["package/package.json"] = '{"name": "@shop/answer", "version": "1.0.0"}' })
    process.output { "tar", "-C", package, "-czf", root .. "/answer.tgz", "package" }
    files.write(root .. "/@shop/answer", json.encode { name = "@shop/answer", ["dist-tags"] = { latest = "1.0.0" },
      versions = { ["1.0.0"] = { name = "@shop/answer", version = "1.0.0",
        dist = { tarball = ("https://api.test:%d/answer.tgz"):format(nginx.port) } } } })
    assert.equal("42\n", expect.ok(sh [[npm install --silent --no-audit --no-fund --no-update-notifier \
      --registry https://api.test:$nginx @shop/answer && node -p 'require("@shop/answer")']]))
    expect.contains(nginx.log(), "GET /@shop%2fanswer ")
  end)
end)

describe("egress", function()
  it("carries PostgreSQL", function()
    local database = servers.postgres()
    local agent = lunette.serve { policy = lunette.ALLOW_ALL .. servers.hosts("db.test") .. lunette.shell("sql",
      ('egress = { "db.test:%d" }, env = { PGPASSWORD = %q }'):format(database.port, database.password)) }:agent()
    assert.equal("42\n", expect.ok(agent:call("sql", { script =
      ("psql -h db.test -p %d -U admin -Atc 'select 6 * 7' postgres"):format(database.port) })))
  end)
end)
