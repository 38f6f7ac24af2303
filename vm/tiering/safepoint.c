/*
 * Safepoints: how code changes under running threads, and when the old code is freed.
 *
 * Versions. A function is translated or compiled for what its observers need: nothing, counters, or
 * events at certain sites. Code never changes once it is made. Attaching, detaching, tier-up and
 * deoptimisation are all one step: another version is installed, new calls run it, and running
 * frames move over. Plain and counting versions are kept, so that attaching again is instant. One
 * with probed sites, or one that better code has replaced, is retired.
 *
 * Safepoints. A frame can move at each turn of a loop and after a call or a wait, where all
 * versions agree on the place of every local and operand (vm/state/frame.h). Only a store's own
 * thread moves its frames. Any other sets a bit in store->requests, and never waits for the answer.
 *
 *   - The interpreter spends a budget on calls and taken branches, and looks when it runs out.
 *   - Compiled code compares its stack pointer with instance->stack_limit on entry, and its frame
 *     pointer with instance->watermark at safepoints. A request trips both. Once it is answered,
 *     the watermark rests at the innermost frame whose code is stale, so that only that frame and
 *     its callers poll. Each is deoptimised to interpreter frames when control returns to it, and
 *     enters fitting code at its next loop, by on-stack replacement.
 *
 * Reclaiming is by epochs, as in RCU. Publishing raises engine->epoch and asks every store to catch
 * up. A store then moves what frames it can, pins the code that the rest are in, and notes the
 * epoch. Code is freed once every store that has frames has passed the epoch that retired it,
 * without a pin from that time. No thread can reach it then: a call reads only installed code, and
 * whatever a thread read before its last safepoint was on its stack there, and so was pinned.
 *
 * A thread in a host function or a wait may never return, so it parks its store first. Another
 * thread can then hold the store, walk its frames and pin their code for it. The holder has the
 * engine's lock, and a thread that finds its store held waits for that lock.
 *
 * Locks, outermost first (probes/base/lock_order.h):
 *
 *     live          the engines that the watcher follows, selections and control sessions
 *     collecting    the framework's reading of counters
 *     instrumenter  probes and tracers. Invalidating and publishing happen under it
 *     precompiled   loading a module's stored code
 *     engine        versions, epochs and the list of stores. Every stack walk holds it
 *     queue         compilation jobs
 *
 * So whoever has the engine's lock may not ask the framework what a site needs: translation runs
 * unlocked, and starts again if the function was invalidated meanwhile. Guest code, host functions
 * and unwinding run with no lock. CHECK asserts these rules in the sanitized test builds.
 */
#include "vm/code/derived_counts.h"
#include "vm/code/reclaim.h"
#include "vm/code/versions.h"
#include "vm/native/deopt.h"
#include "vm/native/native.h"
#include "vm/native/native_abi.h"
#include "vm/runtime/depth.h"
#include "vm/runtime/exception.h"
#include "vm/runtime/go_calls.h"
#include "vm/runtime/inspect.h"
#include "vm/runtime/site.h"
#include "vm/runtime/stack.h"
#include "vm/runtime/trap.h"
#include "vm/state/instance.h"
#include "vm/tiering/tiering.h"
#include "vm/upcalls.h"

/* In calls and taken branches: a poll about every 10 microseconds. */
#define MEAN_BUDGET 1024
/* Once a program has proved to be no short one, so that its many lukewarm functions are found. */
#define MEAN_WARM_BUDGET 256
#define MEAN_NATIVE_BUDGET 16384
#define STRESSED_BUDGET 8
#define TURN_NS NS_PER_MS

/* Where a frame stands in code that is no longer current. NULL if it need not or cannot move. */
static const struct position *stale_position(const struct frame *frame, unsigned kinds)
{
    if (!frame_is_guest(frame))
        return NULL;
    tapvm_engine *engine = frame->function->module->engine;
    engine_lock(engine);
    const struct code *code = frame_code(frame);
    bool is_stale = code && code != frame->function->current;
    engine_unlock(engine);
    return is_stale ? code_position_at(code, frame->ip, kinds) : NULL;
}

static const struct position *move(struct frame *frame, const struct position *from,
                                   const struct code *code)
{
    const struct position *to = code_position_of(code, from->offset, from->kind);
    CHECK(to && code->function == frame->function);
    frame->ip = code->cells + to->cell;
    return to;
}

