/* Signs the request that its one argument describes in JSON, and prints the Authorization header. */
#include "base/memory.h"
#include "egress/sigv4.h"
#include "rpc/json.h"

#include <stdio.h>

int main(int count, char **words)
{
    AUTO_WRITER parsed = {0};
    AUTO_DOCUMENT document = {0};
    struct error error;
    if (count != 2 || json_to_writer(span_of(words[1]), &parsed, &error) < 0)
        return 2;
    writer_decode(&parsed, &document);
    const value_t *order = &document.root, *headers = field(order, "headers");
    AUTO_HEAD request = {string_copy(field_text(order, "method")), string_copy(field_text(order, "target"))};
    for (size_t i = 0; i < value_count(headers); i++)
        http_add(&request, field_bytes(value_at(headers, i), "name"),
                 field_bytes(value_at(headers, i), "value"));
    sigv4_sign(&(struct sigv4){field_bytes(order, "access_key_id"), field_bytes(order, "secret_access_key"),
                               field_bytes(order, "token"), field_text(order, "region"),
                               field_text(order, "service"), field_int(order, "time", 0),
                               field_text(order, "payload_hash"), !field_true(order, "normalize")},
               &request);
    puts(http_get(&request, "Authorization"));
    return 0;
}
