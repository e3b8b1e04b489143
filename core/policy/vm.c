#include "policy/vm.h"

#include "base/clock.h"
#include "base/embedded.h"
#include "base/memory.h"
#include "policy/arena.h"
#include "policy/convert.h"
#include "policy/host.h"

#include <lauxlib.h>
#include <lualib.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

#define HOOK_INTERVAL 1000
/* More than any processor runs. */
#define MOST_INSTRUCTIONS_PER_MS 5000000
/* After its deadline, Lua code stops at the next hook. A library function gets this long to return to it. */
#define HARD_STOP_MS 15
/* A load is collected eagerly, to fit large policies. A decision seldom is, since that writes to every page.
 */
#define LOAD_COLLECTOR_PAUSE 130
#define DECISION_COLLECTOR_PAUSE 400
#define RUN_AGAIN 1
#define MAIN_MODULE "lunette.main"

enum overrun { OVERRUN_NONE, OVERRUN_INSTRUCTIONS, OVERRUN_MEMORY, OVERRUN_TIME };

/* A spent budget jumps straight out of Lua, so no protected call can catch it. That leaves the state torn,
 * which is harmless: it is restored before it runs again. */
static struct {
    lua_State *lua;
    bool frozen;
    sigjmp_buf escape;
    int64_t instructions_left;
    bool is_counted;
    bool was_refused;
    volatile sig_atomic_t running;
    volatile sig_atomic_t late;
} vm;

struct run {
    const char *function;
    const value_t *argument;
    struct writer *result;
    struct error *error;
    int outcome;
};

static void on_hook(lua_State *lua, lua_Debug *frame)
{
    (void)lua;
    (void)frame;
    vm.instructions_left -= HOOK_INTERVAL;
    if (vm.instructions_left < 0 || vm.late)
        siglongjmp(vm.escape, vm.late ? OVERRUN_TIME : OVERRUN_INSTRUCTIONS);
}

/* After one refusal Lua collects its garbage and asks again. The second ends the run. */
static void *allocate(void *unused, void *block, size_t old_size, size_t new_size)
{
    void *result = arena_allocate(unused, block, old_size, new_size);
    if (!result && new_size > 0 && vm.was_refused && vm.running)
        siglongjmp(vm.escape, OVERRUN_MEMORY);
    if (new_size > (block ? old_size : 0))
        vm.was_refused = !result;
    return result;
}

static void on_alarm(int number)
{
    (void)number;
    if (vm.running && vm.late)
        siglongjmp(vm.escape, OVERRUN_TIME);
    vm.late = vm.running;
}

static void set_alarm(int64_t milliseconds)
{
    struct itimerval alarm = {.it_value = clock_interval(milliseconds),
                              .it_interval = clock_interval(HARD_STOP_MS)};
    vm.late = !vm.is_counted;
    vm.running = milliseconds > 0;
    setitimer(ITIMER_REAL, &alarm, NULL);
}

static int require_module(lua_State *lua)
{
    const char *name = luaL_checkstring(lua, 1);
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    if (lua_getfield(lua, 2, name) != LUA_TNIL)
        return 1;
    const char *path = lua_pushfstring(lua, "lua/%s.lua", luaL_gsub(lua, name, ".", "/"));
    const struct embedded_file *file = embedded_language;
    while (file->path && strcmp(file->path, path) != 0)
        file++;
    if (!file->path)
        return luaL_error(lua, "there is no module %s", name);
    if (luaL_loadbufferx(lua, file->content.data, file->content.size, lua_pushfstring(lua, "=%s", name),
                         "t") != LUA_OK)
        return lua_error(lua);
    lua_call(lua, 0, 1);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, 2, name);
    return 1;
}

/* The libraries for files, processes, modules, coroutines and debugging are never opened. */
static int open_language(lua_State *lua)
{
    static const luaL_Reg libraries[] = {{LUA_GNAME, luaopen_base},
                                         {LUA_STRLIBNAME, luaopen_string},
                                         {LUA_TABLIBNAME, luaopen_table},
                                         {LUA_MATHLIBNAME, luaopen_math},
                                         {LUA_UTF8LIBNAME, luaopen_utf8}};
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        luaL_requiref(lua, libraries[i].name, libraries[i].func, true);
    luaL_requiref(lua, "lunette.host", host_open, false);
    lua_register(lua, "require", require_module);
    lua_pushcfunction(lua, require_module);
    lua_pushliteral(lua, MAIN_MODULE);
    lua_call(lua, 1, 1);
    lua_setfield(lua, LUA_REGISTRYINDEX, MAIN_MODULE);
    return 0;
}

