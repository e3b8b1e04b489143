-- GitHub App installation tokens, for one repository and the named permissions.

local PERMISSIONS = [[actions administration checks contents deployments discussions environments issues metadata
  packages pages pull_requests repository_hooks repository_projects secret_scanning_alerts secrets security_events
  statuses vulnerability_alerts workflows]]
-- GitHub fixes the first, and takes at most ten minutes for the second.
local TOKEN_SECONDS = 3600
local STATEMENT_SECONDS = 300

---@param bearer lunette.Handle
---@param lease lunette.LeaseView
---@return table
local function headers(bearer, lease)
  return { Authorization = lease.join("Bearer ", bearer), Accept = "application/vnd.github+json",
    ["X-GitHub-Api-Version"] = "2022-11-28" }
end

---@param options table
---@param lease lunette.LeaseView
---@return lunette.Minted
local function mint(options, lease)
  local api, repository, permissions = options.api:gsub("/$", ""), lease.scope.repository, lease.scope.permissions
  -- To GitHub, none means all.
  if lease.encode_json(permissions) == "{}" then error("the scope must name at least one permission") end
  local app = headers(lease.jwt { key = options.secret, claims = { iss = options.app_id },
    lifetime = STATEMENT_SECONDS }, lease)
  local installation = lease.request { url = api .. "/repos/" .. url.path(repository) .. "/installation",
    headers = app }
  local token = lease.request {
    url = lease.join(api .. "/app/installations/", lease.escape(installation.json("id")), "/access_tokens"),
    headers = app, json = { repositories = { repository:match("/(.*)") }, permissions = permissions },
  }.json("token")
  return {
    value = token, username = "x-access-token", lifetime = TOKEN_SECONDS, audience = repository,
    -- A token that is refused is already dead.
    revoke = { { method = "DELETE", url = api .. "/installation/token", headers = headers(token, lease),
      accept = 401 } },
  }
end

local function setup()
  local permissions = {}
  for name in PERMISSIONS:gmatch("%S+") do
    permissions[name] = types.enum { values = { "read", "write" }, optional = true }
  end
  provider "github_app" {
    options = { app_id = types.name(), secret = types.name(), api = types.url { default = "https://api.github.com" } },
    scope = types.object { fields = { repository = types.string { pattern = "[\\w.-]+/[\\w.-]+" },
      permissions = types.object { fields = permissions } } },
    mint = mint,
  }
end

return { api = 1, setup = setup }
