#include "store/names.h"

#include <ctype.h>
#include <string.h>

const char *names_check(struct database *database, const value_t *input, const char *key, size_t longest)
{
    const char *name = field_text_or(input, key, "");
    bool valid = isalnum((unsigned char)name[0]) && strlen(name) <= longest;
    for (const char *at = name; *at; at++)
        valid &= isalnum((unsigned char)*at) || strchr("._-@", *at);
    if (!valid)
        database_fail(database,
                      "the %s must start with a letter or digit, and be at most %zu of those and . _ - @",
                      key, longest);
    return name;
}
