#include "usage.h"

#include "base/file.h"
#include "base/memory.h"

#include <ctype.h>
#include <string.h>

/* Fields of /proc/PID/stat, counted from the one after the name. */
#define FIRST_TIME_FIELD 11
#define TIME_FIELDS 4

static int64_t sum_over_processes(int proc, const char *file, int64_t (*measure)(char *text))
{
    int64_t total = 0;
    AUTO_LISTING *listing = folder_list(proc);
    for (struct dirent *entry; listing && (entry = folder_next(listing));) {
        if (!isdigit((unsigned char)entry->d_name[0]))
            continue;
        AUTO_FREE char *path = string_format("%s/%s", entry->d_name, file);
        AUTO_BUFFER text = {0};
        struct error ignored;
        if (file_read(proc, path, 64 * KIB, &text, &ignored) == 0)
            total += measure((char *)buffer_text(&text));
    }
    return total;
}

static int64_t clock_ticks(char *stat)
{
    /* A process chooses its own name, parentheses included. */
    char *rest = strrchr(stat, ')');
    int64_t ticks = 0;
    strsep(&rest, " ");
    for (int index = 0; rest && index < FIRST_TIME_FIELD + TIME_FIELDS; index++) {
        const char *word = strsep(&rest, " ");
        ticks += index >= FIRST_TIME_FIELD ? strtoll(word, NULL, 10) : 0;
    }
    return ticks;
}

int64_t usage_cpu_ms(int proc)
{
    return sum_over_processes(proc, "stat", clock_ticks) * 1000 / sysconf(_SC_CLK_TCK);
}

static int64_t bytes_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);
    return found ? strtoll(found + strlen(label), NULL, 10) * 1024 : 0;
}

static int64_t resident_bytes(char *status)
{
    return bytes_after(status, "\nRssAnon:") + bytes_after(status, "\nRssShmem:") +
           bytes_after(status, "\nVmSwap:");
}

static int64_t counted_twice(char *rollup)
{
    return bytes_after(rollup, "\nAnonymous:") - bytes_after(rollup, "\nPss_Anon:");
}

static int64_t own_share(char *rollup)
{
    return bytes_after(rollup, "\nPss_Anon:") + bytes_after(rollup, "\nPss_Shmem:") +
           bytes_after(rollup, "\nSwapPss:");
}

bool usage_exceeds_memory(int proc, int64_t limit, bool has_guest)
{
    /* Forked processes share pages. Finding out how many is slow, so it waits until it matters. */
    int64_t resident = sum_over_processes(proc, "status", resident_bytes);
    if (has_guest)
        return resident > limit && sum_over_processes(proc, "smaps_rollup", own_share) > limit;
    return resident > limit && resident - sum_over_processes(proc, "smaps_rollup", counted_twice) > limit;
}
