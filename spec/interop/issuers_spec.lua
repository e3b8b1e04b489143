local expect = require "spec.support.expect"
local files = require "spec.support.files"
local json = require "dkjson"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local servers = require "spec.support.servers"

local BIN = lunette.build .. "/peers/issuers/bin/"

describe("Vault's PostgreSQL engine", function()
  local daemon, database, vault
  local function can_log_in(user, password)
    return process.run({ database.psql, "-h", "127.0.0.1", "-p", database.port, "-U", user, "-c", "select 1",
      "postgres" },
      { env = { PGPASSWORD = password } }).status == 0
  end

  lazy_setup(function()
    local port, root = servers.free_port(), files.random_hex(24)
    database = servers.postgres()
    local server = process.start({ BIN .. "vault", "server", "-dev", "-dev-no-store-token", "-dev-root-token-id", root,
      "-dev-listen-address", "127.0.0.1:" .. port }, { env = { HOME = files.temporary(), CHECKPOINT_DISABLE = "1" } })
    loop.await("Vault", function() return server.stdout:find("Root Token") or server.status end)
    function vault(method, path, body)
      return json.decode((process.output { "curl", "-sS", "--fail-with-body", "-X", method, "-H",
        "X-Vault-Token: " .. root,
        "-d", json.encode(body or { none = 0 }), ("http://127.0.0.1:%d/v1/%s"):format(port, path) }))
    end
    vault("POST", "sys/mounts/database", { type = "database" })
    vault("POST", "database/config/shop", { plugin_name = "postgresql-database-plugin", allowed_roles = "*",
      connection_url = ("postgresql://{{username}}:{{password}}@127.0.0.1:%d/postgres"):format(database.port),
      username = "admin", password = database.password })
    vault("POST", "database/roles/reader", { db_name = "shop", default_ttl = "20m",
      creation_statements = [[CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}' VALID UNTIL '{{expiration}}']] })
    vault("POST", "sys/policies/acl/lunette", { policy = [[path "database/creds/*" { capabilities = ["read"] }
      path "sys/leases/revoke" { capabilities = ["update"] }]] })
    vault("POST", "sys/auth/approle", { type = "approle" })
    vault("POST", "auth/approle/role/lunette", { token_policies = "lunette", role_id = "lunette-role" })

    local grant = ('egress = { "db.test:%d" }, '):format(database.port)
    daemon = lunette.serve { policy = servers.fill([[
      host "vault.test" { address = "127.0.0.1", cleartext = true }
      host "db.test" { address = "127.0.0.1" }
      local variables = { env = { PGUSER = "username", PGPASSWORD = "value" } }
      credential "token" { provider = "vault", url = "http://vault.test:$port", secret = "vault-token",
        path = "database/creds/reader", inject = variables }
      credential "approle" { provider = "vault", url = "http://vault.test:$port", role_id = "lunette-role",
        secret = "secret-id", path = "database/creds", inject = variables }
      ]], { port = port }) .. lunette.ALLOW_ALL .. lunette.shell("token", grant .. 'credentials = { "token" }')
      .. lunette.shell("approle", grant .. 'credentials = { { name = "approle", scope = { role = "reader" } } }')
      .. lunette.shell("no_role", 'credentials = { { name = "approle", scope = { role = "missing" } } }') }
    daemon:secret("vault-token", vault("POST", "auth/token/create", { policies = { "lunette" } }).auth.client_token)
    daemon:secret("secret-id", vault("POST", "auth/approle/role/lunette/secret-id").data.secret_id)
  end)

  for _, way in ipairs { "token", "approle" } do
    it("gives psql a password that is dead when the job ends, by " .. way, function()
      local agent = daemon:agent()
      -- The job gives its password away on purpose, so that the spec can try it.
      local action = agent:call(way, { script = ([[psql -h db.test -p %d -Atc 'select current_user' postgres
        echo "$PGPASSWORD"; echo "$PGPASSWORD" | rev; echo .; sleep 300]]):format(database.port) },
          { stream = true, wait = 3 })
      local user, reversed = agent:streamed(action, "stdout"):match("^(v%-.-)\n%[REDACTED:%a+%]\n(.-)\n%.\n$")
      assert.is_true(can_log_in(user, reversed:reverse()))
      agent:request("action.cancel", { id = action.id })
      assert.is_false(can_log_in(user, reversed:reverse()))
      local lease = daemon:show(action.id).leases[1]
      assert.same({ "database/creds/reader", 1200, "revoked" }, { lease.audience, lease.lifetime, lease.revocation })
    end)
  end

  it("leaves no login behind when the second step of a minting fails", function()
    local before = #vault("LIST", "auth/token/accessors").data.keys
    local action = expect.ends(daemon:agent():call("no_role", { script = "true" }), "denied", "credential_unavailable")
    local lease = daemon:show(action.id).leases[1]
    expect.contains(lease.detail, "unknown role")
    assert.same({ "revoked", before }, { lease.revocation, #vault("LIST", "auth/token/accessors").data.keys })
  end)
end)

describe("MinIO's STS", function()
  it("lets a job use the granted prefix and no other, with keys that it never has", function()
    local port, password, home = servers.free_port(), files.random_hex(32), files.temporary()
    files.write_tree(home, { ["certs/public.crt"] = files.read(servers.tls.certificate),
      ["certs/private.key"] = files.read(servers.tls.key) })
    servers.await_port(port, process.start({ BIN .. "minio", "server", "--quiet", "--certs-dir", home .. "/certs",
      "--address",
      "127.0.0.1:" .. port, home .. "/data" },
        { env = { HOME = home, MINIO_ROOT_USER = "admin", MINIO_ROOT_PASSWORD = password,
      MINIO_UPDATE = "off", MINIO_BROWSER = "off", MINIO_CALLHOME_ENABLE = "off" } }))
    local fill = { s3 = "https://api.test:" .. port }
    local daemon = lunette.serve { policy = servers.hosts("api.test") .. lunette.ALLOW_ALL .. servers.fill([[
      credential "root" { secret = "minio", key_id = "admin", hosts = "api.test", inject = "sigv4" }
      credential "reports" { provider = "aws_sts", url = "$s3", role = "arn:aws:iam::1:role/any", key_id = "admin",
        secret = "minio", hosts = "api.test" }
      capability "admin_put" { effect = "execute", input = { path = types.path() }, job = function(args)
        return { request = { method = "PUT", url = "$s3/" .. url.path(args.path), credential = "root" } }
      end }
      capability "s3" { effect = "read", input = { script = types.string(), customer = types.name() },
        job = function(args)
        return { argv = { "sh", "-c", args.script },
          egress = { { url = "$s3/**", credential = { name = "reports", scope = {
          bucket = "reports", prefix = args.customer,
            actions = { "s3:GetObject", "s3:PutObject", "s3:ListBucket" } } } } } }
      end }]], fill) }
    daemon:secret("minio", password)
    local agent = daemon:agent()
    loop.await("the bucket", function() return agent:call("admin_put", { path = "reports" }).status == "ok" end)
    expect.ok(agent:call("admin_put", { path = "reports/acme-rival/plan" }))
    local action = agent:call("s3", { customer = "acme", script = servers.fill([[exec /usr/bin/python3 - <<'END'
import os, botocore.session, botocore.exceptions
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
s3, data = botocore.session.get_session().create_client("s3", "us-east-1", endpoint_url="$s3"), os.urandom(3 << 20)
s3.put_object(Bucket="reports", Key="acme/q 1+ü.bin", Body=data)
print(s3.get_object(Bucket="reports", Key="acme/q 1+ü.bin")["Body"].read() == data)
print(s3.list_objects_v2(Bucket="reports", Prefix="acme/")["KeyCount"], flush=True)
for attempt in (lambda: s3.get_object(Bucket="reports", Key="acme-rival/plan"),
  lambda: s3.list_objects_v2(Bucket="reports"),
                lambda: s3.delete_object(Bucket="reports", Key="acme/q 1+ü.bin")):
    try: attempt()
    except botocore.exceptions.ClientError as error: print(error.response["Error"]["Code"], flush=True)
os.system("echo plain >note; curl -sSf -T note $s3/reports/acme/note; curl -sS $s3/reports/acme/note")
os.system("env | grep -c AWS_SESSION")
END]], fill) })
    assert.equal("True\n1\nAccessDenied\nAccessDenied\nAccessDenied\nplain\n0\n", expect.ok(action))
    local lease = daemon:show(action.id).leases[1]
    assert.same({ "acme", 900, "none" }, { lease.scope.prefix, lease.lifetime, lease.revocation })
  end)
end)

describe("oidc-provider", function()
  it("issues a token for the job's scope by client credentials, which is dead afterwards", function()
    local port, secret = servers.free_port(), "a+b/c:d%20 " .. files.random_hex(32)
    local server = process.start({ "node", "spec/support/oidc_server.mjs", lunette.build .. "/peers", port,
      servers.tls.certificate, servers.tls.key }, { env = { CLIENT_SECRET = secret } })
    servers.await_port(port, server)
    local daemon = lunette.serve { policy = servers.hosts("api.test") .. lunette.ALLOW_ALL .. servers.fill([[
      for _, way in ipairs { "basic", "post" } do
        credential (way) { provider = "oauth", token_url = "$api/token", revoke_url = "$api/token/revocation",
          client_id = way, client_auth = way, secret = "client", scopes = { "read", "write" }, hosts = "api.test" }
        use "http" { base = "$api", credential = way }.get (way) { path = "/resource", scope = { "read" } }
      end]], { api = "https://api.test:" .. port }) }
    daemon:secret("client", secret)
    for _, way in ipairs { "basic", "post" } do
      server.stdout = ""
      local action = daemon:agent():call(way)
      expect.ok(action)
      local token, lease = loop.await("the token", function() return server.stdout:match("token (%S+)\n") end),
        daemon:show(action.id).leases[1]
      assert.same({ "read", 321, { "read" }, "revoked" },
        { action.result.body, lease.lifetime, lease.scope, lease.revocation })
      assert.equal("dead", process.output { "curl", "-sS", "--cacert", servers.tls.ca, "-H",
        "Authorization: Bearer " .. token,
        ("https://localhost:%d/resource"):format(port) })
    end
    daemon:secret("client", "wrong")
    expect.contains(daemon:agent():call("basic").message, "status 401")
  end)
end)
