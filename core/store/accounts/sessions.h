/* Sessions, as the other operations see them. A session has a row only while it is open.
 *
 * Its `lineage` is the ids from the agent's own session down to itself. Its `family` is the nearest of those
 * that began clean; labels and quotas are the family's. `labels` is names, each followed by a blank, and
 * `grants` has a line of globs for each session of the lineage that was narrowed. */
#pragma once

#include "store/engine/operations.h"

/* Makes the session of an agent's own token. */
void sessions_begin_root(struct database *database, const char *id, const char *agent);
/* Closes those that descend from a session, and with `itself` that one too. Writes their ids into the open
 * array. */
void sessions_close_line(struct database *database, const char *id, bool itself, const value_t *input,
                         struct writer *ids);
/* Writes the ids of a session and its descendants into the open array. */
void sessions_write_line(struct database *database, const char *id, struct writer *ids);
/* Closes every session that `lunette run` has opened. */
void sessions_close_runs(struct database *database);

/* If the input has the `standing` that its call was decided with: puts `stopped` if the session is over, or
 * `outdated` and the true `standing` if that differs. */
bool sessions_refuse(struct database *database, const value_t *input, struct writer *output);
/* Returns the family's labels, which the caller frees; or NULL if the session is over. */
char *sessions_labels(struct database *database, const char *id);
void sessions_add_labels(struct database *database, const char *id, struct span labels);
void sessions_put_standing(struct database *database, const char *id, struct writer *output);
