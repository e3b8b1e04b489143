/* lunette init */
#include "base/file.h"
#include "base/memory.h"
#include "cli/commands.h"
#include "cli/json.h"

#include <ctype.h>
#include <stdio.h>

#define LONGEST_NAME 64

/* The first whose file exists decides how the tests are run. */
static const struct {
    const char *file;
    const char *argv;
} projects[] = {
    {"CMakeLists.txt", "\"sh\", \"-c\", \"cmake -S . -B /tmp/build && cmake --build /tmp/build && ctest "
                       "--test-dir /tmp/build\""},
    {"package.json", "\"npm\", \"test\""},
    {"pyproject.toml", "\"python3\", \"-m\", \"pytest\""},
    {"Makefile", "\"make\", \"test\""},
};

static const char reading[] =
    "capability \"read_file\" {\n"
    "  description = \"Read one file of the project\",\n"
    "  effect = \"read\",\n"
    "  input = { path = types.path() },\n"
    "  job = function(args) return { argv = { \"cat\", \"--\", args.path }, workspace = project } end,\n"
    "}\n\n"
    "capability \"search\" {\n"
    "  description = \"Find a text in the project's files\",\n"
    "  effect = \"read\",\n"
    "  input = { text = types.string { min = 1, max = 200 } },\n"
    "  job = function(args)\n"
    "    return { argv = { \"grep\", \"-rnIF\", \"-e\", args.text, \".\" }, workspace = project }\n"
    "  end,\n"
    "}\n\n";

static const char rules[] =
    "allow \"development-reads\" { environment = \"development\", capability = \"*\", effect = \"read\" }\n\n"
    "redact \"lunette-token\" { find = [[lnt_[0-9a-f]{64}]] }\n";

static void add_project_name(struct buffer *policy, const char *folder)
{
    const char *name = strrchr(folder, '/') + 1;
    while (*name && !isalnum((unsigned char)*name))
        name++;
    for (size_t i = 0; name[i] && i < LONGEST_NAME; i++)
        buffer_format(policy, "%c", isalnum((unsigned char)name[i]) || name[i] == '_' ? name[i] : '-');
    buffer_add(policy, span_of(*name ? "" : "project"));
}

/* A relative path lets the project move with its policy. */
static void add_project_path(struct buffer *policy, const char *project, const char *policy_folder)
{
    const char *below = path_below(policy_folder, project);
    if (below) {
        buffer_format(policy, "..");
        for (; (below = strchr(below, '/')); below++)
            buffer_format(policy, "/..");
        return;
    }
    for (const unsigned char *at = (const unsigned char *)project; *at; at++)
        buffer_format(policy, iscntrl(*at) || *at == '"' || *at == '\\' ? "\\%03d" : "%c", *at);
}

static void compose(struct buffer *policy, const char *project, const char *policy_folder)
{
    buffer_format(
        policy,
        "-- After a change, run `lunette check` on this folder, then `lunette reload`.\nlocal project = \"");
    add_project_name(policy, project);
    buffer_format(policy, "\"\n\nworkspace (project) {\n  path = \"");
    add_project_path(policy, project, policy_folder);
    buffer_format(
        policy,
        "\",\n  hide = { \".git\", \"**/.env\", \"**/.env.*\", \"**/*.pem\", \"**/*.key\" },\n}\n\n%s",
        reading);
    for (size_t i = 0; i < COUNT_OF(projects); i++) {
        if (access(projects[i].file, F_OK) < 0)
            continue;
        buffer_format(
            policy,
            "capability \"run_tests\" {\n  description = \"Run the project's tests on a scratch copy\",\n"
            "  effect = \"read\",\n  limits = { time = \"10m\", memory = \"2GiB\" },\n  job = function()\n"
            "    return { argv = { %s }, workspace = project, mode = \"scratch\" }\n  end,\n}\n\n",
            projects[i].argv);
        break;
    }
    buffer_add(policy, span_of(rules));
}

static int write_policy(const char *folder, struct error *error)
{
    if (folder_make(AT_FDCWD, folder, 0777, error) < 0)
        return -1;
    AUTO_FREE char *project = realpath(".", NULL);
    AUTO_FREE char *real = realpath(folder, NULL);
    AUTO_LISTING *listing = opendir(folder);
    if (!project || !real || !listing)
        return error_errno(error, "open %s", folder);
    if (strcmp(project, real) == 0)
        return error_set(
            error, "jobs never see the policy folder, so it cannot be the project itself; name another");
    for (struct dirent *entry; (entry = folder_next(listing));) {
        const char *extension = strrchr(entry->d_name, '.');
        if (extension && strcmp(extension, ".lua") == 0)
            return error_set(error, "%s holds a policy already, and nothing was changed; name another folder",
                             folder);
    }
    AUTO_BUFFER policy = {0};
    compose(&policy, project, real);
    return file_create(dirfd(listing), "policy.lua", 0666, buffer_span(&policy), error);
}

static enum exit_status init(const struct invocation *invocation)
{
    const char *folder = invocation->argument_count ? invocation->arguments[0] : "policy";
    struct error error;
    if (write_policy(folder, &error) < 0)
        return command_failed(&error);
    if (invocation->json) {
        AUTO_WRITER result = {0};
        write_map(&result);
        put_text(&result, "folder", folder);
        json_print_writer(&result);
        return EXIT_DONE;
    }
    printf("Wrote %s/policy.lua. Next:\n\n"
           "  export LUNETTE_TOKEN=$(lunette agent add my-agent --team my-team --environment development)\n"
           "  lunette serve --policy '%s' &\n"
           "  lunette call search text=main\n",
           folder, folder);
    return EXIT_DONE;
}

const struct command command_init = {
    "init", "[DIR]", "Write a starter policy for the project in the current folder, into DIR or ./policy",
    0,      1,       init};
