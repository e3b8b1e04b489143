/* AWS Signature Version 4, in its header form. */
#pragma once

#include "protocol/http_head.h"

#include <time.h>

struct sigv4 {
    struct span key_id;
    struct span secret;
    /* Empty for a long-term key. */
    struct span token;
    const char *region;
    const char *service;
    time_t time;
    /* Hex, or a word such as UNSIGNED-PAYLOAD. */
    const char *payload_hash;
    /* S3 signs a path as it is. Every other service normalises it, and escapes it once more. */
    bool is_s3;
};

/* Sets X-Amz-Date, X-Amz-Security-Token and Authorization. It signs every header that no hop may change. */
void sigv4_sign(const struct sigv4 *signing, struct http_head *request);
