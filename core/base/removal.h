/* Removing a whole tree. It follows no link. */
#pragma once

#include "base/error.h"

/* What is not there counts as removed. */
int removal_of_tree(int folder, const char *name, struct error *error);
int removal_of_contents(int folder, struct error *error);
