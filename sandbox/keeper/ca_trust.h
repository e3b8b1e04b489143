/* Making a job's programs trust further certificate authorities, with no flag of their own. */
#pragma once

#include "rpc/writer.h"

/* Where a job finds the files, on a read-only filesystem of their own. */
#define CA_TRUST_FOLDER "/run/lunette"

/* Covers the system's bundle and Java's key stores with copies that also hold `authorities`, in PEM. For
 * programs that bring their own list, it puts variables into the open map. */
int ca_trust_install(struct span authorities, struct writer *variables, struct error *error);
