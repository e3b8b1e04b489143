#include "mount_table.h"

#include "base/file.h"
#include "base/memory.h"

#include <string.h>

#define MAX_SIZE (64 * MIB)
#define READ_SIZE (16 * KIB)

static struct buffer remembered;

static int read_text(struct buffer *text, struct error *error)
{
    return file_read(AT_FDCWD, "/proc/self/mountinfo", MAX_SIZE, text, error);
}

int mount_table_remember(struct error *error)
{
    buffer_free(&remembered);
    return read_text(&remembered, error);
}

int mount_table_read_from(struct mount_table *table, int file, struct error *error)
{
    for (ssize_t count; (count = read(file, buffer_reserve(&table->text, READ_SIZE), READ_SIZE)) != 0;) {
        if (count < 0)
            return error_errno(error, "read the table of mounts");
        table->text.size += (size_t)count;
        if (table->text.size > MAX_SIZE)
            return error_set(error, "the table of mounts is too large");
    }
    table->rest = (char *)buffer_text(&table->text);
    return 0;
}

int mount_table_read(struct mount_table *table, struct error *error)
{
    buffer_add(&table->text, buffer_span(&remembered));
    if (remembered.size == 0 && read_text(&table->text, error) < 0)
        return -1;
    table->rest = (char *)buffer_text(&table->text);
    return 0;
}

/* The kernel writes a space, a tab, a newline or a backslash as three octal digits. */
static const char *next_word(char **line)
{
    char *word = strsep(line, " ");
    if (!word)
        return "";
    char *out = word;
    for (const char *in = word; *in; out++) {
        bool escaped = in[0] == '\\' && strspn(in + 1, "01234567") >= 3;
        *out = (char)(escaped ? (in[1] - '0') * 64 + (in[2] - '0') * 8 + (in[3] - '0') : in[0]);
        in += escaped ? 4 : 1;
    }
    *out = '\0';
    return word;
}

bool mount_table_next(struct mount_table *table, struct mount_entry *entry)
{
    char *line = strsep(&table->rest, "\n");
    if (!line || !*line)
        return false;
    for (int skipped = 0; skipped < 2; skipped++)
        next_word(&line);
    entry->device = next_word(&line);
    entry->root = next_word(&line);
    entry->point = next_word(&line);
    entry->flags = next_word(&line);
    while (line && strcmp(next_word(&line), "-") != 0)
        continue;
    entry->type = next_word(&line);
    next_word(&line);
    entry->options = next_word(&line);
    return true;
}

void mount_table_free(struct mount_table *table)
{
    buffer_free(&table->text);
}
