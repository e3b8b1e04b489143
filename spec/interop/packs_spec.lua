-- Takes about 40 s.
local files = require "spec.support.files"
local lunette = require "spec.support.lunette"
local packs = require "spec.support.packs"

local JAVA_TEST = [[public class CartTest {
  @org.junit.Test public void adds() {}
  @org.junit.Test public void breaks() { org.junit.Assert.fail(); }
}]]

local function maven_plugin(name)
  local versions = files.list("/usr/share/maven-repo/org/apache/maven/plugins/" .. name)
  for _, version in ipairs(versions) do
    local folder = ("/usr/share/maven-repo/org/apache/maven/plugins/%s/%s/%s-%s.pom"):format(name, version, name,
      version)
    if not files.read(folder):find("<relocation>") then
      return ("<plugin><artifactId>%s</artifactId><version>%s</version></plugin>"):format(name, version)
    end
  end
end

local PROJECTS = {
  ["npm/package.json"] = '{ "scripts": { "build": "echo built", "test": "node test.js" } }',
  ["npm/test.js"] =
    'require("fs").writeFileSync("junit.xml", process.argv[2]); process.exit(+(process.argv[2] != "adds"))',
  ["maven/pom.xml"] = [[<project><modelVersion>4.0.0</modelVersion>
    <groupId>test</groupId><artifactId>cart</artifactId><version>1</version>
    <properties><maven.compiler.source>8</maven.compiler.source>
    <maven.compiler.target>8</maven.compiler.target></properties>
    <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
    </dependencies><build><plugins>]] .. maven_plugin("maven-resources-plugin") .. maven_plugin("maven-compiler-plugin")
    .. maven_plugin("maven-surefire-plugin") .. "</plugins></build></project>",
  ["maven/src/test/java/CartTest.java"] = JAVA_TEST,
  ["gradle/build.gradle"] = [[apply plugin: "java"
    dependencies { testImplementation files("/usr/share/java/junit4.jar", "/usr/share/java/hamcrest.jar") }]],
  ["gradle/src/test/java/CartTest.java"] = JAVA_TEST,
}

describe("the shipped pack", function()
  local agent
  lazy_setup(function()
    agent = lunette.serve({ files = PROJECTS, policy = lunette.ALLOW_ALL .. [[
      for _, name in ipairs { "npm", "maven", "gradle" } do
        workspace (name) { path = "../" .. name }
        use (name) { workspaces = { name } }
      end]] }):agent()
  end)

  for name, case in pairs {
    npm = { build = "npm_build", test = "npm_test" },
    maven = { build = "maven_build", test = "maven_test", prefix = "CartTest#" },
    gradle = { build = "gradle_build", test = "gradle_test", prefix = "CartTest." },
  } do
    it(name .. " " .. packs.PROMISE, function() packs.build_and_test(agent, case) end)
  end
end)
