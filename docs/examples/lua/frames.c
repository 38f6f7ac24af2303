/*
 * Lua has no event for a call that an error ends, and a hook may be set at any depth. So each event
 * first compares the copy's top with Lua's, which takes one look while they agree.
 */
#include "frames.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* lua_getstack takes time in proportion to the level. Deeper frames wait until they run. */
#define MOST_FRAMES_FOUND 1025

const struct resumer *volatile running;
struct stack stack;

static struct frame *spare_frames;

/* The event whose values can be read now. */
static struct {
    const struct frame *frame;
    lua_Debug at;
    uint32_t first_result, result_count;
} shown;

static uint32_t thread_id(void)
{
    static uint32_t id;
    return id ? id : (id = (uint32_t)gettid());
}

static bool is_in_lua(const struct frame *frame)
{
    return frame && frame->function && !frame->function->identity.c_function;
}

static bool is_top(const lua_State *L, const lua_Debug *at)
{
    return stack.top && stack.top->L == L && stack.top->activation == at->i_ci;
}

static void raise_counter(uint64_t *counter)
{
    __atomic_store_n(counter, __atomic_load_n(counter, __ATOMIC_RELAXED) + 1, __ATOMIC_RELAXED);
}

/* Not yet on the stack. NULL without memory. */
static struct frame *new_frame(lua_State *L, const lua_Debug *at)
{
    struct frame *frame = spare_frames ? spare_frames : malloc(sizeof *frame);
    if (!frame)
        return NULL;
    spare_frames = spare_frames ? frame->caller : NULL;
    frame->caller = stack.top;
    frame->function = function_at(L, at);
    frame->line = 0;
    frame->L = L;
    frame->activation = at->i_ci;
    frame->depth = (stack.top ? stack.top->depth : 0) + is_in_lua(frame);
    frame->has_unseen_callers = false;
    frame->awaits = AWAITS_NOTHING;
    return frame;
}

/* A sampler in the kernel may look at any moment. */
static void set_top(struct frame *frame)
{
    atomic_signal_fence(memory_order_seq_cst);
    stack.shown_top = stack.top = frame;
    atomic_signal_fence(memory_order_seq_cst);
}

static void free_frame(struct frame *frame)
{
    frame->caller = spare_frames;
    spare_frames = frame;
}

static void fire_unwound(struct frame *frame)
{
    static tapvm_error *error;
    if (frame->awaits != AWAITS_NOTHING && !error)
        error = tapvm_error_new(TAPVM_ERROR_EXCEPTION, "ended by an error, or never resumed");
    if (frame->awaits == AWAITS_RETURN)
        tapvm_fire_unwind(&frame->event, error);
    if (frame->awaits == AWAITS_HOST_RETURN) {
        frame->hostcall.call.error = error;
        tapvm_fire_hostcall_return(&frame->hostcall);
    }
}

static void unwind_top(void)
{
    struct frame *frame = stack.top;
    fire_unwound(frame);
    set_top(frame->caller);
    free_frame(frame);
}

void frames_discard(struct frame *frames)
{
    for (struct frame *caller; frames; frames = caller) {
        caller = frames->caller;
        fire_unwound(frames);
        free_frame(frames);
    }
}

void frames_discard_all(void)
{
    while (stack.top)
        unwind_top();
}

struct frame *frames_detach(const lua_State *coroutine)
{
    struct frame *first = stack.top, *last = NULL;
    for (struct frame *frame = first; frame && frame->L == coroutine; frame = frame->caller)
        last = frame;
    if (!last)
        return NULL;
    set_top(last->caller);
    last->caller = NULL;
    return first;
}

void frames_attach(struct frame *frames)
{
    uint32_t depth = stack.top ? stack.top->depth : 0;
    struct frame *last = NULL;
    for (struct frame *frame = frames; frame; last = frame, frame = frame->caller)
        depth += is_in_lua(frame);
    if (!last)
        return;
    for (struct frame *frame = frames; frame; frame = frame->caller) {
        frame->depth = depth;
        depth -= is_in_lua(frame);
    }
    last->caller = stack.top;
    set_top(frames);
}

static uint64_t current_line(lua_State *L, lua_Debug *at)
{
    lua_getinfo(L, "l", at);
    return at->currentline > 0 ? (uint64_t)at->currentline : 0;
}

/* Calls that began unseen have no events. */
static void find_frames(lua_State *L, int level)
{
    lua_Debug at;
    int count = 0;
    while (count < MOST_FRAMES_FOUND && lua_getstack(L, level + count, &at))
        count++;
    bool is_cut = lua_getstack(L, level + count, &at);
    while (lua_checkstack(L, LUA_MINSTACK) && count-- > 0) {
        lua_getstack(L, level + count, &at);
        struct frame *frame = new_frame(L, &at);
        if (!frame)
            return;
        frame->line = current_line(L, &at);
        frame->has_unseen_callers = is_cut;
        is_cut = false;
        set_top(frame);
    }
}

