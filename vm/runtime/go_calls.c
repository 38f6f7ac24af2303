/*
 * Go keeps its stacks in linear memory. To switch goroutines, to grow a stack or to recover from a
 * panic, it returns from every wasm frame, and wasm_pc_f_loop then enters them again one at a time.
 * So the wasm stack cannot pair a Go call's events, and each open call has a record here instead.
 *
 * A call is known by its goroutine, and by the distance of its return address from the top of that
 * goroutine's stack, which stays the same when the stack moves.
 *
 *   - It begins where its counter is: past the prologue's check of the stack (go_prologue.h).
 *   - It is over once SP is above its return address. It has returned if SP is just above, and
 *     control goes to that address. Otherwise a panic has unwound it.
 *   - All of a goroutine's calls are over when runtime.gdestroy frees its g for reuse.
 *
 * That is tested at the return of each observed function. But the function that recovers, or that a
 * wrapper jumps to, may not be observed. So while any is, the VM also has events of its own in
 * wasm_pc_f_loop and gdestroy.
 *
 * A callback may run the guest again, so a record is off its list while its event fires.
 */
#include "vm/runtime/go_calls.h"

#include <stdlib.h>

#include "probes/base/error.h"
#include "probes/base/set.h"
#include "vm/code/versions.h"
#include "vm/flow/go_prologue.h"
#include "vm/symbols/go/go_runtime.h"

/* Between one observed call and the next. It bounds what a depth costs. */
#define MOST_WALKED_FRAMES 1000

struct go_call {
    struct open_site site;
    struct go_call *outer;
    uint64_t return_address;
    uint32_t distance;
};

struct goroutine {
    uint32_t g;
    struct go_call *innermost;
};

struct go_calls {
    const struct go_program *program;
    struct set goroutines;
    uint32_t open_count;
    struct known_prologue {
        bool is_read, is_result_read;
        struct go_store result;
        struct go_prologue prologue;
    } prologues[]; /* by function */
};

/* Where the running goroutine stands. */
struct go_stack {
    uint32_t g, sp, top;
};

static const struct {
    const char *name;
    uint8_t needs;
} OWN_EVENTS[] = {
    {"wasm_pc_f_loop", TAPVM_NEEDS_SITES},
    {"wasm_pc_f_loop_export", TAPVM_NEEDS_SITES},
    {"runtime.gdestroy", TAPVM_NEEDS_ENTER},
};

static const struct go_program *program_of(const tapvm_module *module)
{
    return go_offsets_of(module->wasm) ? go_program_of(module->wasm) : NULL;
}

uint32_t go_call_offset(const tapvm_module *module, uint32_t function)
{
    return program_of(module) ? go_prologue_read(module->wasm, function).call_offset : 0;
}

bool go_calls_are_cut(const tapvm_module *module)
{
    return go_made_module(module->wasm) && !program_of(module);
}

void go_calls_follow_needs(struct function *function, const char *cause)
{
    tapvm_module *module = function->module;
    /* While the module loads, `observed` is not yet set. */
    const tapvm_function *observed = tapvm_unit_function(module->unit, function->index);
    bool is_followed = tapvm_function_needs(observed) & TAPVM_NEEDS_ENTER;
    if (is_followed == function->is_followed || !program_of(module))
        return;
    function->is_followed = is_followed;
    uint32_t others = is_followed ? module->followed_functions++ : --module->followed_functions;
    for (size_t i = 0; !others && i < COUNT_OF(OWN_EVENTS); i++) {
        uint32_t index = go_find_function(program_of(module), OWN_EVENTS[i].name);
        if (index == GO_NO_FUNCTION)
            continue;
        module->functions[index].own_needs = is_followed ? OWN_EVENTS[i].needs : 0;
        function_invalidate(&module->functions[index], cause);
    }
}

/* 0 outside the memory. */
static uint64_t word_at(const tapvm_instance *instance, uint32_t address)
{
    uint64_t word = 0;
    if (address + sizeof word <= memory_bytes(instance->memory))
        memcpy(&word, instance->memory_base + address, sizeof word);
    return word;
}

static struct go_stack running_stack(const tapvm_instance *instance)
{
    uint32_t g = instance_global(instance, GO_G_GLOBAL)->i32;
    return (struct go_stack){.g = g,
                             .sp = instance_global(instance, GO_SP_GLOBAL)->i32,
                             .top = (uint32_t)word_at(instance, g + GO_G_STACK_TOP)};
}

static bool is_scheduler(const tapvm_instance *instance, uint32_t g)
{
    return !g || word_at(instance, (uint32_t)word_at(instance, g + GO_G_M) + GO_M_G0) == g;
}

