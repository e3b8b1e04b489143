-- Notes that an agent keeps. The target of each capability is the namespace.

---@class memory.Options
---@field retain { agent: string?, person: string? }
---@field max_entries integer
---@field max_size string
---@field prefix string

local LONGEST = "3660d"
local KEY = types.string { min = 1, max = 256 }
local PREFIX = types.string { optional = true, max = 256, description = "Only keys that start with this" }
local FROM = types.string { optional = true, max = 256, description = "The `next` of the page before" }
local LIMIT = types.integer { min = 1, max = 1000, default = 20 }

---@param options memory.Options
local function setup(options)
  local namespaces = { "session" }
  for _, name in ipairs { "agent", "person" } do namespaces[#namespaces + 1] = options.retain[name] and name end
  for name, time in pairs(options.retain) do
    if units.seconds(time) > units.seconds(LONGEST) then
      error(("retain.%s may be at most %s"):format(name, LONGEST), 0)
    end
  end

  ---@param op string
  ---@param effect lunette.Effect
  ---@param description string
  ---@param input table<string, lunette.TypeHandle>
  local function declare(op, effect, description, input)
    input.namespace = types.enum { values = namespaces, default = "session",
      description = "Whose memory: this session's, the agent's, or that of the person it acts for" }
    capability (options.prefix .. "memory_" .. op) {
      description = description, effect = effect, input = input, target = "namespace", confidential = true,
      job = function(args)
        local retain = options.retain[args.namespace]
        if args.ttl and (units.seconds(args.ttl) < 1 or units.seconds(args.ttl) > units.seconds(retain or LONGEST)) then
          refuse_input(("Argument ttl must be from 1s to %s."):format(retain or LONGEST))
        end
        args.op, args.max_entries, args.max_size = op, options.max_entries, options.max_size
        args.ttl = op == "put" and (args.ttl or retain) or nil
        return { memory = args }
      end,
    }
  end

  declare("put", "propose", "Remember a text under a key", { key = KEY, value = types.string { max = 65536 },
    ttl = types.duration { optional = true, description = "When to forget it, such as 90s or 2h" } })
  declare("get", "read", "Recall the text under a key", { key = KEY })
  declare("delete", "propose", "Forget the text under a key", { key = KEY })
  declare("list", "read", "List the keys, in order", { prefix = PREFIX, from = FROM, limit = LIMIT })
  declare("search", "read", "Recall texts by their words, newest first, or by the start of their key", {
    words = types.string { optional = true, min = 1, max = 1000, description = "Words that must all occur" },
    prefix = PREFIX, from = FROM, limit = LIMIT })
end

return {
  api = 1,
  options = {
    retain = types.object { default = {},
      fields = { agent = types.duration { optional = true }, person = types.duration { optional = true } } },
    max_entries = types.integer { min = 1, max = 1 << 30, default = 10000 },
    max_size = types.size { default = "16MiB" },
    prefix = types.string { default = "", pattern = "[A-Za-z0-9_]{0,32}" },
  },
  setup = setup,
}
