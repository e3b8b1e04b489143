#include "cli/commands/secret_input.h"

#include "base/memory.h"
#include "base/reader.h"
#include "base/utf8.h"
#include "cli/command.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>

#define MAX_SECRET_SIZE (64 * KIB)

static struct termios usual_terminal;

static void restore_terminal(void)
{
    /* Whatever else was pasted must not reach the shell. */
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual_terminal);
}

static void on_interrupt(int number)
{
    restore_terminal();
    raise(number);
}

static int read_all(struct buffer *value, bool stops_at_line, struct error *error)
{
    while (!(stops_at_line && span_ends_with(buffer_span(value), "\n"))) {
        ssize_t count = read(STDIN_FILENO, buffer_reserve(value, MAX_SECRET_SIZE), MAX_SECRET_SIZE);
        if (count <= 0)
            return count < 0 ? error_errno(error, "read the secret from stdin") : 0;
        value->size += (size_t)count;
        if (value->size > MAX_SECRET_SIZE)
            return error_set(error, "a secret may have at most 64 KiB");
    }
    return 0;
}

static int ask_terminal(struct buffer *value, struct error *error)
{
    struct termios silent = usual_terminal;
    silent.c_lflag &= ~(tcflag_t)ECHO;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND}, NULL);
    tcsetattr(STDIN_FILENO, TCSANOW, &silent);
    fputs("Value (not shown): ", stderr);
    int result = read_all(value, true, error);
    restore_terminal();
    fputc('\n', stderr);
    if (result == 0 && span_has(buffer_span(value), "-----BEGIN"))
        return error_set(error, "a terminal gives only one line; redirect the file to stdin");
    return result;
}

static bool is_utf16(struct span text)
{
    bool is_little = reader_skip(&text, "\xFF\xFE");
    return (is_little || reader_skip(&text, "\xFE\xFF")) && text.size >= 2 && text.data[is_little] == '\0';
}

int secret_input_read(struct buffer *value, struct error *error)
{
    if ((tcgetattr(STDIN_FILENO, &usual_terminal) == 0 ? ask_terminal(value, error)
                                                       : read_all(value, false, error)) < 0)
        return -1;
    if (is_utf16(buffer_span(value)))
        return error_set(error, "the value is UTF-16; save it as UTF-8");
    if (value->size > 0 && utf8_valid(buffer_span(value)) && !memchr(value->data, '\0', value->size)) {
        struct span rest = buffer_span(value);
        buffer_consume(value, reader_skip(&rest, "\xEF\xBB\xBF") ? 3 : 0);
        size_t line = strcspn(buffer_text(value), "\r\n");
        if (line + strspn(value->data + line, "\r\n \t") == value->size) {
            value->size = line;
            if (span_trim(buffer_span(value)).size < line)
                command_note("warning: the value starts or ends with a blank, which is kept");
        }
    }
    return value->size > 0 ? 0 : error_set(error, "the value is empty; pipe it to stdin");
}
