/* Throws exceptions, and finds their handlers. */
#include "vm/runtime/exception.h"

#include "probes/base/error.h"
#include "vm/code/versions.h"
#include "vm/heap/heap.h"
#include "vm/runtime/exception_error.h"
#include "vm/runtime/guest_view.h"
#include "vm/runtime/site.h"
#include "vm/runtime/trap.h"
#include "vm/upcalls.h"

struct exception_history *exception_history(const struct exception *exception)
{
    return (struct exception_history *)&exception->values[exception->signature->parameter_count];
}

struct exception *exception_new(tapvm_store *store, const tapvm_exception_tag *tag)
{
    struct exception *exception =
        heap_new_exception(store, tag->signature, sizeof(struct exception_history));
    if (exception)
        exception->tag = tag;
    return exception;
}

void exception_throw(tapvm_instance *instance, uint32_t tag, const union slot *payload)
{
    struct exception *exception = exception_new(instance->store, instance->tags[tag]);
    if (!exception)
        trap_raise(instance->store, TRAP_HEAP_EXHAUSTED);
    for (uint32_t i = 0; i < exception->signature->parameter_count; i++)
        exception->values[i] = payload[i];
    exception_rethrow(instance->store, exception);
}

void exception_rethrow(tapvm_store *store, struct exception *exception)
{
    if (!exception)
        trap_raise(store, TRAP_NULL_EXCEPTION);
    exception_history(exception)->is_just_thrown = true;
    store->heap.exception = exception;
    store_trip_polls(store);
}

static void fire(const tapvm_instance *instance, struct met_frame place, bool is_catch,
                 bool is_rethrow)
{
    tapvm_store *store = instance->store;
    const struct exception *exception = store->heap.exception;
    const tapvm_signature *signature = exception->signature;
    tapvm_value values[16];
    tapvm_exception_event event = {.size = sizeof event,
                                   .is_catch = is_catch,
                                   .is_rethrow = is_rethrow,
                                   .tag = exception_tag_name(store, exception->tag),
                                   .function = place.function->observed,
                                   .offset = place.offset,
                                   .value_count = signature->parameter_count,
                                   .values = values,
                                   .stack = store};
    const struct memory *memory = instance_main_memory(instance);
    if (memory) {
        event.memory = memory->base;
        event.memory_bytes = memory_bytes(memory);
    }
    for (uint32_t i = 0; i < event.value_count && i < COUNT_OF(values); i++)
        values[i] = slot_to_value(&exception->values[i], signature->parameters[i]);
    tapvm_fire_exception(&event);
}

static void note_frame(const tapvm_instance *instance, struct met_frame place)
{
    struct exception_history *history = exception_history(instance->store->heap.exception);
    uint32_t count = history->frame_count;
    bool is_rethrow = history->is_just_thrown && count;
    if (history->is_just_thrown &&
        tapvm_is_heard(instance->store->engine->instrumenter, TAPVM_EVENTS_THROWS))
        fire(instance, place, false, is_rethrow);
    history->is_just_thrown = false;
    /* The frame that caught it is there already, at the call that it came out of. */
    if (is_rethrow && history->catcher == place.function)
        return;
    if (count < MOST_MET_FRAMES)
        history->frames[count] = place;
    history->frame_count += count < INT32_MAX;
}

static uint32_t find_clause(const tapvm_instance *instance, struct met_frame place)
{
    if (!place.function->module->wasm->functions[place.function->index].has_try)
        return NO_CLAUSE;
    const struct handlers *handlers = function_handlers(place.function);
    if (!handlers)
        unwind(instance->store, error_out_of_memory());
    const struct exception *exception = instance->store->heap.exception;
    const struct catch_clause *clauses = handlers->clauses.items;
    for (uint32_t at = handlers_try_at(handlers, place.offset); at != NO_TRY;
         at = handlers->tries.items[at].outer)
        for (uint32_t i = handlers->tries.items[at].first_clause; i != NO_CLAUSE;
             i = clauses[i].next)
            if (clauses[i].tag == ANY_TAG || instance->tags[clauses[i].tag] == exception->tag)
                return i;
    return NO_CLAUSE;
}

uint32_t exception_meet(const tapvm_instance *instance, struct met_frame place,
                        const struct frame *frame)
{
    tapvm_store *store = instance->store;
    note_frame(instance, place);
    uint32_t clause = find_clause(instance, place);
    if (frame && frame_has_open_sites(store, frame)) {
        tapvm_error *error = exception_describe(store, store->heap.exception, "exception");
        open_sites_throw(frame, clause != NO_CLAUSE, error);
        tapvm_error_free(error);
        safepoint_catch_up(store);
    }
    if (clause != NO_CLAUSE && tapvm_is_heard(store->engine->instrumenter, TAPVM_EVENTS_CATCHES)) {
        place.offset = function_handlers(place.function)->clauses.items[clause].offset;
        fire(instance, place, true, false);
    }
    return clause;
}

void exception_take(tapvm_store *store, struct function *function, uint32_t clause,
                    union slot *values)
{
    const struct catch_clause *taker = &function_handlers(function)->clauses.items[clause];
    struct exception *exception = store->heap.exception;
    if (taker->kept == KEPT_BELOW)
        values++->ref = exception;
    for (uint32_t i = 0; taker->tag != ANY_TAG && i < exception->signature->parameter_count; i++)
        *values++ = exception->values[i];
    if (taker->kept == KEPT_ABOVE)
        values->ref = exception;
    exception_history(exception)->catcher = function;
    store->heap.exception = NULL;
    store_arm(store);
}

static const struct code *code_of(const struct frame *frame)
{
    engine_lock(frame->instance->store->engine);
    const struct code *code = frame_code(frame);
    engine_unlock(frame->instance->store->engine);
    return code;
}

/* A handler is a safepoint, so the frame goes on in its function's current code. */
static void land(struct frame *frame, uint32_t clause)
{
    tapvm_store *store = frame->instance->store;
    struct code *current;
    tapvm_error *error = function_current_code(frame->function, &current);
    const struct code *code = error ? code_of(frame) : current;
    tapvm_error_free(error);
    open_sites_keep(frame, &store->open_sites, code->needs & TAPVM_NEEDS_ENTER, false);
    struct landing landing = code->landings[clause];
    exception_take(store, frame->function, clause, (union slot *)((char *)frame + landing.slot));
    frame->ip = code->cells + landing.cell;
}

struct frame *exception_unwind(tapvm_store *store, struct frame *frame)
{
    for (;; frame = frame->caller) {
        store_set_top(store, frame);
        if (!frame->function)
            return frame;
        if (!frame_is_guest(frame))
            continue;
        uint32_t offset = code_position_at(code_of(frame), frame->ip, AT_CALL)->offset;
        struct met_frame place = {frame->function, offset, TAPVM_INTERPRETED};
        uint32_t clause = exception_meet(frame->instance, place, frame);
        if (clause != NO_CLAUSE) {
            land(frame, clause);
            return frame;
        }
    }
}
