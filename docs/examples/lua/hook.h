/* Sets Lua's hook while somebody watches, beside any that the script has set. */
#ifndef HOOK_H
#define HOOK_H

#include "frames.h"

/* On Lua's thread, before the instrumenter is made. */
void hook_prepare(void);
/* Replaces debug.sethook and debug.gethook, and sets the hook if somebody watches already. */
void hook_open(lua_State *L);
/* When the state is closed, and again at the exit. It does not touch the state. */
void hook_close(void);

/* For tapvm_language and tapvm_runtime; any thread calls them. */
void tracers_changed(void *engine, unsigned needs);
void keep_frames(void *engine, bool is_sampled);
void ask_for_stacks(void *engine);
void tick(void *engine);
uint32_t threads_behind(void *engine);

/* False while nobody watches and all is undone, and then a coroutine needs no care. */
extern atomic_bool hook_is_needed;

/* How often the copy of the stack has been given up. Frames from before that are stale. */
extern unsigned hook_era;

/* Between these two the frames and the hooks may be changed. No Lua error may pass. */
void hook_hold(void);
void hook_release(void);
/* While held: gives a coroutine the hook that it should have now. */
void hook_update(lua_State *L);

/* Puts a function in place of one of a standard library's, and returns that. */
lua_CFunction replace_function(lua_State *L, const char *library, const char *name,
                               lua_CFunction function);

/* Replaces the functions that switch coroutines. */
void coroutines_open(lua_State *L);

#endif
