/* Runs a Lua script on the system's Lua 5.4, where tapstat and bpftrace can see it. */
#include "allocator.h"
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

static int on_panic(lua_State *L)
{
    const char *message = lua_tostring(L, -1);
    errx(EXIT_FAILURE, "%s", message ? message : "an error outside the script");
}

/* A warning comes in pieces. They are off until one says "@on". */
static void on_warning(void *unused, const char *piece, int is_continued)
{
    (void)unused;
    static bool is_on, has_begun;
    if (!has_begun && !is_continued && piece[0] == '@') {
        is_on = strcmp(piece, "@on") == 0 || (is_on && strcmp(piece, "@off") != 0);
        return;
    }
    if (is_on)
        fprintf(stderr, "%s%s%s", has_begun ? "" : "Lua warning: ", piece,
                is_continued ? "" : "\n");
    has_begun = is_continued;
}

static int add_traceback(lua_State *L)
{
    const char *message = luaL_tolstring(L, 1, NULL);
    observe_error(L, message);
    luaL_traceback(L, L, message, 1);
    return 1;
}

static int run_script(lua_State *L, char **argv, int script)
{
    const char *path = strcmp(argv[script], "-") == 0 ? NULL : argv[script];
    lua_newtable(L);
    for (int i = 0; argv[i]; i++) {
        lua_pushstring(L, argv[i]);
        lua_rawseti(L, -2, i - script);
    }
    lua_setglobal(L, "arg");

    lua_pushcfunction(L, add_traceback);
    int status = luaL_loadfile(L, path);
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

    lua_State *L = lua_newstate(allocate, NULL);
    if (!L)
        errx(EXIT_FAILURE, "out of memory");
    lua_atpanic(L, on_panic);
    lua_setwarnf(L, on_warning, NULL);
    luaL_openlibs(L);
    lua_gc(L, LUA_GCGEN, 0, 0); /* as lua5.4 does */
    observe_state(L);
    int status = run_script(L, argv, script);
    if (status != LUA_OK)
        warnx("%s", lua_tostring(L, -1));
    lua_close(L);
    return status == LUA_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
