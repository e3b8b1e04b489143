local expect = require "spec.support.expect"
local files = require "spec.support.files"
local lunette = require "spec.support.lunette"
local process = require "spec.support.process"
local serves_a_new_project = require "spec.support.new_project"

describe("an installation", function()
  it("works from the package, which names its libraries", function()
    local folder = files.temporary()
    process.output({ "cpack", "--config", lunette.build .. "/CPackConfig.cmake", "-B", folder }, { seconds = 300 })
    local package = process.output({ "sh", "-c", "printf %s $0/*.deb", folder })
    expect.contains(process.output { "dpkg-deb", "--field", package, "Depends" }, "libseccomp2")
    process.output { "dpkg-deb", "--extract", package, folder .. "/root" }
    serves_a_new_project(folder .. "/root/usr/bin/lunette")
    expect.contains(files.read(folder .. "/root/usr/lib/systemd/system/lunette.service"), "ExecStart=/usr/bin/lunette ")
  end)
end)
