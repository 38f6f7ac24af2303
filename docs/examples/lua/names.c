/*
 * Lua's own tracebacks name a function after the variable that its caller took it from. That
 * differs between calls, and a tail call has none, so the line that defines the function comes
 * first here.
 */
#include "names.h"

#include <lauxlib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tapvm/base.h>

#define KEYWORD "function"
#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define NAME_LETTERS WORD_LETTERS ".:"
#define NAME_SIZE 256

/* An error's message is printable, whatever went into it. */
char *printable(const char *text)
{
    tapvm_error *error = tapvm_error_new(TAPVM_ERROR_USAGE, "%s", text);
    char *copy = strdup(tapvm_error_message(error));
    tapvm_error_free(error);
    return copy;
}

static FILE *open_source(const lua_Debug *info)
{
    struct stat file;
    if (info->source[0] == '@')
        return stat(info->source + 1, &file) == 0 && S_ISREG(file.st_mode)
                   ? fopen(info->source + 1, "re")
                   : NULL;
    return info->source[0] == '=' ? NULL : fmemopen((void *)info->source, info->srclen, "r");
}

/* Without its comment. NULL if it cannot be read. */
static char *read_defining_line(const lua_Debug *info)
{
    FILE *file = open_source(info);
    char *line = NULL;
    size_t size = 0;
    int number = 0;
    while (file && number < info->linedefined && getline(&line, &size, file) > 0)
        number++;
    if (file)
        fclose(file);
    if (!line || number < info->linedefined) {
        free(line);
        return NULL;
    }
    char *comment = strstr(line, "--");
    if (comment)
        *comment = '\0';
    return line;
}

static bool is_among(char letter, const char *letters)
{
    return letter && strchr(letters, letter);
}

/* NULL unless the line has the keyword exactly once. */
static const char *find_keyword(const char *line)
{
    const char *found = NULL;
    for (const char *at = line; (at = strstr(at, KEYWORD)); at++) {
        if ((at > line && is_among(at[-1], WORD_LETTERS)) ||
            is_among(at[strlen(KEYWORD)], WORD_LETTERS))
            continue;
        if (found)
            return NULL;
        found = at;
    }
    return found;
}

static const char *skip_back(const char *line, const char *end, const char *letters)
{
    while (end > line && is_among(end[-1], letters))
        end--;
    return end;
}

/* From "function NAME(" or "NAME = function(". It stays empty for anything else. */
static void copy_defined_name(const char *line, const char *keyword, char name[static NAME_SIZE])
{
    const char *start = keyword + strlen(KEYWORD);
    start += strspn(start, " \t");
    const char *end = start + strspn(start, NAME_LETTERS);
    const char *before = skip_back(line, keyword, " \t");
    if (end == start && before > line && before[-1] == '=') {
        end = skip_back(line, before - 1, " \t");
        start = skip_back(line, end, NAME_LETTERS);
    }
    snprintf(name, NAME_SIZE, "%.*s", (int)(end - start), start);
}

static const char *name_at_call(lua_State *L, const lua_Debug *info)
{
    lua_Debug call = *info;
    lua_getinfo(L, "n", &call);
    return call.name && strcmp(call.name, "?") != 0 ? call.name : "";
}

char *name_lua_function(lua_State *L, const lua_Debug *info)
{
    if (strcmp(info->what, "main") == 0)
        return strdup("main chunk");
    char name[NAME_SIZE];
    char *line = read_defining_line(info);
    const char *keyword = line ? find_keyword(line) : NULL;
    if (keyword)
        copy_defined_name(line, keyword, name);
    else
        snprintf(name, sizeof name, "%s", name_at_call(L, info));
    free(line);
    if (!*name)
        snprintf(name, sizeof name, "function <%s:%d>",
                 info->source[0] == '@' ? basename(info->source + 1) : info->short_src,
                 info->linedefined);
    return printable(name);
}

/* If the table on top has the function under a name, leaves that name and the function above it. */
static bool find_member(lua_State *L, lua_CFunction function)
{
    if (!lua_istable(L, -1))
        return false;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        if (lua_type(L, -2) == LUA_TSTRING && lua_tocfunction(L, -1) == function)
            return true;
    return false;
}

static void find_in_libraries(lua_State *L, lua_CFunction function, char name[static NAME_SIZE])
{
    int top = lua_gettop(L);
    lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    for (lua_pushnil(L); lua_istable(L, top + 1) && lua_next(L, top + 1); lua_settop(L, top + 2)) {
        if (lua_type(L, -2) != LUA_TSTRING || !find_member(L, function))
            continue;
        /* A script may have made a global of a library's function. */
        const char *library = lua_tostring(L, top + 2), *member = lua_tostring(L, -2);
        if (strcmp(library, LUA_GNAME) != 0)
            snprintf(name, NAME_SIZE, "%s.%s", library, member);
        else if (!*name)
            snprintf(name, NAME_SIZE, "%s", member);
    }
    lua_settop(L, top);
}

static bool only_computes(const char *name)
{
    static const char *const prefixes[] = {"string.", "table.", "math.", "utf8.", "coroutine."};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return *name && !strchr(name, '.') && strcmp(name, "print") != 0;
}

char *name_c_function(lua_State *L, const lua_Debug *info, struct c_name *parts)
{
    lua_Debug call = *info;
    lua_getinfo(L, "f", &call);
    lua_CFunction function = lua_tocfunction(L, -1);
    lua_pop(L, 1);
    char text[NAME_SIZE] = "";
    if (function == call_wrapped)
        snprintf(text, sizeof text, "coroutine.wrap");
    else
        find_in_libraries(L, function, text);
    parts->may_wait = !only_computes(text);
    if (!*text)
        snprintf(text, sizeof text, "%s", name_at_call(L, info));
    char *name = printable(*text ? text : "function <C>");
    const char *dot = name ? strrchr(name, '.') : NULL;
    char *prefix = dot ? strndup(name, (size_t)(dot - name)) : NULL;
    parts->library = prefix ? prefix : "C";
    parts->member = prefix ? dot + 1 : name;
    return name;
}
