#include "policy/convert.h"

#include "base/memory.h"

#include <lauxlib.h>

#define MAX_DEPTH 24
#define MAX_SIZE (24 * MIB)
#define STACK_PER_LEVEL 4

static void push(lua_State *lua, const value_t *value, bool keeps_nulls);

/* An agent's arguments keep their nulls, which a JSON Schema can ask for. */
static void push_map(lua_State *lua, const value_t *map, bool keeps_nulls)
{
    lua_createtable(lua, 0, (int)value_count(map));
    luaL_setmetatable(lua, CONVERT_MAP_TAG);
    for (size_t i = 0; i < value_count(map); i++) {
        if (value_at(map, i)->type == MSGPACK_OBJECT_NIL && !keeps_nulls)
            continue;
        bool is_arguments =
            span_equal(value_bytes(value_key_at(map, i)), span_of("args")) && field(map, "agent");
        push(lua, value_key_at(map, i), false);
        push(lua, value_at(map, i), keeps_nulls || is_arguments);
        lua_rawset(lua, -3);
    }
}

static void push_array(lua_State *lua, const value_t *array, bool keeps_nulls)
{
    lua_createtable(lua, (int)value_count(array), 0);
    for (size_t i = 0; i < value_count(array); i++) {
        push(lua, value_at(array, i), keeps_nulls);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
}

void convert_push(lua_State *lua, const value_t *value)
{
    push(lua, value, false);
}

void convert_push_with_nulls(lua_State *lua, const value_t *value)
{
    push(lua, value, true);
}

static void push(lua_State *lua, const value_t *value, bool keeps_nulls)
{
    luaL_checkstack(lua, STACK_PER_LEVEL, NULL);
    if (value_is_map(value))
        push_map(lua, value, keeps_nulls);
    else if (value_is_array(value))
        push_array(lua, value, keeps_nulls);
    else if (value_is_bytes(value))
        lua_pushlstring(lua, value_bytes(value).data, value_bytes(value).size);
    else if (value_is_integer(value))
        lua_pushinteger(lua, value_int(value, 0));
    else if (value_is_number(value))
        lua_pushnumber(lua, value_number(value, 0));
    else if (value->type == MSGPACK_OBJECT_BOOLEAN)
        lua_pushboolean(lua, value->via.boolean);
    else
        lua_pushlightuserdata(lua, NULL);
}

static struct span string_at(lua_State *lua, int index)
{
    struct span text;
    text.data = lua_tolstring(lua, index, &text.size);
    return text;
}

static int compare_spans(const void *left, const void *right, void *output)
{
    ((struct convert_output *)output)->may_go_on();
    return span_compare(*(const struct span *)left, *(const struct span *)right);
}

static int write_array_items(lua_State *lua, struct convert_output *output)
{
    struct writer *writer = output->writer;
    write_array(writer);
    for (lua_Unsigned i = 1, count = lua_rawlen(lua, -1); i <= count; i++) {
        lua_rawgeti(lua, -1, (lua_Integer)i);
        if (convert_write(lua, output) < 0)
            return -1;
        lua_pop(lua, 1);
    }
    write_end(writer);
    return 0;
}

static int write_map_fields(lua_State *lua, struct convert_output *output)
{
    struct writer *writer = output->writer;
    AUTO_BUFFER keys = {0};
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) {
        if (lua_type(lua, -2) != LUA_TSTRING)
            return error_set(output->error, "a table has keys that are not strings");
        struct span key = string_at(lua, -2);
        buffer_append(&keys, &key, sizeof key);
    }
    struct span *sorted = (struct span *)keys.data;
    size_t count = keys.size / sizeof *sorted;
    if (count > 1)
        qsort_r(sorted, count, sizeof *sorted, compare_spans, output);
    write_map(writer);
    for (size_t i = 0; i < count; i++) {
        write_string(writer, sorted[i]);
        lua_pushlstring(lua, sorted[i].data, sorted[i].size);
        lua_rawget(lua, -2);
        if (convert_write(lua, output) < 0)
            return -1;
        lua_pop(lua, 1);
    }
    write_end(writer);
    return 0;
}

static bool is_map(lua_State *lua)
{
    int top = lua_gettop(lua);
    if (lua_rawlen(lua, top) > 0)
        return false;
    lua_pushnil(lua);
    bool found = lua_next(lua, top) || (lua_getmetatable(lua, top) &&
                                        luaL_getmetatable(lua, CONVERT_MAP_TAG) && lua_rawequal(lua, -1, -2));
    lua_settop(lua, top);
    return found;
}

int convert_write(lua_State *lua, struct convert_output *output)
{
    struct writer *writer = output->writer;
    if (!output->may_go_on())
        return error_set(output->error, "the policy's answer was not written in time");
    if (writer->depth > MAX_DEPTH || writer->bytes.size > MAX_SIZE || !lua_checkstack(lua, STACK_PER_LEVEL))
        return error_set(output->error, "the policy's answer is too large or too deeply nested");
    int type = lua_type(lua, -1);
    if (type == LUA_TTABLE)
        return is_map(lua) ? write_map_fields(lua, output) : write_array_items(lua, output);
    if (type == LUA_TSTRING)
        write_string(writer, string_at(lua, -1));
    else if (type == LUA_TBOOLEAN)
        write_bool(writer, lua_toboolean(lua, -1));
    else if (lua_isinteger(lua, -1))
        write_int(writer, lua_tointeger(lua, -1));
    else if (type == LUA_TNUMBER)
        write_number(writer, lua_tonumber(lua, -1));
    else
        write_nil(writer);
    return 0;
}
