-- The console, in a real browser. With LUNETTE_SCREENSHOTS set to a folder, it leaves a picture of each page there.
local Browser = require "spec.support.browser"
local expect = require "spec.support.expect"
local files = require "spec.support.files"
local loop = require "spec.support.loop"
local lunette = require "spec.support.lunette"
local web = require "spec.support.web"

local POLICY = [[
workspace "shop" { path = "../shop", labels = "private" }
use "changes" { }
use "files" { }
ask "reviewed-changes" { effect = "execute", approvers = "security" }
console "rights" { view = "security", stop = "security" }
]] .. lunette.shell("run_tests", 'workspace = "shop", mode = "scratch", artifacts = "*.xml"') .. lunette.ALLOW_ALL

local OLD = [[
def total(cart):
    amount = sum(item.price * item.count for item in cart.items)
    if cart.coupon:
        amount -= cart.coupon.value
    return amount
]]
local NEW = OLD:gsub("    if cart.coupon:\n[^\n]*", "    if cart.coupon and not cart.coupon.expired:\n"
  .. "        amount = max(0, amount - cart.coupon.value)")
local MARKUP = '<img src=x onerror=alert(1)><b id="injected">bold'

describe("the console", function()
  local daemon, agent, browser, token
  local function open(place) browser:open(web.origin(daemon) .. "/#/" .. place) end
  local function sign_in(with)
    browser:await_text("Your user token")
    browser:enter(with)
    browser:press("Enter")
  end
  local function propose(path, content, intent)
    local written = agent:call("write_file", { repo = "shop", path = path, content = content })
    expect.ok(written)
    return agent:call("apply_change", { change = written.change.id }, { intent = intent }).id
  end
  local function look(name)
    for _, view in ipairs { { 390, 844, "light" }, { 1280, 860, "dark" }, { 1280, 860, "light" } } do
      browser:emulate(table.unpack(view))
      assert.is_true(browser:value("document.documentElement.scrollWidth") <= view[1], name)
      if os.getenv("LUNETTE_SCREENSHOTS") then
        loop.sleep(0.7)
        browser:screenshot(("%s/%s-%d-%s.png"):format(os.getenv("LUNETTE_SCREENSHOTS"), name, view[1], view[3]))
      end
    end
  end

  lazy_setup(function()
    daemon = lunette.serve { policy = POLICY, flags = web.FLAGS, files = { ["shop/cart.py"] = OLD } }
    agent, token, browser = daemon:agent("fixer"), select(2, daemon:person("reviewer", "security")), Browser.start()
  end)
  after_each(function()
    assert.same({}, browser.complaints)
    assert.same({ [web.origin(daemon)] = true }, browser.origins)
  end)
  lazy_teardown(function()
    browser:stop()
    daemon:stop()
  end)

  it("refuses an agent's token, and lets a person in", function()
    open("")
    sign_in(daemon:token("fixer"))
    browser:await_text("not the token of a user")
    look("sign-in")
    sign_in(token)
    browser:await_text("All clear")
    assert.same({ "", false }, { browser:value("document.cookie"),
      browser:value(("JSON.stringify(localStorage).includes(%q)"):format(token)) })
  end)

  it("shows a change as it arrives, applies it once approved, and finds it in the history", function()
    local id = propose("cart.py", NEW, "An expired coupon still lowers the total, and can make it negative.")
    browser:await_text("cart.coupon.expired")
    look("inbox")
    assert.equal(OLD, files.read(daemon.home .. "/shop/cart.py"))
    browser:click("Approve")
    expect.ok(agent:request("action.wait", { id = id }))
    assert.equal(NEW, files.read(daemon.home .. "/shop/cart.py"))
    browser:click("History")
    browser:await_text("write_file")
    browser:press("/")
    browser:enter("apply reviewer")
    browser:press("Enter")
    loop.await("the search", function() return browser:text():find("apply_change")
      and not browser:text():find("write_file") end)
    browser:click("Action " .. id)
    assert.matches("fixer.*reviewed%-changes.*reviewer", browser:await_text("reviewed-changes"))
    look("action")
  end)

  it("shows markup in an argument, a file name and output as text, and can be used by keyboard", function()
    local id = propose(MARKUP, MARKUP .. "\u{202E}\n", MARKUP)
    open("inbox/" .. id)
    assert.is_true(select(2, browser:await_text("\\u{202e}"):gsub(MARKUP:gsub("%p", "%%%0"), "")) >= 3)
    assert.is_false(browser:value("!!document.querySelector('#injected, main img')"))
    browser:tab_to("Reason")
    browser:enter("not like this")
    browser:tab_to("Reject")
    browser:press("Enter")
    expect.contains(expect.ends(agent:request("action.wait", { id = id }), "denied", "approval_rejected").message,
      "not like this")
    local script = ("echo '%s' | tr b B; echo > '<i id=injected>.xml'"):format(MARKUP)
    open("actions/" .. agent:call("run_tests", { script = script }).id)
    for _, part in ipairs { MARKUP:gsub("b", "B"), script, "<i id=injected>.xml" } do browser:await_text(part) end
    assert.is_false(browser:value("!!document.querySelector('#injected, main img')"))
    look("command")
  end)

  it("draws the calls, the policy and the events", function()
    for _ = 1, 37 do agent:call("missing") end
    for place, pattern in pairs { overview = "capability_not_enabled%s+37", history = "missing",
      policy = "apply_change.*" .. daemon:log("policy")[1].revision:sub(1, 8), events = "reviewer" } do
      open(place)
      assert(loop.within(20, function() return browser:text():find(pattern) end), browser:text())
      look(place)
    end
  end)

  it("lists sessions with their labels, and stops one after asking", function()
    open("sessions")
    browser:await_text("private")
    look("sessions")
    browser:click("Stop session")
    browser:await_text("Running jobs are killed")
    expect.ok(agent:call("run_tests", { script = "true" }))
    browser:click("Stop")
    browser:await_text("Stops in force")
    expect.ends(agent:call("run_tests", { script = "true" }), "denied", "stopped")
  end)

  it("signs out, and tells someone without the right how it is given", function()
    open("history")
    browser:click("Sign out")
    sign_in(select(2, daemon:person("visitor", "guests")))
    expect.lacks(browser:await_text("Your groups may not view this"), "fixer")
  end)
end)
