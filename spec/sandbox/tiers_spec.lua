-- spec/interop/microvm_spec.lua runs the same specs on the third tier.
-- Takes about 30 s.
local tier_specs = require "spec.support.tier_specs"

tier_specs("namespace")
tier_specs("gvisor")
