/* What an upstream MCP server says, a message to a line. */
#include "fuzz.h"

#include "rpc/json.h"
#include "upstream/client.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const jobs[] = {
        "{\"mcp\":{},\"limits\":{\"output\":256}}",
        "{\"mcp\":{\"tool\":\"t\",\"sha256\":\"none\"},\"limits\":{\"output\":256}}"};
    AUTO_DOCUMENT job = {0};
    AUTO_WRITER report = {0};
    struct error error;
    json_to_document(span_of(jobs[size % 2]), &job, &error);
    struct upstream_client *client = upstream_new(&job.root);
    for (struct span rest = {(const char *)data, size}; rest.size > 0; reader_take(&rest, 1))
        upstream_receive(client, reader_until(&rest, "\n"));
    /* No definition has that digest. */
    REQUIRE(!client->was_called);
    write_map(&report);
    upstream_put_report(client, &report);
    upstream_free(client);
    return 0;
}
