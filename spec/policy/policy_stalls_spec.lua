local expect = require "spec.support.expect"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local policy_worker = require "spec.support.policy_worker"
local uv = require "luv"

local POLICY = lunette.shell("sh", "", [[output = function(output)
  if output.stdout == "slow" then table.move({}, 1, 1 << 60, 2) end
  return { stdout = output.stdout == "large" and ("x"):rep(4 << 20) or output.stdout }
end,]]) .. lunette.ALLOW_ALL .. [[
local runs, ballast = 0, {}
for index = 1, 20000 do ballast[index] = { 0 } end
local WORK = {
  quick = function() end,
  moderate = function() for _ = 1, 400000 do end end,
  counting = function() while true do end end,
  library = function() table.move({}, 1, 1 << 60, 2) end,
  writing = function()
    local made = {}
    for round = 1, 20 do
      for index, cell in ipairs(ballast) do cell[1], made[index] = cell[1] + 1, round end
    end
    for index, cell in ipairs(ballast) do assert(cell[1] == 20 and made[index] == 20, "a write was lost") end
  end,
}
deny "work" { when = function(call)
  runs = runs + 1
  WORK[call.args.script]()
  return runs ~= 1 or (call.args.script ~= "writing" and ballast[1][1] + ballast[20000][1] ~= 0)
end }
redact "pin" { find = "PIN[0-9]{4}", check = function(text) return (WORK[text] or WORK.quick)() == nil end }
]]

local function decide(script)
  return { "decide", { agent = "bot", team = "t", environment = "e", capability = "sh", args = { script = script } } }
end

local function match(text) return { "match", { rule = "pin", text = text } } end

local function shape(stdout) return { "shape", { capability = "sh", output = { status = "ok", stdout = stdout } } } end

