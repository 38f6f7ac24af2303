/* Lua's tables for the framework, and the start and the end of a script. */
#include "observe.h"

#include "hook.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <tapvm/tools.h>
#include <unistd.h>

#define MOST_BACKTRACE_FRAMES 100

tapvm_instrumenter *instrumenter;

static tapvm_reports *reports;
static lua_CFunction original_exit;
static tapvm_error *last_error; /* that ended the script */

/* The hook asks for a function's needs at each event, so there is no code to drop. */
static void invalidate(void *unit, uint32_t function, const char *cause)
{
    (void)unit;
    (void)function;
    (void)cause;
}

static const tapvm_frame_chain chain = {
    .size = sizeof chain,
    .stack_top = offsetof(struct stack, shown_top),
    .frame_caller = offsetof(struct frame, caller),
    .frame_function = offsetof(struct frame, function),
    .frame_position = offsetof(struct frame, line),
    .function_id = offsetof(struct function, id),
};

static const tapvm_runtime runtime = {
    .size = sizeof runtime,
    .fires = TAPVM_EVENTS_TRAPS | TAPVM_EVENTS_HOSTCALLS,
    .read_stack = read_stack,
    .view_call = view_call,
    .ask_for_stacks = ask_for_stacks,
    .frame_chain = &chain,
    .keep_frames = keep_frames,
    .threads_behind = threads_behind,
    .tick = tick,
};

static const tapvm_language language = {
    .size = sizeof language,
    .name = "Lua",
    .opcodes = &line_opcode,
    .opcode_count = 1,
    .describe = describe_function,
    .visit_code = visit_lines,
    .invalidate = invalidate,
    .locate = locate_line,
    .locate_end = locate_last_line,
    .read_local = read_local,
    .read_operand = read_result,
    .format_value = format_value,
    .depth = frame_depth,
    .tracers_changed = tracers_changed,
    .runtime = &runtime,
};

/* os.exit comes this way too. The framework fires its last counts after it. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    hook_close();
    tapvm_error *end = last_error ? last_error : tapvm_error_new_exit(status);
    if (first_unit())
        tapvm_fire_guest_end(&(tapvm_guest_end){
            .size = sizeof(tapvm_guest_end), .unit = first_unit(), .error = end});
    tapvm_error_free(end);
    tapvm_error *error = tapvm_reports_close(reports);
    if (!error)
        return;
    warnx("%s", tapvm_error_message(error));
    fflush(NULL);
    _exit(status ? status : EXIT_FAILURE);
}

void observe_process(int *argc, char **argv)
{
    hook_prepare();
    tapvm_error *error = tapvm_instrumenter_new(&language, NULL, &instrumenter);
    if (!error)
        error = tapvm_reports_open(instrumenter, argc, argv, &reports);
    if (error)
        errx(tapvm_error_kind_of(error) == TAPVM_ERROR_USAGE ? 2 : EXIT_FAILURE, "%s",
             tapvm_error_message(error));
    on_exit(at_exit, NULL);
}

/* So that an exit has a module to name, even if nobody has watched. */
static int on_os_exit(lua_State *L)
{
    hook_hold();
    if (!first_unit()) {
        frames_catch_up(L, 0);
        frames_discard_all();
    }
    hook_release();
    return original_exit(L);
}

void observe_state(lua_State *L)
{
    original_exit = replace_function(L, "os", "exit", on_os_exit);
    coroutines_open(L);
    hook_open(L);
}

void observe_error(lua_State *L, const char *message)
{
    hook_hold();
    frames_catch_up(L, 1); /* past the message handler */
    tapvm_error_free(last_error);
    last_error = tapvm_error_new(TAPVM_ERROR_TRAP, "%s", message);
    tapvm_caller frames[MOST_BACKTRACE_FRAMES], place = {0};
    bool is_cut = false;
    size_t count = read_stack(&stack, frames, MOST_BACKTRACE_FRAMES, &is_cut);
    for (size_t i = 0; i < count; i++) {
        tapvm_error_add_frame(last_error, frames[i].function, frames[i].offset,
                              (uint32_t)(count - i) + is_cut);
        if (!place.function && tapvm_function_has_body(frames[i].function))
            place = frames[i];
    }
    tapvm_fire_trap(instrumenter, last_error, place.function, place.offset);
    frames_discard_all();
    hook_release();
}
