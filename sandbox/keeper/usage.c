#include "keeper/usage.h"

#include "base/file.h"
#include "base/memory.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

/* Fields of /proc/PID/stat, counted from the one after the name. */
#define FIRST_TIME_FIELD 11
#define TIME_FIELDS 4
#define FIRST_DESCRIPTORS 64

static bool read_of_process(int proc, const char *process, const char *file, struct buffer *text)
{
    AUTO_FREE char *path = string_format("%s/%s", process, file);
    struct error ignored;
    return isdigit((unsigned char)process[0]) && file_read(proc, path, 64 * KIB, text, &ignored) == 0;
}

static int64_t sum_over_processes(int proc, const char *file, int64_t (*measure)(char *text))
{
    int64_t total = 0;
    AUTO_LISTING *listing = folder_list(proc);
    for (struct dirent *entry; listing && (entry = folder_next(listing));) {
        AUTO_BUFFER text = {0};
        if (read_of_process(proc, entry->d_name, file, &text))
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

/* A guest's memory is a file without a name, of which little is mapped at any time. It is among the first
 * that its kernel's process opens. */
static int64_t guest_memory(int proc, const char *process)
{
    int64_t largest = 0;
    for (int fd = 0; fd < FIRST_DESCRIPTORS; fd++) {
        AUTO_FREE char *path = string_format("%s/fd/%d", process, fd);
        struct stat status;
        if (fstatat(proc, path, &status, 0) == 0 && status.st_nlink == 0 && status.st_blocks * 512 > largest)
            largest = status.st_blocks * 512;
    }
    return largest;
}

bool usage_of_guest_exceeds_memory(int proc, int64_t limit)
{
    int64_t own = 0, guest = 0;
    AUTO_LISTING *listing = folder_list(proc);
    for (struct dirent *entry; listing && (entry = folder_next(listing));) {
        AUTO_BUFFER status = {0};
        if (!read_of_process(proc, entry->d_name, "status", &status))
            continue;
        int64_t held =
            strstr(buffer_text(&status), "\nThreads:\t1\n") ? 0 : guest_memory(proc, entry->d_name);
        own += bytes_after(buffer_text(&status), "\nRssAnon:");
        guest = held > guest ? held : guest;
    }
    return own + guest > limit;
}

bool usage_exceeds_memory(int proc, int64_t limit)
{
    /* Forked processes share pages. Finding out how many is slow, so it waits until it matters. */
    int64_t resident = sum_over_processes(proc, "status", resident_bytes);
    return resident > limit && resident - sum_over_processes(proc, "smaps_rollup", counted_twice) > limit;
}
