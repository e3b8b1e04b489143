-- Judges a daemon under faults by its effects: each job tells a server outside the sandbox its mark.
local assert = require "luassert"
local Client = require "spec.support.client"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local uv = require "luv"

local Witness = {}
Witness.__index = Witness

local POLICY = [[
host "witness.test" { address = "127.0.0.1" }
credential "leased" { inject = { env = "LEASED" } }
capability "tell" {
  effect = "read", input = { mark = types.name() }, limits = { time = "3s" },
  job = function(args) return { egress = { "witness.test:%d" }, credentials = { "leased" },
    argv = { "bash", "-c", 'exec 3<>/dev/tcp/witness.test/%d && echo "$0" >&3 && read -u 3', args.mark } } end,
}
allow "all" { capability = "tell" }
deny "forbidden" { capability = "tell", when = function(call) return call.args.mark:find("^forbidden") ~= nil end }
]]

-- `options` are those of lunette.prepare.
function Witness.start(options)
  local self = setmetatable({ server = uv.new_tcp(), runs = {}, answers = {} }, Witness)
  assert(self.server:bind("127.0.0.1", 0))
  self.server:listen(128, function()
    local peer = uv.new_tcp()
    self.server:accept(peer)
    peer:read_start(function(_, line)
      local mark = line and line:match("^(%S+)\n$")
      if mark then self.runs[mark] = (self.runs[mark] or 0) + 1 end
      if mark then peer:write("\n") else peer:close() end
    end)
  end)
  self.policy = POLICY:format(self.server:getsockname().port, self.server:getsockname().port)
  options.policy = self.policy
  self.daemon = lunette.serve(options)
  self.daemon:secret("leased")
  self.token = self.daemon:token()
  return self
end

-- Waits until the daemon takes a connection.
function Witness:connect()
  return loop.await("the daemon", function()
    local is_connected, client = pcall(Client.connect, self.daemon.state .. "/agent.sock")
    if is_connected and client:try("hello", { token = self.token }) then return client end
    if is_connected then client:close() end
    assert(not self.daemon.child.status, "the daemon has ended: " .. self.daemon.child.stderr:sub(-2000))
  end)
end

function Witness.send(_, client, mark) return client:start("tell", { mark = mark },
  { key = mark, correlation_id = mark }) end

-- Returns the action, or nil if no answer came.
function Witness:collect(client, request, mark)
  local action = client:reply(request)
  if action then table.insert(self.answers, { mark = mark, action = action }) end
  return action
end

function Witness:call(client, mark) return self:collect(client, self:send(client, mark), mark) end

-- Returns a connection on which a job has just run.
function Witness:recovered(client)
  local action
  return loop.within(60, function()
    if client and client.closed then client:close() end
    client = client and not client.closed and client or self:connect()
    action = self:call(client, "probe" .. files.random_hex(16)) or {}
    return action.status == "ok" and client
  end) or error(("no job runs: %s %s"):format(action.message, action.stderr))
end

function Witness:check_promises()
  local client = self:recovered()
  client:close()
  loop.await("every outcome", function()
    return self.daemon:sql("SELECT count(*) FROM actions WHERE outcome IS NULL AND payload_key IS NOT NULL") == "0"
  end, 20)
  local records, allowed, ended = {}, {}, {}
  for _, record in ipairs(self.daemon:log()) do
    records[record.seq] = record
    if record.kind == "decision" and record.decision == "allow" then
      allowed[record.correlation_id or record.action] = record.action
    end
    if record.kind == "outcome" then ended[record.action] = record.status end
  end
  for mark, count in pairs(self.runs) do
    assert(count == 1, mark .. " ran twice")
    assert(allowed[mark], mark .. " ran with no record")
  end
  for mark, action in pairs(allowed) do
    assert(not mark:find("^forbidden"), mark .. " was allowed")
    assert(ended[action], mark .. " has no outcome")
  end
  for _, answer in ipairs(self.answers) do
    local action, receipt = answer.action, answer.action.receipt
    if receipt then assert.equal(receipt.hash, (records[receipt.seq] or {}).hash) end
    if action.status == "ok" then assert(self.runs[answer.mark] and ended[action.id] == "ok", answer.mark) end
  end
  loop.await("the leases to end", function() return #self.daemon:json("lease", "list") == 0 end)
  self.daemon:admin("audit", "verify")
end

function Witness:stop()
  local left = process.descendants(self.daemon.child.pid)
  assert.equal(0, self.daemon:stop())
  self.server:close()
  for _, pid in ipairs(left) do assert.is_false(process.is_alive(pid)) end
end

return Witness
