-- A stored secret, as it is.

local function setup()
  provider "static" {
    options = { secret = types.name { optional = true }, username = types.string { optional = true },
      key_id = types.string { optional = true } },
    mint = function(options, lease)
      return { value = lease.secret(options.secret or lease.credential), username = options.username,
        key_id = options.key_id }
    end,
  }
end

return { api = 1, setup = setup }
