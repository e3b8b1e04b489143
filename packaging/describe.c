/* Run at build time: writes the manual pages and the shells' completions from the commands' own table, so
 * that they cannot differ from `--help`. */
#include "describe.h"

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"

void describe_save(const char *path, const struct buffer *text)
{
    struct error error;
    unlink(path);
    if (file_create(AT_FDCWD, path, 0644, buffer_span(text), &error) == 0)
        return;
    log_line("%s", error.text);
    exit(1);
}

const struct option_spec *describe_option(const struct command *command, size_t index)
{
    size_t own = 0;
    while (command->options[own].name)
        own++;
    const struct option_spec *spec = index < own ? &command->options[index] : &common_options[index - own];
    return spec->name ? spec : NULL;
}

int main(void)
{
    describe_in_pages();
    describe_to_shells();
    return 0;
}