static void find_resumers(const struct resumer *resumer, const lua_State *except)
{
    if (!resumer)
        return;
    find_resumers(resumer->outer, except);
    if (resumer->L != except)
        find_frames(resumer->L, 0);
}

static bool is_resumer(const lua_State *L)
{
    const struct resumer *resumer = running;
    while (resumer && resumer->L != L)
        resumer = resumer->outer;
    return resumer != NULL;
}

void frames_catch_up(lua_State *L, int level)
{
    lua_Debug at;
    bool exists = lua_getstack(L, level, &at);
    if (exists && is_top(L, &at))
        return;
    /* These are of a coroutine that C code has resumed by itself. */
    while (stack.top && stack.top->L != L && !is_resumer(stack.top->L))
        unwind_top();
    while (stack.top && stack.top->L == L && !(exists && is_top(L, &at)))
        unwind_top();
    if (!stack.top)
        find_resumers(running, L);
    if (exists && !is_top(L, &at))
        find_frames(L, level);
}

static void find_line(lua_State *L, int level)
{
    lua_Debug at;
    if (is_in_lua(stack.top) && lua_getstack(L, level, &at) && is_top(L, &at))
        stack.top->line = current_line(L, &at);
}

void frames_find_line(lua_State *L)
{
    find_line(L, 0);
}

static bool hooks_lines(lua_State *L)
{
    return lua_gethookmask(L) & LUA_MASKLINE;
}

static void enter_host(struct frame *frame)
{
    static const tapvm_guest_view view = {.size = sizeof view, .stack = &stack};
    const struct frame *caller = frame->caller;
    while (caller && !is_in_lua(caller))
        caller = caller->caller;
    frame->awaits = AWAITS_HOST_RETURN;
    frame->hostcall = (tapvm_hostcall_event){
        .size = sizeof frame->hostcall,
        .instrumenter = instrumenter,
        .guest = &view,
        .call = {.module = frame->function->c_name.library,
                 .name = frame->function->c_name.member,
                 .caller = caller ? caller->function->handle : NULL,
                 .thread = thread_id()},
    };
    tapvm_fire_hostcall_entry(&frame->hostcall);
}

static tapvm_frame event_of(struct frame *frame, const tapvm_instruction *line)
{
    return (tapvm_frame){.function = frame->function->handle,
                         .instruction = line,
                         .thread = thread_id(),
                         .data = frame};
}

static void show(const struct frame *frame, const lua_Debug *at)
{
    shown.frame = frame;
    shown.at = *at;
    shown.result_count = 0;
}

static tapvm_error *hear_call(lua_State *L, const lua_Debug *at)
{
    frames_catch_up(L, 1);
    if (!hooks_lines(L))
        find_line(L, 1);
    struct frame *frame = new_frame(L, at);
    if (!frame)
        return NULL;
    if (frame->function && !is_in_lua(frame) &&
        tapvm_is_heard(instrumenter, TAPVM_EVENTS_HOSTCALLS))
        enter_host(frame);
    set_top(frame);
    unsigned needs = is_in_lua(frame) ? tapvm_function_needs(frame->function->handle) : 0;
    if (needs & TAPVM_NEEDS_COUNTS)
        raise_counter(&frame->function->counters[0]);
    if (!(needs & TAPVM_NEEDS_ENTER))
        return NULL;
    frame->line = (uint64_t)frame->function->identity.first_line;
    frame->event = event_of(frame, NULL);
    show(frame, at);
    tapvm_error *kill = tapvm_fire_enter(&frame->event);
    frame->line = 0;
    if (!kill && needs & TAPVM_NEEDS_RETURN)
        frame->awaits = AWAITS_RETURN;
    return kill;
}

/* `at` is NULL for the function that a tail call replaces, whose values are gone. */
static tapvm_error *return_from_top(lua_State *L, const lua_Debug *at)
{
    struct frame *frame = stack.top;
    tapvm_error *kill = NULL;
    if (frame->awaits == AWAITS_RETURN && at) {
        show(frame, at);
        lua_getinfo(L, "r", &shown.at);
        shown.first_result = shown.at.ftransfer;
        shown.result_count = shown.at.ntransfer;
    }
    if (frame->awaits == AWAITS_RETURN)
        kill = tapvm_fire_return(&frame->event, &(tapvm_value){0}, 0);
    if (frame->awaits == AWAITS_HOST_RETURN)
        tapvm_fire_hostcall_return(&frame->hostcall);
    set_top(frame->caller);
    free_frame(frame);
    /* Or samples would go on naming the line of the last call. */
    if (stack.top && stack.top->L == L && !hooks_lines(L))
        stack.top->line = 0;
    return kill;
}

