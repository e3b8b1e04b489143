-- Building and testing with Maven, offline.
local pack = require "lunette.pack"

---@param options pack.Options
local function setup(options)
  local repository = options.dependencies and "/mnt/" .. options.dependencies or "/usr/share/maven-repo"
  local maven = { "mvn", "--offline", "--batch-mode", "-Dmaven.repo.local=" .. repository }

  pack.build(options, "maven_build", {
    description = "Compile a repository with Maven",
    job = function() return { argv = pack.words(maven, { "compile" }), mounts = { options.dependencies } } end,
  })

  pack.build(options, "maven_test", {
    description = "Run a repository's tests with Maven",
    input = { selector = pack.selector("A test class, or Class#method; * matches anything") },
    job = function(args)
      return {
        argv = pack.words(maven, { "test", args.selector and "-Dtest=" .. args.selector }),
        mounts = { options.dependencies },
        artifacts = { "**/target/surefire-reports/*.xml" },
      }
    end,
  })
end

return { api = 1, options = pack.options { dependencies = types.name { optional = true } }, setup = setup }
