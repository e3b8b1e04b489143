#include "egress/sigv4.h"

#include "base/memory.h"
#include "base/reader.h"
#include "crypto/crypto.h"
#include "protocol/url_path.h"

#include <ctype.h>
#include <string.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

static void add_normal_path(struct buffer *out, struct span path)
{
    size_t root = out->size;
    bool ends_with_slash = span_ends_with(path, "/");
    for (reader_skip(&path, "/"); path.size > 0; reader_skip(&path, "/")) {
        struct span segment = reader_until(&path, "/");
        bool climbs = span_is(segment, "..");
        while (climbs && out->size > root && out->data[--out->size] != '/')
            continue;
        if (!climbs && segment.size > 0 && !span_is(segment, ".")) {
            buffer_add(out, span_of("/"));
            url_escape(out, segment, "");
        }
    }
    if (out->size == root || ends_with_slash)
        buffer_add(out, span_of("/"));
}

static void add_escaped_anew(struct buffer *out, struct span text, const char *kept)
{
    AUTO_BUFFER decoded = {0};
    url_unescape(&decoded, text);
    url_escape(out, buffer_span(&decoded), kept);
}

struct pair {
    struct buffer name;
    struct buffer value;
};

static int compare_pairs(const void *left_pair, const void *right_pair)
{
    const struct pair *left = left_pair, *right = right_pair;
    int params = span_compare(buffer_span(&left->name), buffer_span(&right->name));
    return params ? params : span_compare(buffer_span(&left->value), buffer_span(&right->value));
}

/* Writes the pairs in order, and frees them. `names` may be NULL. */
static void add_sorted(struct buffer *out, struct buffer *list, const char *between, const char *after,
                       struct buffer *names)
{
    struct pair *pairs = (struct pair *)list->data;
    size_t count = list->size / sizeof *pairs;
    if (count > 1)
        qsort(pairs, count, sizeof *pairs, compare_pairs);
    for (size_t i = 0; i < count; i++) {
        buffer_format(out, "%s%s%s%s", buffer_text(&pairs[i].name), between, buffer_text(&pairs[i].value),
                      i + 1 < count ? after : "");
        if (names)
            buffer_format(names, "%s%s", i ? ";" : "", buffer_text(&pairs[i].name));
        buffer_free(&pairs[i].name);
        buffer_free(&pairs[i].value);
    }
    buffer_free(list);
}

static void add_query(struct buffer *out, struct span query)
{
    struct buffer list = {0};
    for (; query.size > 0; reader_skip(&query, "&")) {
        struct span value = reader_until(&query, "&"), name = reader_until(&value, "=");
        struct pair pair = {0};
        if (!reader_skip(&value, "=") && name.size == 0)
            continue;
        add_escaped_anew(&pair.name, name, "");
        add_escaped_anew(&pair.value, value, "");
        buffer_append(&list, &pair, sizeof pair);
    }
    add_sorted(out, &list, "=", "&", NULL);
}

static bool is_signed(const char *name)
{
    static const char *const unsigned_names[] = {
        "Connection", "Expect", "Transfer-Encoding", "Accept-Encoding", "User-Agent",
        "Upgrade",    "TE",     "X-Amzn-Trace-Id"};
    for (size_t i = 0; i < COUNT_OF(unsigned_names); i++) {
        if (strcasecmp(name, unsigned_names[i]) == 0)
            return false;
    }
    return true;
}

static void add_collapsed(struct buffer *out, struct span value)
{
    for (value = span_trim(value); value.size > 0; value = span_trim(value)) {
        buffer_add(out, reader_until(&value, " \t"));
        buffer_add(out, span_of(value.size > 0 ? " " : ""));
    }
}

static void add_headers(struct buffer *out, const struct http_head *request, struct buffer *names)
{
    struct buffer list = {0};
    for (size_t i = 0; i < request->count; i++) {
        const char *name = request->fields[i].name;
        struct pair pair = {0};
        if (!is_signed(name) || http_get(request, name) != request->fields[i].value)
            continue;
        for (const char *letter = name; *letter; letter++)
            buffer_append(&pair.name, &(char){(char)tolower((unsigned char)*letter)}, 1);
        for (size_t same = i; same < request->count; same++) {
            if (strcasecmp(request->fields[same].name, name) != 0)
                continue;
            buffer_add(&pair.value, span_of(same > i ? "," : ""));
            add_collapsed(&pair.value, span_of(request->fields[same].value));
        }
        buffer_append(&list, &pair, sizeof pair);
    }
    add_sorted(out, &list, ":", "\n", names);
}

static struct digest hash_request(const struct sigv4 *signing, const struct http_head *request,
                                  struct buffer *names)
{
    AUTO_BUFFER canonical = {0};
    struct span query = span_of(request->target), path = reader_until(&query, "?");
    reader_skip(&query, "?");
    buffer_format(&canonical, "%s\n", request->method);
    if (signing->is_s3)
        add_escaped_anew(&canonical, path, "/");
    else
        add_normal_path(&canonical, path);
    buffer_add(&canonical, span_of("\n"));
    add_query(&canonical, query);
    buffer_add(&canonical, span_of("\n"));
    add_headers(&canonical, request, names);
    buffer_format(&canonical, "\n\n%s\n%s", buffer_text(names), signing->payload_hash);
    return crypto_hash(buffer_span(&canonical));
}

static struct digest signing_key(const struct sigv4 *signing, struct span scope)
{
    AUTO_BUFFER first = {0};
    buffer_add(&first, span_of("AWS4"));
    buffer_add(&first, signing->secret);
    struct digest key = crypto_mac_with(buffer_span(&first), reader_item(&scope, "/"));
    while (scope.size > 0)
        key = crypto_mac(&key, reader_item(&scope, "/"));
    return key;
}

void sigv4_sign(const struct sigv4 *signing, struct http_head *request)
{
    char time[sizeof "20150830T123600Z"];
    strftime(time, sizeof time, "%Y%m%dT%H%M%SZ", gmtime_r(&signing->time, &(struct tm){0}));
    http_remove(request, "Authorization");
    http_remove(request, "X-Amz-Security-Token");
    http_set(request, "X-Amz-Date", time);
    if (signing->token.size > 0)
        http_add(request, span_of("X-Amz-Security-Token"), signing->token);

    AUTO_BUFFER names = {0};
    struct digest hash = hash_request(signing, request, &names);
    AUTO_FREE char *scope = string_format("%.8s/%s/%s/aws4_request", time, signing->region, signing->service);
    AUTO_FREE char *text = string_format(ALGORITHM "\n%s\n%s\n%s", time, scope, digest_hex(&hash).text);
    struct digest key = signing_key(signing, span_of(scope)), signature = crypto_mac(&key, span_of(text));
    AUTO_FREE char *authorization = string_format(
        ALGORITHM " Credential=%.*s/%s, SignedHeaders=%s, Signature=%s", (int)signing->key_id.size,
        signing->key_id.data, scope, buffer_text(&names), digest_hex(&signature).text);
    http_set(request, "Authorization", authorization);
}
