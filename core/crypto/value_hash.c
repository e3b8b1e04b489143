#include "crypto/value_hash.h"

#include "rpc/writer.h"

struct digest value_hash(const value_t *value)
{
    AUTO_WRITER bytes = {0};
    write_value(&bytes, value);
    return crypto_hash(writer_finish(&bytes));
}

bool value_equal(const value_t *left, const value_t *right)
{
    struct digest first = value_hash(left), second = value_hash(right);
    return digest_equal(&first, digest_span(&second));
}
