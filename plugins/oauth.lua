-- OAuth 2 client credentials (RFC 6749), revoked as RFC 7009 says.
local oauth = require "lunette.oauth"

local function setup()
  provider "oauth" {
    options = oauth.options(),
    scope = oauth.scope(),
    mint = function(options, lease) return oauth.mint(options, lease, { grant_type = "client_credentials" }) end,
  }
end

return { api = 1, setup = setup }
