/* Names for functions, which in Lua have none. Each is printable and from malloc, or NULL. */
#ifndef NAMES_H
#define NAMES_H

#include <lua.h>
#include <stdbool.h>

char *printable(const char *text);

/* `info` has what the option "S" gives. */
char *name_lua_function(lua_State *L, const lua_Debug *info);

struct c_name {
    const char *library, *member; /* such as "io" and "read"; they last as long as the name */
    bool may_wait;                /* false for those of Lua's own that only compute */
};

char *name_c_function(lua_State *L, const lua_Debug *info, struct c_name *parts);

/* The function behind all that coroutine.wrap returns, which no library holds. */
int call_wrapped(lua_State *L);

#endif