static int report_lua_error(struct error *error)
{
    return error_set(error, "%s",
                     lua_type(vm.lua, -1) == LUA_TSTRING ? lua_tostring(vm.lua, -1) : "an unknown error");
}

int vm_open(struct vm_failure *failure)
{
    arena_open();
    arena_set_budget(16 * MIB);
    /* The handler leaves by a jump that restores no signal mask. */
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_NODEFER}, NULL);
    vm.lua = lua_newstate(allocate, NULL);
    if (!vm.lua)
        memory_exhausted();
    lua_gc(vm.lua, LUA_GCSETPAUSE, LOAD_COLLECTOR_PAUSE);
    lua_pushcfunction(vm.lua, open_language);
    return lua_pcall(vm.lua, 0, 0, 0) == LUA_OK ? 0 : report_lua_error(&failure->error);
}

static int call_main(lua_State *lua)
{
    struct run *run = lua_touserdata(lua, 1);
    lua_getfield(lua, LUA_REGISTRYINDEX, MAIN_MODULE);
    lua_getfield(lua, -1, run->function);
    convert_push(lua, run->argument);
    lua_call(lua, 1, 1);
    /* Writing the result uses malloc, which a jump must not interrupt. */
    set_alarm(0);
    arena_set_budget(64 * MIB);
    run->outcome = convert_write(lua, run->result, run->error);
    return 0;
}

static int report_overrun(enum overrun overrun, struct budget budget, struct vm_failure *failure)
{
    lua_Debug frame;
    if (host_policy_frame(vm.lua, &frame)) {
        snprintf(failure->file, sizeof failure->file, "%s", frame.source + 1);
        failure->line = frame.currentline;
    }
    if (overrun == OVERRUN_MEMORY)
        return error_set(&failure->error, "the policy needed more than %zu MiB", budget.memory / MIB);
    if (overrun == OVERRUN_TIME)
        return error_set(&failure->error, "the policy ran for more than %lld ms", (long long)budget.time_ms);
    return error_set(&failure->error, "the policy ran more than %lld instructions",
                     (long long)budget.instructions);
}

static int run_within(struct budget budget, struct run *run, struct vm_failure *failure)
{
    int overrun = sigsetjmp(vm.escape, 0);
    if (overrun != OVERRUN_NONE) {
        set_alarm(0);
        return vm.is_counted ? report_overrun(overrun, budget, failure) : RUN_AGAIN;
    }
    vm.instructions_left = budget.instructions;
    vm.was_refused = false;
    arena_set_budget(budget.memory);
    lua_sethook(vm.lua, on_hook, vm.is_counted ? LUA_MASKCOUNT : 0, HOOK_INTERVAL);
    lua_pushcfunction(vm.lua, call_main);
    lua_pushlightuserdata(vm.lua, run);
    set_alarm(vm.is_counted ? budget.time_ms : budget.instructions / MOST_INSTRUCTIONS_PER_MS);
    if (lua_pcall(vm.lua, 1, 0, 0) == LUA_OK)
        return run->outcome;
    set_alarm(0);
    return report_lua_error(&failure->error);
}

/* Counting instructions makes Lua much slower. A run that ends within a very short time cannot have spent its
 * budget, so it is first tried without; one that does not is undone, and counted from its start. */
int vm_run(const char *function, const value_t *argument, struct budget budget, struct writer *result,
           struct vm_failure *failure)
{
    struct run run = {function, argument, result, &failure->error, 0};
    int outcome = RUN_AGAIN;
    failure->file[0] = '\0';
    bool may_go_uncounted = vm.frozen && budget.is_mostly_brief &&
                            budget.instructions >= MOST_INSTRUCTIONS_PER_MS && !host_keeps_prints();
    for (vm.is_counted = !may_go_uncounted; outcome == RUN_AGAIN; vm.is_counted = true) {
        outcome = run_within(budget, &run, failure);
        if (vm.frozen)
            arena_restore();
    }
    return outcome;
}

void vm_freeze(void)
{
    lua_gc(vm.lua, LUA_GCSETPAUSE, DECISION_COLLECTOR_PAUSE);
    lua_gc(vm.lua, LUA_GCCOLLECT);
    arena_snapshot();
    vm.frozen = true;
}
