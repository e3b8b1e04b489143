local lunette = require "spec.support.lunette"
local process = require "spec.support.process"

local AGENT = [[
const Session = require("msgpack5rpc");
const socket = require("net").connect(process.argv[1]);
const session = new Session();
session.attach(socket, socket);
session.request("hello", [{ token: process.argv[2] }], () => {
  session.request("call", [{ capability: "sh", args: { script: "echo from node" } }], (error, action) => {
    process.stdout.write(`${error} ${action.status} ${action.stdout}`);
    socket.destroy();
  });
});
]]

describe("npm's msgpack5rpc", function()
  it("completes a call unchanged", function()
    local daemon = lunette.serve()
    assert.equal("null ok from node\n",
      process.output({ "node", "-e", AGENT, daemon.state .. "/agent.sock", daemon:token() },
      { env = { NODE_PATH = lunette.build .. "/peers/node_modules" } }))
  end)
end)
