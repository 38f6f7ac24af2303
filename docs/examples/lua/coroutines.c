/*
 * Each coroutine has a hook of its own, and Lua does not say which one runs. So the host has its
 * own resume, wrap and close, which keep `running` and pass the hook on. Scripts see no difference.
 */
#include "hook.h"
#include "names.h"

#include <lauxlib.h>

/* The frames of a suspended coroutine. The registry has these in a table with weak keys. */
struct parked {
    struct frame *frames;
    unsigned era;
};

static const char parked_key, parked_metatable_key;
static lua_CFunction original_close;

static int on_parked_collected(lua_State *L)
{
    struct parked *parked = lua_touserdata(L, 1);
    hook_hold();
    frames_discard(parked->frames);
    parked->frames = NULL;
    hook_release();
    return 0;
}

/* `index` is that of the coroutine. NULL if it has no such record, and is not to get one. */
static struct parked *find_parked(lua_State *L, int index, bool makes)
{
    if (!lua_checkstack(L, 4))
        return NULL;
    int top = lua_gettop(L);
    lua_rawgetp(L, LUA_REGISTRYINDEX, &parked_key);
    lua_pushvalue(L, index);
    struct parked *parked = lua_rawget(L, -2) == LUA_TUSERDATA ? lua_touserdata(L, -1) : NULL;
    if (!parked && makes) {
        lua_pushvalue(L, index);
        parked = lua_newuserdatauv(L, sizeof *parked, 0);
        *parked = (struct parked){0};
        lua_rawgetp(L, LUA_REGISTRYINDEX, &parked_metatable_key);
        lua_setmetatable(L, -2);
        lua_rawset(L, top + 1);
    }
    lua_settop(L, top);
    return parked;
}

/* Lua refuses to resume or close one that is under way. */
static bool is_under_way(lua_State *coroutine)
{
    lua_Debug at;
    return lua_status(coroutine) == LUA_OK && lua_getstack(coroutine, 0, &at);
}

static void watch_coroutine(lua_State *L, int index, lua_State *coroutine)
{
    struct parked *parked = is_under_way(coroutine) ? NULL : find_parked(L, index, false);
    hook_hold();
    if (parked) {
        (stack.top && parked->era == hook_era ? frames_attach : frames_discard)(parked->frames);
        parked->frames = NULL;
    }
    hook_update(coroutine);
    hook_release();
}

static void watch_resumer(lua_State *L, int index, lua_State *coroutine)
{
    hook_hold();
    struct frame *frames = is_under_way(coroutine) ? NULL : frames_detach(coroutine);
    unsigned era = hook_era;
    hook_update(L);
    hook_release();
    struct parked *parked =
        frames && lua_status(coroutine) == LUA_YIELD ? find_parked(L, index, true) : NULL;
    hook_hold();
    frames_discard(parked ? parked->frames : frames);
    if (parked)
        *parked = (struct parked){frames, era};
    hook_release();
}

/* A signal after the switch finds the right coroutine, and one before it has set the flag. */
static inline void enter(lua_State *L, int index, const struct resumer *inner)
{
    atomic_signal_fence(memory_order_seq_cst);
    running = inner;
    if (hook_is_needed)
        watch_coroutine(L, index, inner->L);
}

static inline void leave(lua_State *L, int index, const struct resumer *inner)
{
    running = inner->outer;
    if (hook_is_needed)
        watch_resumer(L, index, inner->L);
}

/* Passes the topmost values in. Leaves what comes out and its count, or an error and -1. */
static inline int run(lua_State *L, int index, lua_State *coroutine, int argument_count)
{
    if (!lua_checkstack(coroutine, argument_count)) {
        lua_pushliteral(L, "too many arguments to resume");
        return -1;
    }
    lua_xmove(L, coroutine, argument_count);
    struct resumer inner = {coroutine, running};
    int count;
    enter(L, index, &inner);
    int status = lua_resume(coroutine, L, argument_count, &count);
    leave(L, index, &inner);

    bool has_failed = status != LUA_OK && status != LUA_YIELD;
    if (!has_failed && !lua_checkstack(L, count + 1)) {
        lua_pop(coroutine, count);
        lua_pushliteral(L, "too many results to resume");
        return -1;
    }
    lua_xmove(coroutine, L, has_failed ? 1 : count);
    return has_failed ? -1 : count;
}

static int resume(lua_State *L)
{
    lua_State *coroutine = lua_tothread(L, 1);
    luaL_argexpected(L, coroutine, 1, "thread");
    int count = run(L, 1, coroutine, lua_gettop(L) - 1);
    lua_pushboolean(L, count >= 0);
    lua_insert(L, 2);
    return 1 + (count >= 0 ? count : 1);
}

int call_wrapped(lua_State *L)
{
    int index = lua_upvalueindex(1);
    lua_State *coroutine = lua_tothread(L, index);
    int count = run(L, index, coroutine, lua_gettop(L));
    if (count >= 0)
        return count;
    /* If it died, its to-be-closed variables are closed now, and may change the error. */
    int status = lua_status(coroutine);
    if (status != LUA_OK && status != LUA_YIELD) {
        struct resumer inner = {coroutine, running};
        enter(L, index, &inner);
        status = lua_resetthread(coroutine);
        leave(L, index, &inner);
        lua_xmove(coroutine, L, 1);
    }
    if (status != LUA_ERRMEM && lua_type(L, -1) == LUA_TSTRING) {
        luaL_where(L, 1);
        lua_rotate(L, -2, 1);
        lua_concat(L, 2);
    }
    return lua_error(L);
}

static int wrap(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_State *coroutine = lua_newthread(L);
    lua_pushvalue(L, 1);
    lua_xmove(L, coroutine, 1);
    lua_pushcclosure(L, call_wrapped, 1);
    return 1;
}

static int close_coroutine(lua_State *L)
{
    struct resumer inner = {lua_tothread(L, 1), running};
    if (!inner.L || is_under_way(inner.L))
        return original_close(L); /* which raises the error */
    enter(L, 1, &inner);
    int count = original_close(L);
    leave(L, 1, &inner);
    return count;
}

void coroutines_open(lua_State *L)
{
    replace_function(L, "coroutine", "resume", resume);
    replace_function(L, "coroutine", "wrap", wrap);
    original_close = replace_function(L, "coroutine", "close", close_coroutine);

    lua_newtable(L);
    lua_newtable(L);
    lua_pushliteral(L, "k");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &parked_key);
    lua_newtable(L);
    lua_pushcfunction(L, on_parked_collected);
    lua_setfield(L, -2, "__gc");
    lua_rawsetp(L, LUA_REGISTRYINDEX, &parked_metatable_key);
}
