/* Runs a Lua script on the system's Lua 5.4, where tapstat and bpftrace can see it. */
#include "observe.h"

#include <err.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static const char USAGE[] =
    "usage: lua-host [OPTIONS] SCRIPT [ARGS...]\n"
    "The options are the reports of `tapvm run`: --trace, --histogram[=GROUPS],\n"
    "--histogram-interval, --top, --flat, --filter, --module-filter, --format and -o.\n";

static int add_traceback(lua_State *L)
{
    const char *message = luaL_tolstring(L, 1, NULL);
    observe_error(L, message);
    luaL_traceback(L, L, message, 1);
    return 1;
}

static int run_script(lua_State *L, char **argv, int script)
{
    lua_newtable(L);
    for (int i = 0; argv[i]; i++) {
        lua_pushstring(L, argv[i]);
        lua_rawseti(L, -2, i - script);
    }
    lua_setglobal(L, "arg");

    lua_pushcfunction(L, add_traceback);
    int status = luaL_loadfile(L, strcmp(argv[script], "-") == 0 ? NULL : argv[script]);
    if (status != LUA_OK)
        return status;
    int count = 0;
    for (; argv[script + 1 + count]; count++) {
        luaL_checkstack(L, 1, "too many arguments");
        lua_pushstring(L, argv[script + 1 + count]);
    }
    return lua_pcall(L, count, 0, 1);
}

int main(int argc, char **argv)
{
    observe_process(&argc, argv);
    int script = argc > 1 && strcmp(argv[1], "--") == 0 ? 2 : 1;
    bool is_option = argc > 1 && script == 1 && argv[1][0] == '-' && argv[1][1];
    if (is_option && strcmp(argv[1], "--help") == 0)
        return fputs(USAGE, stdout) < 0;
    if (is_option)
        warnx("unknown option %s", argv[1]);
    if (is_option || script >= argc) {
        fputs(USAGE, stderr);
        return 2;
    }

    lua_State *L = luaL_newstate();
    if (!L)
        errx(EXIT_FAILURE, "out of memory");
    luaL_openlibs(L);
    lua_gc(L, LUA_GCGEN, 0, 0); /* as lua5.4 does */
    observe_state(L);
    int status = run_script(L, argv, script);
    if (status != LUA_OK)
        warnx("%s", lua_tostring(L, -1));
    lua_close(L);
    return status == LUA_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
