-- AWS STS AssumeRole, narrowed by a session policy. No call revokes a session, so sign on the wire.

local SHORTEST_SECONDS = 900

---@param scope table
---@param partition string
---@return table[]
local function statements(scope, partition)
  if (scope.bucket == nil) == (scope.resources == nil) or (scope.prefix and not scope.bucket) then
    error("the scope needs resources, or a bucket with an optional prefix")
  end
  if scope.resources then return { { Effect = "Allow", Action = scope.actions, Resource = scope.resources } } end
  local bucket = ("arn:%s:s3:::%s"):format(partition, scope.bucket)
  -- With its slash, "report" does not cover "reports-private".
  local keys, list = (scope.prefix and scope.prefix:gsub("/$", "") .. "/" or "") .. "*", {}
  for index, action in ipairs(scope.actions) do
    local lists = action == "s3:ListBucket"
    list[index] = { Effect = "Allow", Action = { action }, Resource = { lists and bucket or bucket .. "/" .. keys },
      Condition = lists and scope.prefix and { StringLike = { ["s3:prefix"] = { keys } } } or nil }
  end
  return list
end

---@param options table
---@param lease lunette.LeaseView
---@return lunette.Minted
local function mint(options, lease)
  local seconds = math.max(SHORTEST_SECONDS, math.min(lease.ttl, options.longest))
  local reply = lease.request {
    url = options.url,
    sigv4 = { key_id = options.key_id, value = lease.secret(options.secret), region = options.sts_region,
      service = "sts" },
    form = {
      Action = "AssumeRole", Version = "2011-06-15", RoleArn = options.role, DurationSeconds = seconds,
      RoleSessionName = lease.join("lunette-", lease.action), ExternalId = options.external_id,
      Policy = lease.encode_json { Version = "2012-10-17",
        Statement = statements(lease.scope, options.role:match("^arn:(aws[%w-]*):") or "aws") },
    },
  }
  return { key_id = reply.xml("Credentials", "AccessKeyId"), value = reply.xml("Credentials", "SecretAccessKey"),
    token = reply.xml("Credentials", "SessionToken"), lifetime = seconds, audience = options.role }
end

local function setup()
  provider "aws_sts" {
    options = {
      role = types.string { pattern = "arn:.+" }, key_id = types.string(), secret = types.name(),
      url = types.url { default = "https://sts.amazonaws.com/" }, sts_region = types.name { default = "us-east-1" },
      external_id = types.string { optional = true },
      longest = types.integer { min = SHORTEST_SECONDS, max = 43200, default = 3600 },
    },
    scope = types.object { fields = {
      actions = types.array { items = types.string { pattern = "[\\w-]+:[\\w*]+" }, min = 1 },
      resources = types.array { items = types.string { min = 1 }, min = 1, optional = true },
      bucket = types.name { optional = true },
      -- To AWS these three are wildcards and variables.
      prefix = types.string { pattern = "[^*?$]+", optional = true },
    } },
    inject = "sigv4",
    mint = mint,
  }
end

return { api = 1, setup = setup }
