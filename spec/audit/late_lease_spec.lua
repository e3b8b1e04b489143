local expect = require "spec.support.expect"
local held_server = require "spec.support.held_server"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local servers = require "spec.support.servers"

local POLICY = lunette.ALLOW_ALL .. [[
host "plain.test" { address = "127.0.0.1", cleartext = true }
credential "minted" { provider = "token_exchange", token_url = "$api/token", revoke_url = "$api/revoke",
  client_id = "spec", secret = "key", subject = "key", audience = "orders", hosts = "plain.test" }
capability "get" { effect = "read",
  job = function() return { request = { url = "$api/data", credential = "minted" } } end }
]]

describe("a lease that is issued after its call was cancelled", function()
  it("has both its records shown with the action, and the evidence verifies", function()
    local server = held_server.new { ["/revoke"] = "" }
    local daemon = lunette.serve { policy = servers.fill(POLICY, { api = server.url }) }
    finally(function() daemon:stop() end)
    daemon:secret("key")
    local agent = daemon:agent()
    local action = agent:call("get", {}, { wait = 0 })
    local minting = loop.await("the issuer's request", function() return server.seen["/token"][1] end)
    expect.ends(agent:request("action.cancel", { id = action.id }), "failed", "cancelled")
    held_server.respond(minting.client, '{"access_token": "issued-too-late", "token_type": "Bearer"}')
    loop.await("the revocation", function() return daemon:log("revocation")[1] end)
    daemon:admin("audit", "verify")
    local leases = daemon:show(action.id).leases
    assert.same({ 2, "none", "revoked" }, { #leases, leases[1].revocation, leases[2].revocation })
  end)
end)
