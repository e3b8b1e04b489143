/* The text of one element of an XML document. */
#pragma once

#include "base/buffer.h"

/* Appends the text of the first element whose path ends with `path`, such as "/Credentials/AccessKeyId". It
 * appends nothing if there is none, or if the document is malformed or has a document type. */
void xml_text(struct span document, const char *path, struct buffer *out);
