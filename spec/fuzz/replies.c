/* What servers answer to the daemon's own requests: lines of a head, and a stream of events. And output, as
 * it is made into JSON or into words. */
#include "fuzz.h"

#include "protocol/http_head.h"
#include "rpc/json.h"
#include "screen/markers.h"
#include "store/memory/memories.h"
#include "upstream/client.h"

static void read_head(struct span input)
{
    AUTO_HEAD head = {0};
    while (input.size > 0)
        http_take_line(&head, reader_item(&input, "|"));
    REQUIRE(head.count <= HTTP_MAX_FIELDS);
    for (size_t i = 0; i < head.count; i++)
        REQUIRE(!strpbrk(head.fields[i].name, ":\r\n") && !strpbrk(head.fields[i].value, "\r\n"));
}

static void read_events(struct span input)
{
    static struct document job;
    struct error error;
    if (!job.zone)
        json_to_document(
            span_of("{\"mcp\":{\"tool\":\"t\",\"sha256\":\"none\"},\"limits\":{\"output\":256}}"), &job,
            &error);
    struct upstream_client *client = upstream_new(&job.root);
    upstream_receive_events(client, input);
    REQUIRE(!client->was_called);
    upstream_free(client);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    struct word_search search;
    AUTO_BUFFER quoted = {0};
    AUTO_DOCUMENT json = {0};
    struct error error;
    read_head(input);
    read_events(input);
    markers_quote(input, &quoted);
    REQUIRE(json_to_document(input, &json, &error) < 0 || span_equal(buffer_span(&quoted), input));
    words_begin_search(&(struct namespace){0}, input, &search);
    REQUIRE((search.count == 0) == (words_size(input) == 0));
    return 0;
}
