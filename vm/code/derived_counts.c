/*
 * Derived counts: how optimised code counts few edges, and the block counts still are exact.
 *
 * Placement. A counting image is first emitted as if it raised the block counters that lower tiers
 * do (vm/flow/chains.h). Each such raise is an edge of the image's own control-flow graph, after
 * inlining and unrolling. A spanning tree (vm/flow/spanning_tree.h) then drops the raises that
 * follow from others, and the code raises only its chords' *tallies*, which lie in the instance.
 * *Settling* solves for the dropped raises, adds them to the block counters, and zeroes the
 * tallies. The framework reads only block counters, so nothing else knows of trees.
 *
 * Conservation. The solution is right if every frame that has entered a region has also left it.
 * The graph has an edge for each way that compiled code has to go on:
 *
 *   - Calls begin in the root, and returns and tail calls end there.
 *   - On-stack replacement is a call, and then a branch to the loop.
 *   - A throw or a call that is caught in the same frame is a branch to the handler.
 *
 * What remains is a frame that has *stopped* in a region. That region's own tally counts it, and
 * the image knows the region of each site:
 *
 *   - A frame that is deoptimised, or that an exception passes, stops at its poll: native_poll.
 *   - A trap, an exit or an interrupt stops all the frames that it discards: unwind.
 *   - A frame that still stands when the store is settled stops there, and starts again. So its
 *     region's tally is raised before solving, and lowered afterwards.
 *
 * After that the block counters are just what they would be had the code raised them itself, so a
 * block that a trap cuts short is completed as in any tier. And what is added to a counter is a
 * number of real passes over an edge, so no count ever falls.
 *
 * Snapshots. Tallies that are read while the code runs do not add up, and the frames that would
 * explain the difference cannot be walked. So only whoever may walk a store's frames settles it,
 * and with the engine's lock held. Before each collection:
 *
 *   - A store that is idle, or parked in a host function or a wait, is held and settled by the
 *     collector. So is the collector's own, when it collects from an event's callback.
 *   - A running store gets REQUEST_COUNTS, and settles itself at its next safepoint. The collector
 *     waits for that, or for the store to come to rest, but not for long: the thread may be stuck
 *     in a callback, or may not be scheduled. Its counts are then late, and never wrong. A
 *     store that has still not answered by the next collection is not waited for again.
 *
 * A store is also settled before it moves to another thread, and before it is freed. In the child
 * of a fork, a store whose thread is gone has lost its frames, so its tallies are dropped with
 * them.
 *
 * Threads. Tallies belong to an instance, and so to one store. A compiled frame does not say which
 * instance it runs in, so the tallies of a store's instances of one module are solved together.
 *
 * Lifetime. A tree belongs to its module and its tallies are never used again, so code can be freed
 * while some store has yet to settle what it counted. When a module has no tallies left, new code
 * raises the block counters itself.
 */
#include "vm/code/derived_counts.h"

#include <sys/param.h>

#include "vm/code/walk.h"
#include "vm/state/instance.h"

#define LONGEST_WAIT_NS (100 * NS_PER_MS)
#define FIRST_PAUSE_NS 50000
#define LONGEST_PAUSE_NS (2 * NS_PER_MS)

static const tapvm_instance *newest_instance(const tapvm_store *store, const tapvm_module *module)
{
    const tapvm_instance *instance = store->instances;
    while (instance->module != module)
        instance = instance->next;
    return instance;
}

static bool has_trees(const tapvm_store *store)
{
    for (const tapvm_instance *instance = store->instances; instance; instance = instance->next)
        if (instance->module->counter_trees)
            return true;
    return false;
}

static uint64_t *stopped_at(const tapvm_instance *instance, const struct image *image,
                            const struct native_site *site)
{
    uint32_t region = image->regions[site - image->sites.items];
    return instance_tallies(instance, image->tree) + image->tree->chord_count + region;
}

void counts_stop_frame(const tapvm_instance *instance, const struct compiled *code,
                       const struct native_site *site)
{
    if (code->image.tree)
        ++*stopped_at(instance, &code->image, site);
}

/* `boundary` may be NULL. */
static void tally_frames(tapvm_store *store, const struct frame *boundary, int change)
{
    const struct frame *top = store_top(store);
    const struct native_link *last = NULL;
    const struct frame *outer_gate = boundary;
    while (outer_gate && !frame_gate(outer_gate))
        outer_gate = outer_gate->caller;
    for (struct walk walk = walk_from(top); walk_next(&walk);) {
        if (outer_gate && walk.gate == outer_gate)
            break;
        /* The calls that a frame has inlined share its link, and the innermost comes first. */
        if (!walk.compiled || !walk.compiled->image.tree || walk.link == last)
            continue;
        last = walk.link;
        *stopped_at(newest_instance(store, walk.function->module), &walk.compiled->image,
                    walk.site) += (uint64_t)change;
    }
}