static tapvm_error *hear_line(lua_State *L, const lua_Debug *at)
{
    struct frame *frame = stack.top;
    if (!is_in_lua(frame) || at->currentline <= 0)
        return NULL;
    frame->line = (uint64_t)at->currentline;
    unsigned needs = tapvm_function_needs(frame->function->handle);
    if (!(needs & (TAPVM_NEEDS_COUNTS | TAPVM_NEEDS_SITES)))
        return NULL;
    struct function *function = function_with_line(frame->function, L, at);
    if (!function)
        return NULL;
    frame->function = function;
    tapvm_instruction line = {.opcode = &line_opcode, .offset = (uint32_t)at->currentline};
    if (needs & TAPVM_NEEDS_COUNTS)
        raise_counter(&function->counters[1 + line_index(function, at->currentline)]);
    if (!(needs & TAPVM_NEEDS_SITES) || !tapvm_instruction_needs(function->handle, &line))
        return NULL;
    tapvm_frame event = event_of(frame, &line);
    show(frame, at);
    return tapvm_fire_enter(&event);
}

static tapvm_error *dispatch(lua_State *L, const lua_Debug *event)
{
    if (event->event == LUA_HOOKCALL || event->event == LUA_HOOKTAILCALL) {
        bool replaces_top = event->event == LUA_HOOKTAILCALL && is_top(L, event);
        tapvm_error *kill = replaces_top ? return_from_top(L, NULL) : NULL;
        return kill ? kill : hear_call(L, event);
    }
    if (!is_top(L, event))
        frames_catch_up(L, 0);
    if (!is_top(L, event) || event->event == LUA_HOOKCOUNT)
        return NULL;
    return event->event == LUA_HOOKLINE ? hear_line(L, event) : return_from_top(L, event);
}

tapvm_error *frames_hear(lua_State *L, const lua_Debug *event)
{
    tapvm_error *kill = dispatch(L, event);
    shown.frame = NULL;
    return kill;
}

size_t read_stack(void *own_stack, tapvm_caller *frames, size_t most, bool *is_cut)
{
    size_t count = 0;
    const struct frame *frame = ((const struct stack *)own_stack)->shown_top;
    for (; frame && count < most && !*is_cut; frame = frame->caller) {
        if (frame->function)
            frames[count++] = (tapvm_caller){.function = frame->function->handle,
                                             .offset = (uint32_t)frame->line};
        *is_cut = frame->has_unseen_callers;
    }
    *is_cut |= frame != NULL;
    return count;
}

uint32_t frame_depth(const tapvm_frame *event)
{
    return ((const struct frame *)event->data)->depth;
}

void view_call(const tapvm_frame *event, bool has_returned, tapvm_guest_view *view)
{
    const struct frame *frame = event->data;
    view->stack = &stack;
    view->parameter_count = (uint32_t)frame->function->identity.parameter_count;
    view->result_count = has_returned && shown.frame == frame ? shown.result_count : 0;
}

/* Any value but a number is a reference that holds its slot, for format_value. */
static bool read_slot(const tapvm_frame *event, uint32_t slot, tapvm_value *value)
{
    if (shown.frame != event->data || !lua_getlocal(shown.frame->L, &shown.at, (int)slot))
        return false;
    lua_State *L = shown.frame->L;
    if (lua_isinteger(L, -1))
        *value = (tapvm_value){.type = TAPVM_I64, .i64 = lua_tointeger(L, -1)};
    else if (lua_type(L, -1) == LUA_TNUMBER)
        *value = (tapvm_value){.type = TAPVM_F64, .f64 = lua_tonumber(L, -1)};
    else
        *value = (tapvm_value){.type = TAPVM_EXTERNREF, .i64 = slot};
    lua_pop(L, 1);
    return true;
}

bool read_local(const tapvm_frame *event, uint32_t index, tapvm_value *value)
{
    return read_slot(event, index + 1, value);
}

bool read_result(const tapvm_frame *event, uint32_t index, tapvm_value *value)
{
    return index < shown.result_count &&
           read_slot(event, shown.first_result + shown.result_count - 1 - index, value);
}

/* As print would, but with no __tostring, since that is the script's code. */
bool format_value(const tapvm_frame *event, const tapvm_value *value, char *text, size_t size)
{
    if (value->type != TAPVM_EXTERNREF || shown.frame != event->data ||
        !lua_getlocal(shown.frame->L, &shown.at, (int)value->i64))
        return false;
    lua_State *L = shown.frame->L;
    int type = lua_type(L, -1);
    if (type == LUA_TSTRING)
        snprintf(text, size, "%.*s", (int)size, lua_tostring(L, -1));
    else if (type == LUA_TNIL || type == LUA_TBOOLEAN)
        snprintf(text, size, "%s",
                 type == LUA_TNIL       ? "nil"
                 : lua_toboolean(L, -1) ? "true"
                                        : "false");
    else
        snprintf(text, size, "%s: %p", lua_typename(L, type), lua_topointer(L, -1));
    lua_pop(L, 1);
    return true;
}