/* `sites` points at the link to the frame's own open sites, if it has any. */
static void move_to_current(struct frame *frame, unsigned kinds, struct open_site **sites)
{
    const struct position *from = stale_position(frame, kinds);
    if (!from)
        return;
    struct code *code;
    tapvm_error *error = function_current_code(frame->function, &code);
    if (error) {
        /* The old code still runs right. Observing must not end the guest. */
        tapvm_error_free(error);
        return;
    }
    const struct position *to = move(frame, from, code);
    open_sites_keep(frame, sites, code->needs & TAPVM_NEEDS_ENTER, to->fires_return);
}

static void catch_up(tapvm_store *store, unsigned top_kinds)
{
    atomic_fetch_and(&store->requests, ~(unsigned)REQUEST_CATCH_UP);
    uint64_t epoch = store->engine->epoch;
    struct open_site **sites = &store->open_sites;
    unsigned kinds = top_kinds;
    for (struct frame *frame = store_top(store); frame; frame = frame->caller) {
        move_to_current(frame, kinds, sites);
        sites = open_sites_after(frame, sites);
        kinds = AT_CALL;
    }
    go_calls_catch_up(store);
    engine_lock(store->engine);
    store_pin_code(store, epoch);
    store->moved_epoch = epoch;
    engine_unlock(store->engine);
    store_find_watermark(store);
}

static void answer_requests(tapvm_store *store, unsigned top_kinds)
{
    CHECK(!held_locks);
    CHECK(store->state == STORE_RUNNING && store_is_at_rest(store));
    unsigned requests = atomic_load(&store->requests);
    if (requests & REQUEST_INTERRUPT)
        unwind(store, tapvm_error_new(TAPVM_ERROR_KILLED, "interrupted"));
    if (requests & REQUEST_CATCH_UP)
        catch_up(store, top_kinds);
    if (TAPVM_PROBES && (requests & REQUEST_STACK))
        inspect_record_stack(store);
    if (TAPVM_PROBES && (requests & REQUEST_GOROUTINES))
        inspect_record_goroutines(store);
    if (TAPVM_PROBES && (requests & REQUEST_COUNTS))
        counts_settle_store(store);
    if (requests)
        store_arm(store);
}

/* Varied, so that polls do not keep step with a loop and always land on one spot. */
static uint32_t next_budget(tapvm_store *store, uint32_t mean)
{
    return store->engine->stress_seed ? 1 + store_random(store, STRESSED_BUDGET)
                                      : mean / 2 + store_random(store, mean);
}

/* To count branches: see vm/baseline/measuring.c. The first to poll after a turn gets the next. */
static void take_turn(tapvm_store *store)
{
    uint64_t now = coarse_now_ns(), ends_ns = store->engine->turn_ends_ns;
    if (now < store->turn_ends_ns)
        return;
    bool has_turn = now >= ends_ns && atomic_compare_exchange_strong(&store->engine->turn_ends_ns,
                                                                     &ends_ns, now + TURN_NS);
    store->turn_ends_ns = has_turn ? now + TURN_NS : 0;
}

int32_t native_budget_for(tapvm_store *store)
{
    take_turn(store);
    return (int32_t)next_budget(store, MEAN_NATIVE_BUDGET);
}

static void poll(struct frame *frame, unsigned kinds)
{
    tapvm_store *store = frame->instance->store;
    bool seeks_heat =
        store->engine->first_hot_ns && store->engine->tiering != TAPVM_TIERING_INTERPRETED;
    store->budget = next_budget(store, seeks_heat ? MEAN_WARM_BUDGET : MEAN_BUDGET);
    if (kinds == AT_LOOP)
        tiering_add_heat_of_loop(store, frame->function);
    else
        tiering_add_heat_of_call(store, frame->function);
    /* A caller with no loop may do much, and yet be called too seldom to be found. */
    if (kinds != AT_LOOP && frame->caller && frame_is_guest(frame->caller))
        tiering_add_heat_of_call(store, frame->caller->function);
    answer_requests(store, kinds);
}

void safepoint_at_entry(struct frame *frame)
{
    poll(frame, 0);
}

struct frame *enter_compiled_loop(struct frame *frame, uint32_t offset)
{
    tapvm_store *store = frame->instance->store;
    const struct compiled *code = stack_admits_compiled_code(store)
                                      ? tiering_code_for_loop(store, frame->function, offset, NULL)
                                      : NULL;
    if (!code)
        return frame;
    open_sites_keep(frame, &store->open_sites, code->recipe.needs & TAPVM_NEEDS_ENTER, false);
    return native_run(frame, code, offset);
}

