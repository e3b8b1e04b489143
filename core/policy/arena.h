/* The memory of the one Lua state. All of it can be put back as it was, so no decision leaves a trace.
 * Write protection finds the pages that change, which keeps the cost independent of the policy's size. */
#pragma once

#include <stddef.h>

#define ARENA_LEVELS 3

void arena_open(void);

/* A lua_Alloc. It refuses growth beyond the budget. */
void *arena_allocate(void *unused, void *block, size_t old_size, size_t new_size);
/* Allows `bytes` beyond what is in use now. */
void arena_set_budget(size_t bytes);

/* Makes the present content the one that arena_restore returns to. Call it once. */
void arena_snapshot(void);
void arena_restore(void);

/* After the snapshot: arena_undo returns to the latest arena_mark. Marking fails when
 * nested too deeply. */
int arena_mark(void);
void arena_undo(void);

/* Sets a run aside, wherever it was interrupted, and goes one level up: to the snapshot's content, with a
 * heap and marks of its own. Only the written pages of the snapshot are copied, since the run's heap stays
 * where it is. Resuming brings back every byte. */
void arena_suspend(void);
void arena_resume(void);
/* How many runs are suspended. */
size_t arena_level(void);
