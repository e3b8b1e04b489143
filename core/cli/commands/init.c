/* lunette init */
#include "base/embedded.h"
#include "base/file.h"
#include "base/memory.h"
#include "cli/command_table.h"
#include "cli/git_history.h"
#include "rpc/json.h"

#include <ctype.h>
#include <stdio.h>

#define LONGEST_NAME 64
/* This is both a Lua list and a JSON one. */
#define SECRETS "\"**/.env\", \"**/.env.*\", \"**/*.pem\", \"**/*.key\""

/* Each pack that a file of the project calls for, with a capability of it for the starter's tests. */
static const struct {
    const char *plugin;
    const char *capability;
    const char *files[4];
} packs[] = {
    {"git", "git_log", {".git/HEAD"}},
    {"cmake", "cmake_test", {"CMakeLists.txt"}},
    {"make", "make_test", {"Makefile", "makefile", "GNUmakefile"}},
    {"pytest", "pytest", {"pyproject.toml", "pytest.ini", "setup.py", "conftest.py"}},
    {"npm", "npm_test", {"package.json"}},
    {"maven", "maven_test", {"pom.xml"}},
    {"gradle", "gradle_test", {"build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"}},
};

static const char rules[] = "\nallow \"development-reads\" { environment = \"development\", capability = "
                            "\"*\", effect = \"read\" }\n\n"
                            "redact \"customer-ids\" { find = [[CUST-\\d{8}]] }\n";

static const char first_tests[] =
    "local function call(environment, capability, args)\n"
    "  return { environment = environment, capability = capability, args = args }\n"
    "end\n\n"
    "test \"development reads the project\" {\n"
    "  call = call(\"development\", \"read_file\", { path = \"README.md\" }), expect = \"allow\", job = { "
    "mode = \"read\" },\n"
    "}\n\n"
    "test \"production gets nothing\" {\n"
    "  call = call(\"production\", \"list_files\"), expect = \"deny\", code = \"capability_not_enabled\",\n"
    "}\n\n"
    "test \"customers stay unnamed\" { output = \"for CUST-12345678\", screened = "
    "\"for [REDACTED:customer-ids]\" }\n";

static const char editor_settings[] =
    "{\n  \"runtime.version\": \"Lua 5.4\",\n  \"runtime.path\": [\"lib/?.lua\", \"lib/?/init.lua\"],\n"
    "  \"workspace.library\": [\".lunette\"]\n}\n";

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

static bool is_called_for(size_t pack)
{
    for (size_t i = 0; i < COUNT_OF(packs[pack].files) && packs[pack].files[i]; i++) {
        if (access(packs[pack].files[i], F_OK) == 0)
            return true;
    }
    return false;
}

static bool must_hide_git(void)
{
    /* A linked worktree's .git is a file that points outside the sandbox. */
    if (access(".git/HEAD", F_OK) < 0)
        return access(".git", F_OK) == 0;
    AUTO_WRITER writer = {0};
    AUTO_DOCUMENT workspace = {0};
    struct error ignored;
    json_to_writer(span_of("{\"path\": \".\", \"hide\": [" SECRETS "]}"), &writer, &ignored);
    writer_decode(&writer, &workspace);
    AUTO_FREE char *warning = git_history_warning(&workspace.root);
    if (warning)
        command_note("git history may hold a file that the policy hides, so the policy hides .git and leaves "
                     "the git pack out");
    return warning != NULL;
}

static void compose(struct buffer *policy, struct buffer *tests, const char *project,
                    const char *policy_folder)
{
    AUTO_BUFFER name = {0};
    add_project_name(&name, project);
    buffer_format(
        policy,
        "-- After a change, run `lunette check` and `lunette test` on this folder, then `lunette reload`.\n"
        "workspace \"%s\" {\n  path = \"",
        buffer_text(&name));
    add_project_path(policy, project, policy_folder);
    bool hides_git = must_hide_git();
    buffer_format(policy, "\",\n  hide = { %s" SECRETS " },\n}\n\n", hides_git ? "\".git\", " : "");
    buffer_format(policy, "use \"files\" { workspaces = { \"%s\" } }\n", buffer_text(&name));
    buffer_add(tests, span_of(first_tests));
    for (size_t i = 0; i < COUNT_OF(packs); i++) {
        if (!is_called_for(i) || (hides_git && strcmp(packs[i].plugin, "git") == 0))
            continue;
        buffer_format(policy, "use \"%s\" { workspaces = { \"%s\" } }\n", packs[i].plugin,
                      buffer_text(&name));
        buffer_format(tests,
                      "\ntest \"development may call %s\" { call = call(\"development\", \"%s\"), expect = "
                      "\"allow\" }\n",
                      packs[i].capability, packs[i].capability);
    }
    buffer_add(policy, span_of(rules));
}

static int write_editor_support(int folder, struct error *error)
{
    if (folder_make(folder, ".lunette", 0777, error) < 0 ||
        file_replace(folder, ".lunette/policy.lua", 0644, embedded_stubs[0].content, error) < 0)
        return -1;
    return file_create(folder, ".luarc.json", 0666, span_of(editor_settings), error) < 0 && errno != EEXIST
               ? -1
               : 0;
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
    AUTO_BUFFER tests = {0};
    compose(&policy, &tests, project, real);
    if (file_create(dirfd(listing), "policy.lua", 0666, buffer_span(&policy), error) < 0 ||
        file_create(dirfd(listing), "policy_test.lua", 0666, buffer_span(&tests), error) < 0)
        return -1;
    return write_editor_support(dirfd(listing), error);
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
    printf("Wrote policy.lua and its tests in %s. Next:\n\n"
           "  export LUNETTE_TOKEN=$(lunette agent add my-agent --team my-team --environment development)\n"
           "  lunette serve --policy '%s' &\n"
           "  lunette call search text=main\n",
           folder, folder);
    return EXIT_DONE;
}

const struct command command_init = {
    "init", "[DIR]", "Write a starter policy for the project in the current folder, into DIR or ./policy",
    0,      1,       init};
