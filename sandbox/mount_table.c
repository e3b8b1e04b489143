#include "mount_table.h"

#include "base/file.h"
#include "base/memory.h"

#include <string.h>

static struct buffer remembered;

static int read_text(struct buffer *text, struct error *error)
{
    return file_read(AT_FDCWD, "/proc/self/mountinfo", 64 * MIB, text, error);
}

void mount_table_remember(void)
{
    buffer_free(&remembered);
    if (read_text(&remembered, &(struct error){""}) < 0)
        buffer_free(&remembered);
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
    for (int skipped = 0; skipped < 3; skipped++)
        next_word(&line);
    entry->root = next_word(&line);
    entry->point = next_word(&line);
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
