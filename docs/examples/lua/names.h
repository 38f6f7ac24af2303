/* Names for functions, which in Lua have none. Each is printable, from malloc, and NULL without it.
 */
#ifndef NAMES_H
#define NAMES_H

#include <lua.h>

char *printable(const char *text);

/* `info` has what the option "S" gives. */
char *name_lua_function(lua_State *L, const lua_Debug *info);
/* Also sets the name's two parts, which last as long. */
char *name_c_function(lua_State *L, const lua_Debug *info, const char **library,
                      const char **member);

/* The function behind all that coroutine.wrap returns, which no library holds. */
int call_wrapped(lua_State *L);

#endif
