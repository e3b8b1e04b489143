-- The usual leak by prompt injection needs three things in one session: untrusted text, private data, and a way out.

---@param options { approvers: string[] }
local function setup(options)
  ask "leak-guard" {
    approvers = options.approvers, code = "possible_leak",
    message = "This session has seen both untrusted and private data, so a person must approve what it sends out.",
    -- A GET carries data too, in its URL. An applied change reaches every session that uses its workspace.
    when = function(call)
      return call.labels.untrusted and call.labels.private and (#call.job.egress > 0 or call.job.kind == "apply")
    end,
  }
end

return { api = 1, options = { approvers = types.array { items = types.name(), min = 1 } }, setup = setup }
