-- Takes about 30 s.
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local lunette = require "spec.support.lunette"
local servers = require "spec.support.servers"

describe("the browser plugin", function()
  local agent, site, other, impostor
  lazy_setup(function()
    site, other, impostor = servers.mock(servers.tls), servers.mock(servers.tls), servers.mock(servers.new_authority())
    agent = lunette.serve({ policy = servers.hosts("api.test", "other.test") .. lunette.ALLOW_ALL
      .. ('use "browser" { sites = { "https://api.test:%d/**", "https://api.test:%d/**" } }')
        :format(site.port, impostor.port) }):agent()
  end)
  local function browse(server, key, value)
    local escaped = value:gsub("%W", function(byte) return ("%%%02X"):format(byte:byte()) end)
    return agent:call("browse", { url = ("https://api.test:%d/?%s=%s"):format(server.port, key, escaped) })
  end

  it("asks for nothing but the page", function()
    local action = browse(site, "text", "hello")
    expect.contains(expect.ok(action), "hello")
    assert.same({}, action.refused and servers.refusals(action) or {})
  end)

  it("follows no redirect to another site", function()
    local answer = "HTTP/1.1 302 Found\r\nLocation: https://other.test:%d/\r\nContent-Length: 0\r\n\r\n"
    local action = expect.ends(browse(site, "raw", answer:format(other.port)), "failed", "exit_nonzero")
    expect.contains(table.concat(servers.refusals(action), "\n"), "host_not_granted other.test")
    assert.same({}, other.seen())
  end)

  it("sends nothing to a server whose certificate does not verify", function()
    expect.contains(expect.ends(browse(impostor, "text", "a"), "failed", "exit_nonzero").stdout, "certificate_invalid")
    assert.same({}, impostor.seen())
  end)
end)

for _, tier in ipairs { "namespace", "gvisor" } do
  describe("the plugins for code and pages, on the tier " .. tier, function()
    local daemon, agent, site, other
    lazy_setup(function()
      other = servers.mock(servers.tls)
      site = servers.nginx(files.write_tree(files.temporary(), { ["private.html"] = "not for agents",
        ["docs/made.js"] = "alert(1); document.body.append('from a script')",
        ["docs/index.html"] = ('<body><h1>Héading</h1><meta charset="utf-8"><script src="made.js"></script>'
          .. '<iframe src="/private.html"></iframe><img src="https://other.test:%d/pixel">'):format(other.port) }))
      daemon = lunette.serve { policy = servers.hosts("api.test", "other.test") .. lunette.ALLOW_ALL .. servers.fill([[
        use "browser" { sites = { "https://api.test:$port/docs/**" }, isolation = "$tier" }]],
          { tier = tier, port = site.port }) }
      agent = daemon:agent()
    end)
    lazy_teardown(function() daemon:stop() end)

    it("return a page's text and picture, reach nothing else, and label the session", function()
      local action = agent:call("browse",
        { url = ("https://api.test:%d/docs/index.html"):format(site.port), width = 640 })
      assert.matches("Héading%s+from a script", expect.ok(action))
      local picture = agent:request("artifact.read", { id = action.id, name = "page.png" }).data
      assert.same({ "\x89PNG", 640 }, { picture:sub(1, 4), (string.unpack(">I4", picture, 17)) })
      assert.same({}, other.seen())
      expect.lacks(site.log(), "private")
      assert.equal("untrusted", daemon:json("session", "list")[1].labels)
      if tier == "gvisor" then return end
      expect.contains(agent:call("browse", { url = "https://other.test/" }).stderr, "could not be loaded")
      expect.contains(agent:call("browse", { url = ("https://api.test:%d/docs/none"):format(site.port) }).stderr,
        "status 404")
    end)
  end)
end
