/* The C functions that the language's own Lua code builds on. No policy can reach them.
 * They allocate only in the arena, because a budget may end a call at any instruction. */
#pragma once

#include <lua.h>
#include <stdbool.h>

int host_open(lua_State *lua);

/* Finds the innermost running function that a policy's author wrote. Returns false if there is none. */
bool host_policy_frame(lua_State *lua, lua_Debug *frame);
