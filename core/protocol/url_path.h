/* A URL's path, as servers read it. They differ, so a path must fit a glob in each of these readings:
 *
 *   - escapes decoded, but an escaped slash is part of its segment;
 *   - escaped slashes and backslashes separate segments too, and repeated slashes are one;
 *   - that, after decoding twice, and with what follows a semicolon in a segment left out. */
#pragma once

#include "base/buffer.h"

/* Returns NULL, or the end of a sentence that starts with "it", if some reading holds a dot segment or NUL.
 */
const char *url_path_check(struct span path);
/* In the glob an escape is always literal, so %2A is an asterisk. */
bool url_path_matches(struct span glob, struct span path);
/* Appends `text` with all but letters, digits, `-._~` and the bytes in `kept` as escapes. */
void url_escape(struct buffer *out, struct span text, const char *kept);
/* Appends `text` with its escapes decoded. A malformed escape stays as it is. */
void url_unescape(struct buffer *out, struct span text);