static struct go_call *innermost_call(const struct go_calls *calls, uint32_t g)
{
    const struct goroutine *goroutine = set_find(&calls->goroutines, &g, sizeof g);
    return goroutine ? goroutine->innermost : NULL;
}

/* False at the limit, and without memory. */
static bool push_call(struct go_calls *calls, uint32_t g, struct go_call *call)
{
    struct goroutine *goroutine = calls->open_count < GO_MAX_OPEN_CALLS
                                      ? set_add(&calls->goroutines, &g, sizeof g, sizeof *goroutine)
                                      : NULL;
    if (!goroutine)
        return false;
    call->outer = goroutine->innermost;
    goroutine->innermost = call;
    calls->open_count++;
    return true;
}

/* The innermost, if it is at least that far from the top. The caller frees it. */
static struct go_call *pop_call(struct go_calls *calls, uint32_t g, uint64_t least_distance)
{
    struct goroutine *goroutine = set_find(&calls->goroutines, &g, sizeof g);
    struct go_call *call = goroutine ? goroutine->innermost : NULL;
    if (!call || call->distance < least_distance)
        return NULL;
    goroutine->innermost = call->outer;
    if (!call->outer)
        set_remove(&calls->goroutines, goroutine);
    calls->open_count--;
    return call;
}

static void free_call(struct go_call *call)
{
    tapvm_frame_release(&call->site.event);
    free(call);
}

static void fire_unwound(struct go_call *call)
{
    tapvm_error *error = tapvm_error_new(TAPVM_ERROR_TRAP, "unwound by a panic or runtime.Goexit");
    tapvm_fire_unwind(&call->site.event, error);
    tapvm_error_free(error);
}

static tapvm_error *fire_returned(struct go_call *call, const struct site_visit *visit)
{
    if (visit->site->event == SITE_FUNCTION_RETURN &&
        visit->frame->function->observed == call->site.event.function)
        return open_site_return(&call->site, visit);
    /* Another function has returned for it, so it has no frame to show. */
    return tapvm_fire_return(&call->site.event, &(tapvm_value){.type = TAPVM_I32}, 1);
}

tapvm_error *go_calls_settle(const struct site_visit *visit)
{
    const tapvm_instance *instance = visit->frame->instance;
    if (!instance->go_calls || !instance->go_calls->open_count)
        return NULL;
    struct go_stack stack = running_stack(instance);
    uint64_t popped = (uint64_t)(stack.top - stack.sp) + GO_WORD_BYTES;
    uint64_t destination = word_at(instance, stack.sp - GO_WORD_BYTES);
    tapvm_error *kill = NULL;
    for (struct go_call *call; !kill && (call = pop_call(instance->go_calls, stack.g, popped));) {
        if (call->distance == popped && call->return_address == destination)
            kill = fire_returned(call, visit);
        else
            fire_unwound(call);
        free_call(call);
    }
    return kill;
}

/* At the entry of gdestroy, whose argument is the g. */
static void end_goroutine(const tapvm_instance *instance)
{
    uint32_t g = (uint32_t)word_at(instance, running_stack(instance).sp + GO_WORD_BYTES);
    for (struct go_call *call; (call = pop_call(instance->go_calls, g, 0)); free_call(call))
        fire_unwound(call);
}

/* Of the call that begins now. It walks out to the nearest open call. 0 if that is too far. */
static uint32_t find_depth(const tapvm_instance *instance, struct go_stack stack)
{
    const struct go_program *program = instance->go_calls->program;
    const struct go_call *outer = innermost_call(instance->go_calls, stack.g);
    for (uint32_t walked = 0; walked <= MOST_WALKED_FRAMES; walked++) {
        uint64_t address = word_at(instance, stack.sp);
        if (outer && outer->distance == stack.top - stack.sp && outer->return_address == address)
            return outer->site.go_depth ? outer->site.go_depth + walked : 0;
        const struct go_function *caller = go_function(program, go_function_at(program, address));
        if (!caller || caller->flags & GO_IS_TOP_FRAME)
            return walked + 1;
        /* The caller of morestack has no frame yet. */
        stack.sp += GO_WORD_BYTES + (go_place(address) ? caller->frame_bytes : 0);
    }
    return 0;
}