describe("the policy worker", function()
  local worker
  before_each(function() worker = policy_worker.load(POLICY) end)
  after_each(function() uv.kill(worker.pid, "sigkill") end)

  for kind, case in pairs {
    ["a rule that loops"] = { decide("counting"), "policy.lua:%d+: the policy ran" },
    ["a rule in a library function"] = { decide("library"), "policy.lua:%d+: the policy ran for more than 200 ms" },
    ["an output function"] = { shape("slow"), "more than 200 ms" },
    ["a redact rule's check"] = { match("library"), "more than 200 ms" },
  } do
    it("answers a quick request before " .. kind .. ", which still meets its budget", function()
      local slow, quick = worker:send(case[1], decide("quick"))
      assert.equal("allow", worker:reply(quick).decision)
      assert.matches(case[2], select(2, worker:reply(slow)))
      assert.same({ quick, slow }, { table.unpack(worker.order, 2) })
    end)
  end

  it("answers a request of a few milliseconds before those that take their whole budget", function()
    local _, _, moderate = worker:send(decide("library"), decide("library"), decide("moderate"))
    assert.equal("allow", worker:reply(moderate).decision)
    assert.equal(moderate, worker.order[2])
  end)

  it("answers in the middle of a replay", function()
    local msgpack, decisions = require "lunette_client.msgpack", {}
    for index = 1, 2 do
      decisions[index] = { record = msgpack.bin(msgpack.encode { data = decide("")[2] }),
        request = msgpack.bin(msgpack.encode { args = { script = "library" }, verdict = { decision = "allow" } }) }
    end
    local before, replay = worker:ticks(), worker:send { "replay", { decisions = decisions } }
    loop.await("the replay to be under way", function() return worker:ticks() > before + 2 end)
    local ping = worker:send { "ping", {} }
    assert.equal(2, worker:reply(replay).replayed)
    assert.same({ ping, replay }, { table.unpack(worker.order, 2) })
  end)

  it("shows a suspended run's writes to no other, loses none of them, and ends it under a flood", function()
    local slow, flood = { worker:send(decide("writing"), decide("writing")) }, { decide("moderate") }
    for index = 2, 50 do flood[index] = decide("quick") end
    local open = { worker:send(table.unpack(flood)) }
    repeat
      local answered = open
      open = { worker:send(table.unpack(flood)) }
      for _, id in ipairs(answered) do assert.equal("allow", assert(worker:reply(id)).decision) end
    until worker.replies[slow[1]] and worker.replies[slow[2]] or worker.last_id > 100000
    for _, id in ipairs(slow) do
      assert.is_not_nil(worker.replies[id])
      assert.equal("allow", assert(worker:reply(id)).decision)
    end
    assert.is_true(worker.order[2] > slow[2])
  end)

  it("answers matches while nobody reads a large reply", function()
    local matches = worker:serve_matches()
    worker.pipe:read_stop()
    local large = worker:send(shape("large"))
    for _ = 1, 200 do assert.is_true(matches:ask(match("PIN1234")).is_match) end
    worker:listen()
    assert.equal(4 << 20, #worker:reply(large).shaped.stdout)
  end)

  it("lets matches and decisions take turns", function()
    local matches, many_matches, many_decisions = worker:serve_matches(), {}, {}
    for index = 1, 20000 do many_matches[index], many_decisions[index] = match("PIN1234"), decide("quick") end
    matches:ask(match("PIN1234"))
    matches:send(table.unpack(many_matches))
    worker:ask(decide("quick"))
    assert.is_true(#matches.order < #many_matches)
    loop.await("the matches", function() return #matches.order > #many_matches end)
    worker:send(table.unpack(many_decisions))
    matches:ask(match("PIN1234"))
    assert.is_true(#worker.order < #many_decisions)
  end)
end)

describe("a budget of time", function()
  local SLOW_POLICY = "table.move({}, 1, 50000000, 2)\n" .. lunette.SHELL_POLICY

  local function await_load(worker, load)
    local before = worker:ticks()
    loop.await("the load to be under way", function() return worker:ticks() > before + 15 end)
    assert.is_nil(worker.replies[load])
  end

  it("does not run while the worker gets no processor", function()
    local worker = policy_worker.start()
    local load = worker:send { "load", policy_worker.bundle(SLOW_POLICY) }
    await_load(worker, load)
    uv.kill(worker.pid, "sigstop")
    loop.sleep(5.1)
    assert.is_nil(worker.replies[load])
    uv.kill(worker.pid, "sigcont")
    assert.same({}, worker:reply(load).problems)
  end)

  it("stops a reload that runs away, which has a lower priority than the decisions after it", function()
    local function priorities(worker)
      local found = {}
      for index, task in ipairs(files.list("/proc/" .. worker.pid .. "/task")) do
        local stat = files.read(("/proc/%d/task/%s/stat"):format(worker.pid, task))
        found[index] = stat:match("%) %S" .. (" %S+"):rep(15) .. " (%S+)") - uv.os_getpriority(0)
      end
      table.sort(found)
      return found
    end
    local worker = policy_worker.start()
    local load = worker:send { "reload", policy_worker.bundle("table.move({}, 1, 1 << 60, 2)") }
    await_load(worker, load)
    assert.same({ 0, math.min(5, 19 - uv.os_getpriority(0)) }, priorities(worker))
    loop.await("the budget", function() return worker.replies[load] end, 240)
    expect.contains(worker:reply(load).problems[1].message, "more than 5000 ms")
    assert.same({ 0 }, priorities(worker))
  end)
end)

describe("an agent's slow rules", function()
  it("do not get the worker killed when it has little of the processor", function()
    local daemon = lunette.serve { policy = POLICY }
    local agent, worker = daemon:agent(), daemon:worker("policy")
    local request = agent:start("sh", { script = "library" })
    for _ = 1, 12 do
      loop.sleep(0.005)
      uv.kill(worker, "sigstop")
      loop.sleep(0.2)
      uv.kill(worker, "sigcont")
    end
    expect.contains(daemon:show(agent:reply(request).id).request.policy_failure, "more than 200 ms")
  end)

  it("do not delay another agent's call", function()
    local daemon = lunette.serve { policy = POLICY }
    local slow, other = daemon:agent("slow"), daemon:agent("other")
    for _ = 1, 4 do slow:start("sh", { script = "library" }) end
    slow:request("api.info")
    assert.equal("allow", other:decide("sh", { script = "quick" }).decision)
    assert.equal("other", daemon:log("decision")[1].agent)
  end)
end)
