/* The `lunette` program: finds the command and runs it. */
#include "base/log.h"
#include "base/memory.h"
#include "cli/commands.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

static const struct command *const commands[] = {
    &command_init,          &command_check,
    &command_test,          &command_explain,
    &command_replay,        &command_redact,
    &command_serve,         &command_reload,
    &command_policy_list,   &command_policy_show,
    &command_policy_revert, &command_policy_inventory,
    &command_agent_add,     &command_agent_list,
    &command_agent_rotate,  &command_agent_revoke,
    &command_user_add,      &command_user_list,
    &command_user_rotate,   &command_user_revoke,
    &command_secret_set,    &command_secret_list,
    &command_secret_delete, &command_secret_rekey,
    &command_lease_list,    &command_call,
    &command_approvals,     &command_approve,
    &command_reject,        &command_forget,
    &command_rollback,      &command_stop,
    &command_resume,        &command_session_list,
    &command_session_close, &command_run,
    &command_log,           &command_show,
    &command_audit_verify,  &command_audit_checkpoint,
    &command_audit_receipt, &command_audit_export,
    &command_audit_prune,   &command_backup,
    &command_restore,       &command_image_import,
    &command_image_list,    &command_image_verify,
    &command_image_remove,  &command_microvm_prepare,
    &command_doctor,        &command_mcp,
    &command_pin,
};

static bool starts_with_word(const char *name, const char *word)
{
    return strncmp(name, word, strlen(word)) == 0 &&
           (name[strlen(word)] == ' ' || name[strlen(word)] == '\0');
}

/* Lists the commands that start with `group`, or all of them. */
static void list_commands(FILE *out, const char *group)
{
    fputs("usage: lunette COMMAND [ARGUMENT...] [--state DIR] [--json] [--help]\n\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (!group || starts_with_word(commands[i]->name, group))
            fprintf(out, "  %-17s %s\n", commands[i]->name, commands[i]->summary);
    }
}

static bool asks_for_help(const char *word)
{
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0);
}

static enum exit_status run(const struct command *command, char **words)
{
    static struct invocation invocation;
    struct error error;
    if (invocation_parse(&invocation, command, words, &error) < 0)
        return command_misused(command, &error);
    if (!option(&invocation, "help"))
        return command->run(&invocation);
    command_print_help(command);
    return EXIT_DONE;
}

static enum exit_status dispatch(char **words)
{
    const char *group = NULL;
    for (size_t i = 0; words[0] && i < COUNT_OF(commands); i++) {
        if (!starts_with_word(commands[i]->name, words[0]))
            continue;
        const char *second = strchr(commands[i]->name, ' ');
        if (!second || (words[1] && strcmp(second + 1, words[1]) == 0))
            return run(commands[i], words + (second ? 2 : 1));
        group = words[0];
    }
    const char *unknown = words[group ? 1 : 0];
    if (asks_for_help(unknown)) {
        list_commands(stdout, group);
        return EXIT_DONE;
    }
    if (unknown && strcmp(unknown, "--version") == 0) {
        puts("lunette " LUNETTE_VERSION);
        return EXIT_DONE;
    }
    if (unknown)
        log_line(unknown[0] == '-' ? "%s must come after the command's name" : "there is no command %s",
                 unknown);
    list_commands(stderr, group);
    return EXIT_USAGE;
}

int main(int count, char **words)
{
    /* With a standard stream closed, the next file opened would receive what is printed. */
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_FAILED;
    }
    signal(SIGPIPE, SIG_IGN);
    enum exit_status status = count > 0 ? dispatch(words + 1) : EXIT_USAGE;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    if (errno != EPIPE)
        log_line("cannot write the result: %s", strerror(errno));
    return EXIT_FAILED;
}