void counts_stop_frames(tapvm_store *store, const struct frame *boundary)
{
    if (!has_trees(store))
        return;
    engine_lock(store->engine);
    tally_frames(store, boundary, 1);
    engine_unlock(store->engine);
}

/* A page of tallies that nothing has raised stays untouched. */
static bool are_zero(const uint64_t *tallies, uint32_t count)
{
    return !tallies[0] && memcmp(tallies, tallies + 1, (count - 1) * sizeof(*tallies)) == 0;
}

/* Returns the next instance of its module in the store, or NULL. */
static const tapvm_instance *older_instance(const tapvm_instance *instance)
{
    const tapvm_instance *older = instance->next;
    while (older && older->module != instance->module)
        older = older->next;
    return older;
}

/* All but the store's oldest instance of the module only hand their tallies on. */
static void settle_instance(const tapvm_instance *instance)
{
    const struct counter_tree *tree = instance->module->counter_trees;
    for (const tapvm_instance *older = tree ? older_instance(instance) : NULL; tree;
         tree = tree->next) {
        uint64_t *tallies = instance_tallies(instance, tree);
        if (are_zero(tallies, tree_tally_count(tree)))
            continue;
        if (!older)
            spanning_tree_solve(tree, tallies, instance->counters[TAPVM_COMPILED]);
        for (uint32_t i = 0; older && i < tree_tally_count(tree); i++) {
            instance_tallies(older, tree)[i] += tallies[i];
            tallies[i] = 0;
        }
    }
}

static void settle(tapvm_store *store)
{
    CHECK(held_locks & LOCK_ENGINE);
    tally_frames(store, NULL, 1);
    for (const tapvm_instance *instance = store->instances; instance; instance = instance->next)
        settle_instance(instance);
    tally_frames(store, NULL, -1);
    atomic_fetch_and(&store->requests, ~(unsigned)REQUEST_COUNTS);
}

void counts_settle_store(tapvm_store *store)
{
    if (!has_trees(store))
        return;
    engine_lock(store->engine);
    settle(store);
    engine_unlock(store->engine);
}

void counts_drop_tallies(const tapvm_store *store)
{
    for (const tapvm_instance *instance = store->instances; instance; instance = instance->next)
        for (const struct counter_tree *tree = instance->module->counter_trees; tree;
             tree = tree->next)
            memset(instance_tallies(instance, tree), 0, tree_tally_count(tree) * sizeof(uint64_t));
}

static bool settle_if_at_rest(tapvm_store *store)
{
    if (store_hold(store)) {
        settle(store);
        store_release(store);
    } else if (store_hold_idle(store)) {
        settle(store);
        store_release_idle(store);
    } else if (store_is_at_rest(store)) {
        settle(store);
    } else {
        return false;
    }
    return true;
}

/* True if there are answers to wait for. */
static bool ask_stores(tapvm_engine *engine)
{
    bool must_wait = false;
    tapvm_store *store;
    engine_lock(engine);
    LIST_FOREACH(store, &engine->stores, link) {
        store->are_counts_awaited =
            has_trees(store) && !settle_if_at_rest(store) && !(store->requests & REQUEST_COUNTS);
        if (store->are_counts_awaited)
            store_request(store, REQUEST_COUNTS);
        must_wait |= store->are_counts_awaited;
    }
    engine_unlock(engine);
    return must_wait;
}

static bool is_answer_missing(tapvm_engine *engine)
{
    bool is_missing = false;
    tapvm_store *store;
    engine_lock(engine);
    LIST_FOREACH(store, &engine->stores, link)
        is_missing |= store->are_counts_awaited && (store->requests & REQUEST_COUNTS) &&
                      !settle_if_at_rest(store);
    engine_unlock(engine);
    return is_missing;
}

void counts_settle_engine(tapvm_engine *engine)
{
    if (!ask_stores(engine))
        return;
    uint64_t deadline_ns = now_ns() + LONGEST_WAIT_NS, pause_ns = FIRST_PAUSE_NS;
    do {
        struct timespec pause = timespec_from_ns(pause_ns);
        nanosleep(&pause, NULL);
        pause_ns = MIN(2 * pause_ns, LONGEST_PAUSE_NS);
    } while (is_answer_missing(engine) && now_ns() < deadline_ns);
}
