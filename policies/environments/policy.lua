-- One policy for development, staging and production. An agent reads the logs of its own environment only.
for _, environment in ipairs { "development", "staging", "production" } do
  workspace (environment .. "-logs") { path = "/var/log/" .. environment, environment = environment }
end

use "files" {}

allow "operations-reads-logs" { team = "operations", capability = "*", target = "*-logs" }

deny "production-in-office-hours" {
  environment = "production",
  when = function(call)
    local hour = call.time // 3600 % 24
    return hour < 8 or hour >= 18
  end,
  code = "outside_office_hours", message = "Production logs are open from 08:00 to 18:00 UTC.",
}

redact "customer-id" { find = [[CUST-\d{8}]] }
