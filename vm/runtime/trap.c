/* Unwinds a guest, and tells its observers. */
#include "vm/runtime/trap.h"

#include <inttypes.h>

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/large_stack.h"
#include "vm/code/derived_counts.h"
#include "vm/runtime/activation.h"
#include "vm/runtime/call_stack.h"
#include "vm/runtime/exception.h"
#include "vm/runtime/guest_view.h"
#include "vm/runtime/site.h"
#include "vm/state/instance.h"

/* A deeper stack keeps its two ends, which show a runaway recursion and what started it. */
#define INNERMOST_FRAMES 80
#define OUTERMOST_FRAMES 20
#define MOST_SUSPENDED_FRAMES 1000000

struct noted_frame {
    struct function *function;
    struct walk_place place;
    uint32_t depth;
};

struct noted_stack {
    struct noted_frame frames[INNERMOST_FRAMES + OUTERMOST_FRAMES];
    size_t count;
};

struct ending {
    tapvm_store *store;
    tapvm_error *error;
};

tapvm_error *trap_error(enum trap_kind kind)
{
    static const char *const messages[] = {
#define TRAP_MESSAGE(id, message) [TRAP_##id] = (message),
        TRAPS(TRAP_MESSAGE)};
    return tapvm_error_new(TAPVM_ERROR_TRAP, "%s", messages[kind]);
}

void trap_raise(tapvm_store *store, enum trap_kind kind)
{
    unwind(store, trap_error(kind));
}

void trap_raise_at_element(tapvm_instance *instance, uint32_t table_index, uint64_t element)
{
    const struct table *table = instance->tables[table_index];
    const char *problem = "indirect call type mismatch at element";
    if (element >= table->size)
        problem = "undefined element";
    else if (!table->items[element])
        problem = "uninitialized element";
    unwind(instance->store, tapvm_error_new(TAPVM_ERROR_TRAP, "%s %" PRIu64, problem, element));
}

static void note_frames(tapvm_store *store, struct noted_stack *stack)
{
    struct call_stack calls = call_stack_open(store, MOST_SUSPENDED_FRAMES, true);
    uint32_t depth = call_stack_depth(&calls);
    for (struct call_frame frame; call_stack_next(&calls, &frame); depth--)
        if (stack->count < INNERMOST_FRAMES || depth <= OUTERMOST_FRAMES)
            stack->frames[stack->count++] =
                (struct noted_frame){frame.function, frame.place, depth};
    call_stack_close(&calls);
}

/* The innermost wasm frame, which Go's stack may have left. Zeroed if there is none. */
static struct noted_frame stopped_frame(tapvm_store *store)
{
    const struct exception_history *uncaught = store->activation->uncaught;
    if (uncaught && uncaught->frame_count)
        return (struct noted_frame){.function = uncaught->frames->function,
                                    .place.offset = uncaught->frames->offset};
    engine_lock(store->engine);
    struct walk walk = walk_from(store_top(store));
    struct noted_frame stopped = {0};
    if (walk_next(&walk))
        stopped = (struct noted_frame){walk.function, walk_place(&walk), 0};
    engine_unlock(store->engine);
    return stopped;
}

/* Not inlined, since its frame is too large for a host's smallest threads. */
__attribute__((noinline)) static void add_backtrace(void *data)
{
    const struct ending *ending = data;
    struct noted_stack stack = {.count = 0};
    engine_lock(ending->store->engine);
    note_frames(ending->store, &stack);
    engine_unlock(ending->store->engine);
    for (size_t i = 0; i < stack.count; i++) {
        const struct noted_frame *noted = &stack.frames[i];
        tapvm_error_add_frame(ending->error, noted->function->observed, noted->place.offset,
                              noted->depth);
    }
}

/* Counters are raised at a block's end, which this block will never reach. */
static void count_unfinished_block(tapvm_store *store, const struct noted_frame *noted)
{
    const struct frame *top = store_top(store);
    if ((!frame_is_guest(top) && !frame_gate(top)) || noted->place.uncounted == UNCOUNTED_NOTHING)
        return;
    /* Any instance of the module will do: counts are summed by function and thread. */
    const tapvm_instance *instance = store->instances;
    while (instance->module != noted->function->module)
        instance = instance->next;
    if (noted->place.tier == TAPVM_COMPILED)
        instance_settle_chain(instance, noted->function, noted->place.offset);
    tapvm_counters_add_partial(instance->tally, noted->function->observed, noted->place.tier,
                               noted->place.offset, noted->place.uncounted == UNCOUNTED_THROUGH);
}

/* An exception that leaves a nested call is the host function's, to handle or to throw on. */
static bool is_final(const tapvm_store *store)
{
    return !store->activation->uncaught || !store->activation->boundary->caller;
}

static bool follows_sibling(const tapvm_store *store)
{
    const char *cause = store->interrupt_cause;
    return store->is_interrupting && cause && strcmp(cause, INTERRUPT_BY_SIBLING) == 0;
}

/* Returns the innermost function, or NULL. */
static struct function *report(tapvm_store *store, tapvm_error *error)
{
    /* With a backtrace it comes from a nested call, and was reported there. */
    tapvm_error_kind kind = tapvm_error_kind_of(error);
    bool needs_backtrace = kind != TAPVM_ERROR_EXIT && !tapvm_error_frame(error, 0);
    struct noted_frame stopped = stopped_frame(store);
    const struct noted_frame *innermost = stopped.function ? &stopped : NULL;
    if (innermost)
        count_unfinished_block(store, innermost);
    if (!needs_backtrace || follows_sibling(store))
        return stopped.function;
    struct ending ending = {store, error};
    if (!call_on_large_stack(add_backtrace, &ending))
        add_backtrace(&ending);
    bool is_crash = error_is_crash(error) && is_final(store);
    if (is_crash && store->on_trap)
        store->on_trap(store->on_trap_data, store);
    if (is_crash)
        tapvm_fire_trap(store->engine->instrumenter, error,
                        innermost ? innermost->function->observed : NULL,
                        innermost ? innermost->place.offset : 0);
    return stopped.function;
}

static void report_end(tapvm_store *store, tapvm_error *error, const struct function *function)
{
    const tapvm_module *module =
        function ? function->module : store->activation->boundary->instance->module;
    /* A host has called its own function, so no guest has ended. */
    if (!module->unit)
        return;
    const char *cause = store->interrupt_cause ? store->interrupt_cause : "interrupt";
    tapvm_fire_guest_end(
        &(tapvm_guest_end){.size = sizeof(tapvm_guest_end),
                           .unit = module->unit,
                           .error = error,
                           .interrupt_cause = store->is_interrupting ? cause : NULL,
                           .read_stack = ended_stack,
                           .stack = store});
}

void unwind(tapvm_store *store, tapvm_error *error)
{
    CHECK(!held_locks);
    struct activation *activation = store->activation;
    /* A host function that was blocked may see the interrupt before any safepoint does. */
    if (tapvm_error_kind_of(error) == TAPVM_ERROR_KILLED && store->requests & REQUEST_INTERRUPT)
        store->is_interrupting = true;
    const struct function *innermost = report(store, error);
    open_sites_unwind(store, activation->boundary, error);
    /* After the calls that it cuts short, so that a tracer has them among the last. */
    if (is_final(store) && !follows_sibling(store))
        report_end(store, error, innermost);
    counts_stop_frames(store, activation->boundary);
    activation->error = error;
    _longjmp(activation->landing, 1);
}
