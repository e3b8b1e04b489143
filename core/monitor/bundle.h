/* A policy directory, read into memory at one moment. Workers see the bundle and never the directory. */
#pragma once

#include "rpc/writer.h"

/* The document is a map: `folder` (absolute), `revision`, `files` and `tests` (path to content), and `linked`
 * (where its links lead, outside the directory). */
int bundle_read(const char *directory, struct document *bundle, struct error *error);

/* The shipped plugins are among the files, under this prefix, so a revision names all that it can load. */
#define BUNDLE_SHIPPED "/lunette/"

/* A stored bundle has no tests. Decoding checks the files against the revision. */
void bundle_write_stored(const value_t *bundle, struct writer *writer);
int bundle_decode(struct span bytes, struct document *bundle, struct error *error);
