-- Building and testing with the host's Gradle, offline. A project's wrapper would have to download one.
local pack = require "lunette.pack"

local GRADLE = { "gradle", "--offline", "--no-daemon", "--console=plain" }

---@param options pack.Options
local function setup(options)
  ---@param tasks string[]
  ---@param artifacts? string[]
  ---@return lunette.JobFields
  local function job(tasks, artifacts)
    return {
      argv = pack.words(GRADLE, tasks),
      env = { GRADLE_RO_DEP_CACHE = options.dependencies and "/mnt/" .. options.dependencies },
      mounts = { options.dependencies },
      artifacts = artifacts,
    }
  end

  pack.build(options, "gradle_build", {
    description = "Assemble a repository with Gradle",
    job = function() return job { "assemble" } end,
  })

  pack.build(options, "gradle_test", {
    description = "Run a repository's tests with Gradle",
    input = { selector = pack.selector("A test class, or Class.method; * matches anything") },
    job = function(args)
      return job(pack.words({ "test" }, args.selector and { "--tests", args.selector }),
        { "**/build/test-results/**/*.xml" })
    end,
  })
end

return { api = 1, options = pack.options { dependencies = types.name { optional = true } }, setup = setup }
