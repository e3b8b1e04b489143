#include "screen/checksums.h"

#include <ctype.h>
#include <string.h>

static bool luhn_holds(struct span text)
{
    int sum = 0;
    bool doubles = false;
    for (size_t i = text.size; i-- > 0;) {
        if (!isdigit((unsigned char)text.data[i]))
            continue;
        int digit = (text.data[i] - '0') * (doubles ? 2 : 1);
        sum += digit > 9 ? digit - 9 : digit;
        doubles = !doubles;
    }
    return sum % 10 == 0;
}

/* With its first four characters moved to the end and letters read as 10 to 35, it is 1 modulo 97. */
static bool iban_holds(struct span text)
{
    int remainder = 0;
    for (size_t i = 0; i < text.size; i++) {
        int byte = toupper((unsigned char)text.data[(i + 4) % text.size]);
        if (isalnum(byte))
            remainder =
                (isdigit(byte) ? remainder * 10 + byte - '0' : remainder * 100 + byte - 'A' + 10) % 97;
    }
    return remainder == 1;
}

bool checksum_holds(const char *name, struct span text)
{
    return strcmp(name, "luhn") == 0 ? luhn_holds(text) : iban_holds(text);
}
