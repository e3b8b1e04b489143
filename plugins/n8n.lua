-- `invoke_workflow`, over a list of n8n's webhooks.

---@class n8n.Workflow
---@field path? string
---@field description? string
---@field payload? table<string, lunette.TypeHandle>
---@field credential? string

local KEYS = { path = true, description = true, payload = true, credential = true }

---@param name string
---@param workflow n8n.Workflow
---@return lunette.TypeHandle
local function payload_of(name, workflow)
  for key in pairs(workflow) do
    if not KEYS[key] then
      error(("the workflow %s has the key %s; it takes path, description, payload and credential"):format(name, key))
    end
  end
  return types.object { fields = workflow.payload or {}, description = workflow.description,
    optional = workflow.payload == nil }
end

---@param options { base: string, name: string, labels: string[]? }
---@return { workflows: fun(workflows: table<string, n8n.Workflow>) }
local function setup(options)
  return { workflows = function(workflows)
    local names, cases, requests = {}, {}, {}
    for name, workflow in pairs(workflows) do
      names[#names + 1], cases[name] = name, payload_of(name, workflow)
      requests[name] = { url = options.base:gsub("/$", "") .. "/webhook/" .. url.path(workflow.path or name),
        credential = workflow.credential }
    end
    table.sort(names)
    capability (options.name) {
      description = "Run an n8n workflow", effect = "execute", target = "workflow", labels = options.labels,
      input = { workflow = types.enum { values = names }, payload = types.choice { by = "workflow", cases = cases } },
      job = function(args)
        local chosen = requests[args.workflow]
        return { request = { method = "POST", url = chosen.url, json = args.payload or {},
          credential = chosen.credential } }
      end,
    }
  end }
end

return {
  api = 1,
  options = { base = types.url(), name = types.name { default = "invoke_workflow" },
    labels = types.array { items = types.name(), optional = true } },
  setup = setup,
}
