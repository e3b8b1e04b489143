/* Making a job's programs trust further certificate authorities, with no flag of their own. */
#pragma once

#include "rpc/writer.h"

/* Covers the system's bundle and Java's key stores with copies that also hold `authorities`, in PEM. For
 * programs that bring their own list, it puts variables into the open map. */
int trust_install(struct span authorities, struct writer *variables, struct error *error);
