#include "store/engine/space.h"

#include "base/memory.h"
#include "store/engine/operations.h"

#include <sys/stat.h>
#include <sys/statfs.h>

#define MOST_RESERVED ((int64_t)(128 * MIB))

static int64_t number_of(struct database *database, const char *pragma)
{
    AUTO_QUERY row = query_begin(database, pragma, "");
    return query_next(&row) ? query_int(&row, 0) : 0;
}

int64_t room_used(struct database *database)
{
    return (number_of(database, "PRAGMA page_count") - number_of(database, "PRAGMA freelist_count")) *
           number_of(database, "PRAGMA page_size");
}

static int64_t free_bytes(struct database *database, int64_t *reserved)
{
    struct statfs disk;
    *reserved = MOST_RESERVED;
    if (statfs(sqlite3_db_filename(database->connection, "main"), &disk) < 0 || disk.f_blocks == 0)
        return INT64_MAX / 2;
    int64_t quarter = (int64_t)disk.f_blocks * disk.f_bsize / 4;
    *reserved = quarter < MOST_RESERVED ? quarter : MOST_RESERVED;
    return (int64_t)disk.f_bavail * disk.f_bsize;
}

int64_t room_for_log(struct database *database)
{
    return free_bytes(database, &(int64_t){0});
}

/* The file has yet to grow by what is only in the write-ahead log. */
static int64_t room_on_disk(struct database *database)
{
    struct stat file = {0};
    int64_t reserved, available = free_bytes(database, &reserved);
    stat(sqlite3_db_filename(database->connection, "main"), &file);
    return available + file.st_size - room_used(database) - reserved;
}

const char *room_problem(struct database *database)
{
    int64_t on_disk = room_on_disk(database),
            below_bound = database->bound ? database->bound - room_used(database) : INT64_MAX;
    database->room = on_disk < below_bound ? on_disk : below_bound;
    return below_bound <= 0 ? "the store is" STORE_FULL ", at the size that --max-store allows"
           : on_disk <= 0   ? "the store's disk is" STORE_FULL
                            : NULL;
}

bool room_require(struct database *database)
{
    const char *problem = database->room > 0 ? NULL : room_problem(database);
    if (problem)
        database_fail(database, "%s", problem);
    return !problem;
}