struct frame *safepoint_at_loop(struct frame *frame)
{
    poll(frame, AT_LOOP);
    tapvm_engine *engine = frame->instance->store->engine;
    if (!frame->function->native.installed && engine->tiering != TAPVM_TIERING_COMPILED)
        return frame;
    engine_lock(engine);
    uint32_t offset = code_position_at(frame_code(frame), frame->ip, AT_LOOP)->offset;
    engine_unlock(engine);
    return enter_compiled_loop(frame, offset);
}

struct frame *function_begin(struct frame *frame)
{
    tapvm_store *store = frame->instance->store;
    frame->ip = NULL;
    const struct compiled *compiled = tiering_code_for_call(store, frame->function);
    if (compiled && stack_admits_compiled_code(store))
        return native_run(frame, compiled, 0);
    struct code *code;
    tapvm_error *error = function_current_code(frame->function, &code);
    if (error)
        unwind(store, error);
    frame->ip = code->cells;
    return frame;
}

static const char *reason_to_leave(tapvm_store *store, const struct compiled *code,
                                   const struct native_site *site)
{
    if (!compiled_fits(code))
        return REASON_INSTRUMENTATION;
    if (code->recipe.level == LEVEL_BASELINE && site->kind == AT_LOOP &&
        tiering_code_for_loop(store, code->recipe.function, site->offset, code))
        return REASON_BETTER_CODE;
    return store->engine->stress_seed && store_one_in(store, 8) ? REASON_STRESS : NULL;
}

struct frame *native_poll(tapvm_instance *instance, const struct native_link *link)
{
    tapvm_store *store = instance->store;
    struct gate *gate = frame_gate(store_top(store));
    gate->exit = link;
    const struct polled_site *polled = compiled_poll_at(store, link->return_address - 1);
    const struct compiled *code = polled->code;
    const struct native_site *site = polled->site;
    depth_follow_return(store, gate, &code->image, site);
    if (instance->native_budget < 0) {
        instance->native_budget = native_budget_for(store);
        if (gate->entered_heat && link->caller->caller == gate->entry)
            tiering_add_heat_after_entry(store, code->recipe.function, gate->entered_heat++);
        else
            tiering_add_heat_of_loop(store, code->recipe.function);
    }
    safepoint_between_calls(store);

    /* An exception polls in every frame, but only those from the watermark up can be stale. */
    bool would_poll = !exception_is_in_flight(store) || store->engine->stress_seed ||
                      (uintptr_t)link->caller >= store->watermark;
    const char *reason = would_poll ? reason_to_leave(store, code, site) : NULL;
    struct frame *frames = reason ? deopt_begin(instance, code, site, reason) : NULL;
    /* The stale frame that the watermark stood for is gone. */
    if (!reason && (uintptr_t)link->caller >= store->watermark)
        store_find_watermark(store);
    if (!exception_is_in_flight(store))
        store_arm(store); /* else the end of its flight does */
    else if (!frames)
        frames = native_meet_exception(instance, code, site);
    if (frames && !poll_answer_is_clause(frames))
        counts_stop_frame(instance, code, site);
    gate->exit = NULL;
    return frames;
}

void safepoint_catch_up(tapvm_store *store)
{
    if (!(store->requests & REQUEST_CATCH_UP))
        return;
    catch_up(store, 0);
    store_arm(store);
}

void safepoint_after_wait(tapvm_store *store)
{
    answer_requests(store, AT_CALL);
}

void safepoint_between_calls(tapvm_store *store)
{
    answer_requests(store, 0);
}

/*
 * Most instructions are no safepoint in the new code, yet an instrument that a callback attached
 * to the very next one must hear it. So the frame goes on in stepping code until its next loop.
 */
static void move_to_stepping(struct frame *frame, const struct code *code)
{
    const struct position *from =
        code_position_at(code, frame->ip, AT_BEGUN | AT_ENTERED | AT_RETURNED | AT_RESUMED);
    if (!from)
        return;
    struct code *stepping;
    tapvm_error *error =
        function_stepping_code(frame->function, code->needs & TAPVM_NEEDS_COUNTS, &stepping);
    if (!error)
        move(frame, from, stepping);
    tapvm_error_free(error);
}

void safepoint_after_event(struct frame *frame, const struct code *code)
{
    if (code->is_stale && !(code->needs & NEEDS_STEPPING))
        move_to_stepping(frame, code);
    safepoint_catch_up(frame->instance->store);
}

void safepoint_leave_stepping(struct frame *frame)
{
    move_to_current(frame, AT_LOOP, &frame->instance->store->open_sites);
}
