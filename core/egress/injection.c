#include "egress/injection.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/reader.h"
#include "crypto/base64.h"
#include "egress/sigv4.h"

#include <string.h>

#define CONTENT_HASH "X-Amz-Content-Sha256"

static const value_t *injection_of(const struct lease *lease)
{
    return field(lease->terms, "inject");
}

static bool signs(const struct lease *lease)
{
    return lease && field_is(injection_of(lease), "style", "sigv4");
}

static struct span header_of(const struct http_head *request, const char *name)
{
    const char *value = http_get(request, name);
    return span_of(value ? value : "");
}

int injection_find(const struct job *job, const value_t *destination, const struct remote_host *remote,
                   bool is_secure, const struct http_head *request, const struct lease **lease,
                   struct net_error *failure)
{
    const value_t *use = field(destination, "credential");
    const char *name = field_text_or(use, "name", "");
    struct span content_hash = header_of(request, CONTENT_HASH);
    *lease = use ? leases_find(&job->leases, use) : NULL;
    if (!use)
        return 0;
    if (!*lease || !lease_is_for_wire(*lease) || !lease_is_for_host(*lease, remote->host) ||
        !(is_secure || remote->route.permits_cleartext))
        return net_error_deny(failure, "credential_unavailable", "The credential %s may not be sent there.",
                              name);
    if ((*lease)->ends_ms && clock_steady_ms() > (*lease)->ends_ms)
        return net_error_deny(failure, "credential_unavailable", "The ttl of the credential %s is over.",
                              name);
    if (strcasecmp(request->method, "TRACE") == 0 || strcasecmp(request->method, "TRACK") == 0)
        return net_error_deny(failure, "method_not_granted", "A request with a credential cannot be traced.");
    if (signs(*lease) && reader_skip(&content_hash, "STREAMING-AWS4"))
        return net_error_deny(
            failure, "credential_unavailable",
            "Chunks that are signed one by one cannot be signed again; turn chunked signing "
            "off in the client.");
    return 0;
}

/* Takes the credential's own, or else the one that the client signed for. The caller frees it. */
static char *scope_part(const struct lease *lease, const struct http_head *request, const char *key,
                        const char *otherwise)
{
    struct span scope = header_of(request, "Authorization"), part = span_of("");
    bool was_signed = reader_skip(&scope, "AWS4-HMAC-SHA256 Credential=");
    for (int skipped = strcmp(key, "region") == 0 ? -3 : -4; was_signed && skipped < 0; skipped++)
        part = reader_item(&scope, "/");
    return span_copy(field(lease->terms, key) ? field_bytes(lease->terms, key)
                     : http_is_token(part)    ? part
                                              : span_of(otherwise));
}

bool injection_needs_body(const struct lease *lease, const struct http_head *request)
{
    AUTO_FREE char *service = signs(lease) ? scope_part(lease, request, "service", "s3") : NULL;
    return service && strcmp(service, "s3") != 0 && !http_get(request, CONTENT_HASH);
}

static void sign(const struct lease *lease, struct http_head *request, const struct span *body)
{
    AUTO_FREE char *region = scope_part(lease, request, "region", "us-east-1");
    AUTO_FREE char *service = scope_part(lease, request, "service", "s3");
    struct digest hash = crypto_hash(body ? *body : span_of(""));
    struct digest_text hex = digest_hex(&hash);
    const char *stated = http_get(request, CONTENT_HASH);
    AUTO_FREE char *payload_hash = string_copy(stated ? stated : body ? hex.text : "UNSIGNED-PAYLOAD");
    bool is_s3 = strcmp(service, "s3") == 0;
    if (is_s3)
        http_set(request, CONTENT_HASH, payload_hash);
    sigv4_sign(&(struct sigv4){buffer_span(&lease->parts[PART_KEY_ID]),
                               buffer_span(&lease->parts[PART_VALUE]), buffer_span(&lease->parts[PART_TOKEN]),
                               region, service, clock_wall_ms() / SECOND_MS, payload_hash, is_s3},
               request);
}

/* Only a whole word is replaced, and only once, so that the server never gets the value inside other text. */
static bool replace_word(struct span text, const char *separator, const char *placeholder, struct span value,
                         struct buffer *out)
{
    struct span second = text, first = reader_until(&second, separator);
    bool has_two = reader_skip(&second, separator);
    if (span_equal(first, span_of(placeholder))) {
        buffer_add(out, value);
        buffer_add(out, span_slice(text, first.size, SIZE_MAX));
        return *separator == ':' || !has_two;
    }
    buffer_add(out, span_slice(text, 0, text.size - second.size));
    buffer_add(out, value);
    return span_equal(second, span_of(placeholder));
}

/* A tool that used the placeholder knows the scheme that its server wants, so that is kept. */
static bool substitute(struct span written, const char *placeholder, struct span value, struct buffer *out)
{
    AUTO_BUFFER login = {0};
    AUTO_BUFFER replaced = {0};
    struct span encoded = written;
    if (!reader_skip(&encoded, "Basic "))
        return replace_word(written, " ", placeholder, value, out);
    if (!base64_decode(&login, encoded) ||
        !replace_word(buffer_span(&login), ":", placeholder, value, &replaced))
        return false;
    buffer_add(out, span_of("Basic "));
    base64_encode(out, buffer_span(&replaced));
    return true;
}

static void write_declared(const value_t *injection, struct span value, struct buffer *out)
{
    AUTO_BUFFER login = {0};
    if (!field(injection, "basic")) {
        buffer_add(out, field(injection, "header") ? field_bytes(injection, "prefix") : span_of("Bearer "));
        buffer_add(out, value);
        return;
    }
    buffer_format(&login, "%s:", field_bytes(injection, "basic").data);
    buffer_add(&login, value);
    buffer_add(out, span_of("Basic "));
    base64_encode(out, buffer_span(&login));
}

void injection_apply(const struct leases *leases, const struct lease *lease, struct http_head *request,
                     const struct span *body)
{
    AUTO_BUFFER header = {0};
    const char *name = field_text_or(injection_of(lease), "header", "Authorization");
    struct span value = buffer_span(&lease->parts[PART_VALUE]);
    if (signs(lease)) {
        sign(lease, request, body);
        return;
    }
    if (!substitute(header_of(request, name), leases->placeholder, value, &header)) {
        header.size = 0;
        write_declared(injection_of(lease), value, &header);
    }
    http_set(request, name, buffer_text(&header));
}
