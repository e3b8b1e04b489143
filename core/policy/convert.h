/* Between msgpack values and Lua values. */
#pragma once

#include "rpc/writer.h"

#include <lua.h>

/* The metatable that makes an empty table a map. Any other empty table is an array. */
#define CONVERT_MAP_TAG "map"

/* May raise. What Lua has no form for, such as an ext or a nil in an array, becomes a light userdata. */
void convert_push(lua_State *lua, const value_t *value);

/* The same for JSON's values, in which a null is not the same as an absent member. */
void convert_push_with_nulls(lua_State *lua, const value_t *value);

struct convert_output {
    struct writer *writer;
    struct error *error;
    /* Called very often, and never from within malloc. Once it has returned false, it must go on doing so. */
    bool (*may_go_on)(void);
};

/* Writes the value on top of the stack, with raw access and sorted keys. It runs no Lua. */
int convert_write(lua_State *lua, struct convert_output *output);
