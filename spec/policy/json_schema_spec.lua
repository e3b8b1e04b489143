local files = require "spec.support.files"
local json = require "dkjson"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"

local SUITE = "../shared/data/json-schema-test-suite/"

-- Arguments are an object, so each schema and each value goes one level down. Python keeps the JSON exact.
local WRAP = [[
import glob, json, msgpack, sys
def moved(part):
    if isinstance(part, list):
        return [moved(item) for item in part]
    return {key: "#/properties/v" + item[1:] if key == "$ref" and str(item)[:2] in ("#", "#/") else
            item if key in ("enum", "const") else moved(item) for key, item in part.items()} if isinstance(part,
              dict) else part
def packed(data):
    return msgpack.packb({"v": data}, default=float).hex()
groups = []
for path in sorted(glob.glob(sys.argv[1] + "*/*.json")):
    for group in json.load(open(path)):
        schema = moved(group["schema"])
        root = {"$schema": schema.pop("$schema")} if isinstance(schema, dict) and "$schema" in schema else {}
        groups.append({"name": path.split("/")[-1] + ": " + group["description"],
            "schema": json.dumps({**root, "type": "object", "properties": {"v": schema}}),
            "tests": [{"name": test["description"], "args": packed(test["data"]), "valid": test["valid"]}
                      for test in group["tests"] ]})
print(json.dumps(groups))
]]

local function capability(name, schema)
  return ('capability %q { effect = "read", input_schema = %q, job = function() return { argv = { "true" } } end }\n')
    :format(name, schema):gsub("\\\n", " ")
end

describe("an input_schema", function()
  it("passes the JSON Schema test suite, but for the keywords that it refuses at load", function()
    if not files.exists(SUITE) then return pending("the test suite is not in ../shared/data") end
    local groups, lines = json.decode(process.output { "/usr/bin/python3", "-c", WRAP, SUITE }), {}
    for index, group in ipairs(groups) do lines["g" .. index .. ".lua"] = capability("g" .. index, group.schema) end
    local refused = 0
    repeat
      local problems = json.decode(lunette.check(lines, "--json").stdout).problems or {}
      for _, problem in ipairs(problems) do
        assert.is_truthy(problem.message:find("not supported") or problem.message:find("must point into this schema")
          or problem.message:find("must be of draft"), problem.message)
        lines[problem.file] = nil
      end
    until #problems == 0
    lines["allow.lua"] = lunette.ALLOW_ALL
    local daemon = lunette.serve { policy = lines }
    local agent, passed, wrong = daemon:agent(), 0, {}
    for index, group in ipairs(groups) do
      local is_supported = lines["g" .. index .. ".lua"]
      refused = refused + (is_supported and 0 or #group.tests)
      for _, test in ipairs(is_supported and group.tests or {}) do
        local args = test.args:gsub("..", function(digits) return string.char(tonumber(digits, 16)) end)
        local verdict = agent:decide("g" .. index, require "lunette_client.msgpack".raw(args))
        if verdict.code == (not test.valid and "invalid_input" or nil) then
          passed = passed + 1
        else
          wrong[#wrong + 1] = group.name .. ": " .. test.name
        end
      end
    end
    daemon:stop()
    assert.same({}, wrong)
    assert.same({ 1154, 109 }, { passed, refused })
  end)

  it("reads draft-07's tuples and dependencies, and refuses one dialect's keywords in the other", function()
    local schema = [[{"$schema": "http://json-schema.org/draft-07/schema#", "type": "object",
      "definitions": {"n": {"type": "integer"} }, "dependencies": {"a": ["b"], "c": {"required": ["a"]} },
      "properties": {"t": {"items": [{"$ref": "#/definitions/n"}], "additionalItems": false} } }]]
    local daemon = lunette.serve { policy = capability("c", schema) .. lunette.ALLOW_ALL }
    local agent = daemon:agent()
    assert.equal("allow", agent:decide("c", { t = { 1 }, a = 1, b = 1, c = 1 }).decision)
    for message, args in pairs { ["Argument t[0] must be of the type integer."] = { t = { "1" } },
      ["Argument t[1] must not be given."] = { t = { 1, 2 } }, ["Argument b is required."] = { a = 1 },
      ["Argument a is required."] = { c = 1 } } do
      assert.equal(message, agent:decide("c", args).message)
    end
    daemon:stop()
    for _, bad in ipairs { schema:gsub('"dependencies"', '"dependentRequired"'), (schema:gsub('"$schema".-,', "")) } do
      assert.matches("not supported", lunette.check((capability("c", bad))).stderr)
    end
  end)
end)
