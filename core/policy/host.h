/* The C functions that the language's own Lua code builds on. No policy can reach them.
 * They allocate only in the arena, because a call may be ended or suspended at any instruction. */
#pragma once

#include "base/buffer.h"

#include <lua.h>
#include <stdbool.h>

int host_open(lua_State *lua);

/* Finds the innermost running function that a policy's author wrote. Returns false if there is none. */
bool host_policy_frame(lua_State *lua, lua_Debug *frame);

/* What the policy prints between these two calls is kept, up to a limit. The text lasts until the next. */
void host_keep_prints(void);
bool host_keeps_prints(void);
struct span host_take_prints(void);