static tapvm_error *begin_call(const struct site_visit *visit, struct go_stack stack)
{
    const tapvm_instance *instance = visit->frame->instance;
    struct go_call *call = malloc(sizeof *call);
    if (!call)
        return error_out_of_memory();
    *call = (struct go_call){.site = {.is_go_call = true, .go_depth = find_depth(instance, stack)},
                             .return_address = word_at(instance, stack.sp),
                             .distance = stack.top - stack.sp};
    tapvm_error *kill = open_site_enter(&call->site, visit);
    if (!kill && push_call(instance->go_calls, stack.g, call))
        return NULL;
    if (!kill)
        tapvm_fire_call_dropped(&call->site.event);
    free_call(call);
    return kill;
}

static bool begins_call(const struct frame *frame, const struct go_prologue *prologue,
                        struct go_stack stack)
{
    uint32_t guard = (uint32_t)word_at(frame->instance, stack.g + GO_G_STACK_GUARD);
    return frame->slots[0].i32 < prologue->first_resume &&
           !(prologue->checks_stack && stack.sp <= guard + prologue->guard_margin);
}

static const struct go_prologue *prologue_of(struct go_calls *calls,
                                             const struct function *function)
{
    struct known_prologue *known = &calls->prologues[function->index];
    if (!known->is_read)
        *known = (struct known_prologue){
            .is_read = true, .prologue = go_prologue_read(function->module->wasm, function->index)};
    return &known->prologue;
}

static struct go_store read_result(const struct go_program *program,
                                   const struct function *function)
{
    const struct go_function *go = go_function(program, function->index);
    if (!go || go->results_offset >= go->argument_bytes)
        return (struct go_store){0};
    struct go_store store =
        go_store_to_frame(function->module->wasm, function->index,
                          (uint64_t)go->frame_bytes + GO_WORD_BYTES + go->results_offset);
    /* A large result is copied whole. A wrapper may leave any result to its target. */
    if (!store.bytes && go->role != GO_WRAPPER &&
        go->argument_bytes - go->results_offset > GO_WORD_BYTES)
        store.bytes = GO_WORD_BYTES;
    return store;
}

struct go_store go_calls_result(const tapvm_instance *instance, const struct function *function)
{
    struct known_prologue *known = &instance->go_calls->prologues[function->index];
    if (!known->is_result_read)
        known->result = read_result(instance->go_calls->program, function);
    known->is_result_read = true;
    return known->result;
}

/* NULL for any other module, and without memory. */
static struct go_calls *calls_of(tapvm_instance *instance)
{
    if (instance->go_calls || instance->is_not_go)
        return instance->go_calls;
    const struct go_program *program = program_of(instance->module);
    instance->is_not_go = !program;
    if (!program)
        return NULL;
    size_t count = instance->module->wasm->function_count;
    instance->go_calls = calloc(1, sizeof(struct go_calls) + count * sizeof(struct known_prologue));
    if (instance->go_calls)
        instance->go_calls->program = program;
    return instance->go_calls;
}

bool go_calls_enter(const struct site_visit *visit, tapvm_error **kill)
{
    const struct frame *frame = visit->frame;
    struct go_calls *calls = calls_of(frame->instance);
    if (!calls)
        return false;
    if (frame->function->own_needs & TAPVM_NEEDS_ENTER)
        end_goroutine(frame->instance);
    const struct go_prologue *prologue = prologue_of(calls, frame->function);
    struct go_stack stack = running_stack(frame->instance);
    /* What runs on the scheduler's own stack is never resumed. */
    if (!prologue->call_offset || is_scheduler(frame->instance, stack.g))
        return false;
    *kill = go_calls_settle(visit);
    if (!*kill && begins_call(frame, prologue, stack))
        *kill = begin_call(visit, stack);
    return true;
}

/* Of any goroutine, innermost first. The caller frees it. */
static struct go_call *pop_any_call(struct go_calls *calls)
{
    if (!calls || !calls->goroutines.count)
        return NULL;
    const struct goroutine *last = calls->goroutines.items[calls->goroutines.count - 1];
    return pop_call(calls, last->g, 0);
}

void go_calls_unwind(tapvm_instance *instance, const tapvm_error *error)
{
    for (struct go_call *call; (call = pop_any_call(instance->go_calls)); free_call(call))
        tapvm_fire_unwind(&call->site.event, error);
}

static void forget_calls(struct go_calls *calls)
{
    for (struct go_call *call; (call = pop_any_call(calls));)
        free_call(call);
    set_clear(&calls->goroutines);
}

void go_calls_catch_up(tapvm_store *store)
{
    for (tapvm_instance *instance = store->instances; instance; instance = instance->next)
        if (instance->go_calls && !instance->module->followed_functions)
            forget_calls(instance->go_calls);
}

void go_calls_free(tapvm_instance *instance)
{
    if (instance->go_calls)
        forget_calls(instance->go_calls);
    free(instance->go_calls);
}
