-- Headless Chromium, driven over its DevTools pipe with real key and mouse events.
local files = require "spec.support.files"
local json = require "dkjson"
local loop = require "spec.support.loop"
local process = require "spec.support.process"
local uv = require "luv"

local Browser = {}
Browser.__index = Browser

local FLAGS = { "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
  "--disable-component-update", "--disable-sync", "--no-proxy-server", "--hide-scrollbars", "--remote-debugging-pipe",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1" }
local KEY_CODES = { Enter = 13, Tab = 9 }

function Browser:hear(message)
  local params = message.params
  if message.id then
    self.replies[message.id] = message
  elseif message.method == "Network.requestWillBeSent" then
    self.origins[params.request.url:match("^%a+://[^/]+") or params.request.url] = true
  elseif message.method == "Runtime.exceptionThrown" or message.method == "Page.javascriptDialogOpening"
    or message.method == "Log.entryAdded" and params.entry.source == "security" then
    table.insert(self.complaints, json.encode(params))
  end
end

function Browser:send(method, params)
  local id = self.sent + 1
  self.sent = id
  self.input:write(json.encode { id = id, method = method, params = params, sessionId = self.session } .. "\0")
  local reply = loop.await(method, function() return self.replies[id] end)
  self.replies[id] = nil
  return reply.result, reply.error
end

function Browser.start()
  local self = setmetatable({ sent = 0, replies = {}, origins = {}, complaints = {}, input = uv.new_pipe() }, Browser)
  local output, home, unread = uv.new_pipe(), files.temporary(), {}
  local args = process.joined(FLAGS, { "--user-data-dir=" .. home, process.is_root and "--no-sandbox" or nil })
  self.handle, self.pid = assert(uv.spawn("chromium",
    { args = args, env = { "HOME=" .. home, "PATH=" .. os.getenv("PATH") },
    stdio = { nil, nil, nil, self.input, output } }, function() self.has_ended = true end))
  process.running[self] = true
  output:read_start(function(_, data)
    for piece, ending in (data or ""):gmatch("([^\0]*)(\0?)") do
      unread[#unread + 1] = piece
      if ending ~= "" then
        self:hear((json.decode(table.concat(unread))))
        unread = {}
      end
    end
  end)
  local target = self:send("Target.createTarget", { url = "about:blank" })
  self.session = self:send("Target.attachToTarget", { targetId = target.targetId, flatten = true }).sessionId
  for _, domain in ipairs { "Page", "Runtime", "Network", "Log" } do self:send(domain .. ".enable") end
  self:emulate(1280, 860, "light")
  return self
end

function Browser:stop()
  self.session = nil
  self.input:close()
  loop.await("Chromium to end", function() return self.has_ended end)
  process.running[self] = nil
end

function Browser:emulate(width, height, scheme)
  self:send("Emulation.setDeviceMetricsOverride",
    { width = width, height = height, deviceScaleFactor = 1, mobile = false })
  self:send("Emulation.setEmulatedMedia", { features = { { name = "prefers-color-scheme", value = scheme } } })
end

function Browser:open(url) self:send("Page.navigate", { url = url }) end

-- Nil while the page is between documents.
function Browser:value(expression)
  local result = self:send("Runtime.evaluate", { expression = expression, returnByValue = true })
  return result and result.result.value
end

function Browser:text() return self:value("document.body.innerText") or "" end

function Browser:await_text(part)
  assert(loop.within(20, function() return self:text():find(part, 1, true) end),
    ("no %q in: %s"):format(part, self:text()))
  return self:text()
end

-- Clicks the last usable link or button whose text or label starts so.
function Browser:click(label)
  local place = loop.await("a control named " .. label, function()
    return self:value(([[(() => {
      const node = [...document.querySelectorAll("a, button")].findLast((each) => !each.matches(":disabled") &&
        each.checkVisibility() && (each.ariaLabel ?? each.innerText).startsWith(%s));
      node?.scrollIntoView({ block: "center" });
      const box = node?.getBoundingClientRect();
      return box && { x: box.x + box.width / 2, y: box.y + box.height / 2 };
    })()]]):format(json.encode(label)))
  end, 20)
  for _, type in ipairs { "mousePressed", "mouseReleased" } do
    self:send("Input.dispatchMouseEvent", { type = type, x = place.x, y = place.y, button = "left", clickCount = 1 })
  end
end

function Browser:press(key)
  local text = key == "Enter" and "\r" or #key == 1 and key or nil
  self:send("Input.dispatchKeyEvent",
    { type = "keyDown", key = key, text = text, windowsVirtualKeyCode = KEY_CODES[key] })
  self:send("Input.dispatchKeyEvent", { type = "keyUp", key = key, windowsVirtualKeyCode = KEY_CODES[key] })
end

function Browser:enter(text) self:send("Input.insertText", { text = text }) end

function Browser:tab_to(label)
  loop.await("the focus on " .. label, function()
    self:press("Tab")
    return self:value("document.activeElement.ariaLabel ?? document.activeElement.innerText") == label
  end, 20)
end

function Browser:screenshot(path)
  files.write(path, process.output({ "base64", "-d" }, { stdin = self:send("Page.captureScreenshot").data }))
end

return Browser
