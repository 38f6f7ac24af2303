/*
 * A copy of Lua's stack, through all the coroutines that are resuming one another, and the events
 * of its calls and lines. It is kept only while the hook is set.
 */
#ifndef FRAMES_H
#define FRAMES_H

#include "functions.h"

/* One of the coroutines between the main one and the one that runs. */
struct resumer {
    lua_State *L;
    const struct resumer *outer;
};

/* The one that runs. NULL before the state is open and after it is closed. */
extern const struct resumer *volatile running;

struct frame {
    struct frame *caller;
    struct function *function; /* NULL without memory */
    uint64_t line;             /* 0 if unknown */

    lua_State *L;
    const void *activation; /* tells it from the other frames of that coroutine */
    uint32_t depth;
    bool has_unseen_callers;

    enum {
        AWAITS_NOTHING,
        AWAITS_RETURN,
        AWAITS_HOST_RETURN
    } awaits;
    tapvm_frame event;
    tapvm_hostcall_event hostcall;
};

struct stack {
    struct frame *top;
    /* For readers: the same, or its caller while it is a call that the framework knows to wait. */
    struct frame *volatile shown_top;
};

extern struct stack stack;

/* Makes the frame at a level of `L` the top one. Frames above that were unwound by an error. */
void frames_catch_up(lua_State *L, int level);
/* For a hook's event. An error is an instrument's kill. */
tapvm_error *frames_hear(lua_State *L, const lua_Debug *event);
/* Asks Lua for the line of the top frame, which is known already only if lines are hooked. */
void frames_find_line(lua_State *L);

/* Takes off the frames of a coroutine that has stopped running, and puts them on again. */
struct frame *frames_detach(const lua_State *coroutine);
void frames_attach(struct frame *frames);
/* Ends a list of frames as unwound. */
void frames_discard(struct frame *frames);
void frames_discard_all(void);

/* For tapvm_language and tapvm_runtime. */
tapvm_stack_reader read_stack;
uint32_t frame_depth(const tapvm_frame *event);
void view_call(const tapvm_frame *event, bool has_returned, tapvm_guest_view *view);
bool read_local(const tapvm_frame *event, uint32_t index, tapvm_value *value);
bool read_result(const tapvm_frame *event, uint32_t index, tapvm_value *value);
bool format_value(const tapvm_frame *event, const tapvm_value *value, char *text, size_t size);

#endif
