local expect = require "spec.support.expect"
local files = require "spec.support.files"
local json = require "dkjson"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local servers = require "spec.support.servers"
local uv = require "luv"

local PEERS = lunette.build .. "/peers"
local N8N = { PEERS .. "/node24/bin/node", PEERS .. "/n8n/node_modules/n8n/bin/n8n" }

local POLICY = lunette.shell("sh") .. lunette.ALLOW_ALL .. [[
host "n8n.test" { address = "127.0.0.1", cleartext = true }
credential "greeter" { hosts = "n8n.test", inject = { header = "X-Key" } }
use "n8n" { base = "http://n8n.test:$port" }.workflows {
  greet = { credential = "greeter", payload = { name = types.name() } },
  without_key = { path = "greet" },
}
]]

-- A webhook, whose workflow has n8n's MCP client node call Lunette back.
local WORKFLOW = [=[{"id": "greet", "name": "greet", "active": false, "settings": {}, "nodes": [
  {"name": "Hook", "id": "1", "type": "n8n-nodes-base.webhook", "typeVersion": 2, "position": [0, 0],
    "webhookId": "hook", "credentials": {"httpHeaderAuth": {"id": "key", "name": "key"}}, "parameters": {
    "httpMethod": "POST", "path": "greet", "authentication": "headerAuth", "responseMode": "lastNode"}},
  {"name": "Lunette", "id": "2", "type": "@n8n/n8n-nodes-langchain.mcpClient", "typeVersion": 1, "position": [1, 0],
    "credentials": {"httpBearerAuth": {"id": "token", "name": "token"}}, "parameters": {"endpointUrl": "$url",
    "serverTransport": "httpStreamable", "authentication": "bearerAuth", "inputMode": "json",
    "tool": {"__rl": true, "mode": "id", "value": "sh"},
    "jsonInput": "={\"script\": \"echo hello {{ $json.body.name }}\"}"}}],
  "connections": {"Hook": {"main": [[{"node": "Lunette", "type": "main", "index": 0}]]}}}]=]

describe("a real n8n", function()
  it("runs a workflow for invoke_workflow, whose MCP client node uses a tool of Lunette's", function()
    local database, port, home = servers.postgres(), servers.free_port(), files.temporary()
    local daemon = lunette.serve { policy = servers.fill(POLICY, { port = port }), flags = { "--http", "127.0.0.1:0" } }
    local options = { seconds = 300, cwd = home, env = { HOME = home, PATH = PEERS .. "/node24/bin:/usr/bin:/bin",
      N8N_DIAGNOSTICS_ENABLED = "false", N8N_VERSION_NOTIFICATIONS_ENABLED = "false", N8N_TEMPLATES_ENABLED = "false",
      N8N_COMMUNITY_PACKAGES_ENABLED = "false", N8N_DISABLED_MODULES = "mcp-registry",
      N8N_LISTEN_ADDRESS = "127.0.0.1", N8N_PORT = port,
      DB_TYPE = "postgresdb", DB_POSTGRESDB_HOST = "127.0.0.1", DB_POSTGRESDB_PORT = database.port,
      DB_POSTGRESDB_DATABASE = "postgres", DB_POSTGRESDB_USER = "admin", DB_POSTGRESDB_PASSWORD = database.password } }
    files.write_tree(home, { ["workflow.json"] = servers.fill(WORKFLOW,
      { url = daemon.child.stderr:match("http://%S+") }),
      ["credentials.json"] = json.encode {
        { id = "key", name = "key", type = "httpHeaderAuth",
          data = { name = "X-Key", value = daemon:secret("greeter") } },
        { id = "token", name = "token", type = "httpBearerAuth", data = { token = daemon:token("n8n") } } } })
    for _, words in ipairs { { "import:credentials", "--input=credentials.json" },
      { "import:workflow", "--input=workflow.json" }, { "publish:workflow", "--id=greet" } } do
      process.output(process.joined(N8N, words), options)
    end
    local n8n = process.start(process.joined(N8N, { "start" }), options)
    finally(function()
      uv.kill(n8n.pid, "sigterm")
      process.finish(n8n)
      daemon:stop()
    end)
    loop.await("n8n", function() return n8n.stdout:find("Editor is now accessible") or n8n.status end, 300)
    assert(not n8n.status, n8n.stdout .. n8n.stderr)
    local agent = daemon:agent()
    -- It registers its webhooks after it has begun to listen.
    assert.equal(403, loop.await("the webhook", function()
      loop.sleep(0.5)
      local status = agent:call("invoke_workflow", { workflow = "without_key" }).result.status
      return status ~= 404 and status
    end))
    local action = agent:call("invoke_workflow", { workflow = "greet", payload = { name = "shop" } })
    assert(action.status == "ok", json.encode(action) .. n8n.stdout:sub(-2000))
    expect.contains(action.result.json.content[1].text, "hello shop\n")
    local outcomes = daemon:log("outcome")
    assert.equal("n8n", outcomes[#outcomes - 1].agent)
end)
end)
