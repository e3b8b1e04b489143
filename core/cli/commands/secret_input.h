/* Reading a secret from stdin, as people and their tools hand it over. */
#pragma once

#include "base/buffer.h"

/* One line of text loses its line ends and any byte-order mark. Anything else stays as it is. A terminal is
 * asked for one line, without echo. */
int secret_input_read(struct buffer *value, struct error *error);
