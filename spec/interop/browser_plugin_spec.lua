-- isolation_spec.lua checks the text, the picture and the label on each tier.
local expect = require "spec.support.expect"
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
