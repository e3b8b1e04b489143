-- Dynamic secrets of Vault and OpenBao, with a stored token or an AppRole.

---@param options table
---@param lease lunette.LeaseView
---@return lunette.Minted
local function mint(options, lease)
  local api = options.url:gsub("/$", "") .. "/v1/"
  local token = lease.secret(options.secret)
  if options.role_id then
    token = lease.request { url = api .. "auth/" .. url.path(options.approle_path) .. "/login",
      headers = { ["X-Vault-Namespace"] = options.namespace }, json = { role_id = options.role_id, secret_id = token },
    }.json("auth", "client_token")
  end
  local headers = { ["X-Vault-Token"] = token, ["X-Vault-Namespace"] = options.namespace }
  local path = url.path(options.path) .. (lease.scope and "/" .. url.escape(lease.scope.role) or "")
  local reply = lease.request { url = api .. path, headers = headers }
  return {
    value = reply.json("data", options.field), lifetime = reply.json("lease_duration"), audience = path,
    username = options.username_field ~= "" and reply.json("data", options.username_field) or nil,
    revoke = {
      -- Without `sync`, Vault only queues it.
      { url = api .. "sys/leases/revoke", headers = headers,
        json = { lease_id = reply.json("lease_id"), sync = true } },
      options.role_id and { method = "POST", url = api .. "auth/token/revoke-self", headers = headers, accept = 403 },
    },
  }
end

local function setup()
  provider "vault" {
    options = {
      url = types.url(), secret = types.name(), path = types.path(), namespace = types.path { optional = true },
      role_id = types.string { optional = true }, approle_path = types.path { default = "approle" },
      field = types.name { default = "password" }, username_field = types.string { default = "username" },
    },
    scope = types.object { fields = { role = types.name() }, optional = true },
    mint = mint,
  }
end

return { api = 1, setup = setup }
