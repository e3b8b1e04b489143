local files = require "spec.support.files"
local process = require "spec.support.process"
local servers = require "spec.support.servers"
local tour = require "spec.support.client_tour"

local AGENT = [[
import { Client, toolDefinitions } from "lunette-client";
const client = new Client();
const sh = (script, more) => client.call("sh", { script }, more);
let streamed = "";
const first = await sh("echo hi; yes ! | head -c 3000000 > big", { onOutput: (_, data) => { streamed += data; } });
const opened = await client.openSession({ capabilities: ["other"] });
const child = new Client({ token: opened.token });
const narrowed = (await child.call("sh")).code;
child.close();
await client.closeSession(opened.session);
console.log(JSON.stringify({ streamed, stdout: first.stdout, narrowed,
  artifact: (await client.artifact(first.id, "big")).length,
  waited: (await client.wait((await sh("sleep 0.1", { wait: 0 })).id)).status,
  cancelled: (await client.cancel((await sh("sleep 99", { wait: 0 })).id)).code,
  decision: (await client.decide("sh", { script: "" })).decision,
  tool: toolDefinitions(await client.capabilities(), "openai")[0].function.name }));
console.log((await sh(process.env.SLEEP)).code);
client.close();
]]

-- npm needs the machine's own settings to find its cache, which `./dev test interop` has filled.
local function install(script, folder)
  process.output({ "sh", "-ec", 'cp -r clients "$1"; cd "$1"; ' .. script, "sh", folder },
    { env = require "luv".os_environ(), seconds = 300 })
end

describe("a client library, installed from its folder", function()
  it("by npm works over a Unix socket and TLS", function()
    local folder = files.write_tree(files.temporary(), { ["app/agent.mjs"] = AGENT, ["app/package.json"] = "{}" })
    install("cd app; npm_config_offline=true npm install --no-audit --no-update-notifier ../clients/typescript", folder)
    tour({ "node", folder .. "/app/agent.mjs" }, {})
    tour({ "node", folder .. "/app/agent.mjs" }, { port = servers.free_port() })
  end)

  it("by pip can be imported, with its types", function()
    local folder = files.temporary()
    install("/usr/bin/python3 -m venv --system-site-packages venv; "
      .. "venv/bin/pip -q --disable-pip-version-check install --no-index --no-build-isolation ./clients/python",
      folder)
    assert.equal("True\n", process.output { folder .. "/venv/bin/python", "-c",
      "import lunette_client, os; print(os.path.exists(lunette_client.__path__[0] + '/py.typed'))" })
  end)
end)
