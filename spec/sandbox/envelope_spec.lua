local expect = require "spec.support.expect"
local files = require "spec.support.files"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local trees = require "spec.support.trees"

-- The digest of each msgpack bin under the key "body".
local function digests_of_bodies(bytes)
  local digests = {}
  for kind, at in bytes:gmatch("\xa4body([\xc4-\xc6])()") do
    local body = (">s" .. (1 << kind:byte() - 0xc4)):unpack(bytes, at)
    digests[#digests + 1] = process.output({ "sha256sum" }, { stdin = body }):match("%x+")
  end
  return digests
end

describe("the envelope's digest on record", function()
  it("is that of the bytes which the launcher received, also with a change or a network", function()
    local trace = files.temporary() .. "/received"
    local daemon = lunette.serve {
      program = lunette.preloading("launcher", lunette.build .. "/spec/libsocket_trace.so", "SOCKET_TRACE=" .. trace),
      policy = trees.POLICY .. lunette.shell("online", 'egress = { "example.test:443" }')
        .. 'workspace "shop" { path = "../shop" }',
      files = { ["shop/file"] = "old" } }
    local agent = daemon:agent()
    local change = trees.edit(agent, "echo new > file")
    expect.ok(agent:call("look", { script = "true", base = change.id }))
    expect.ok(agent:call("apply_change", { change = change.id }))
    expect.ok(agent:call("online", { script = "true" }))
    local recorded = {}
    for index, record in ipairs(daemon:log("decision")) do recorded[index] = record.envelope end
    assert.equal(4, #recorded)
    assert.same(recorded, digests_of_bodies(files.read(trace)))
  end)
end)
