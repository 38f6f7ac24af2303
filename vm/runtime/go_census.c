/* The guest waits meanwhile, so equal stacks are found by their pcs, and only converted once. */
#include "vm/runtime/go_census.h"

#include <stdlib.h>
#include <sys/param.h>

#include "probes/base/set.h"
#include "probes/base/text.h"
#include "vm/runtime/call_stack.h"
#include "vm/runtime/go_guest.h"

#define MOST_DISTINCT_GOROUTINE_FRAMES 500000
#define MOST_IDS_IN_GROUP 2048

#define LINE_BYTES 64
#define PREFETCHED_LINES 6
#define PREFETCH_DISTANCE_BYTES (UINT64_C(4) * GO_WORD_BYTES) /* in the list */

/* What goroutines must share to be of one group. */
struct likeness {
    uint64_t start_pc, creator_pc, is_cut;
    const char *state;
    uint64_t pcs[TAPVM_MAX_STACK_FRAMES]; /* only those in use are part of the key */
};

struct census {
    tapvm_store *store;
    const struct go_runtime *runtime;
    struct goroutines *result;
    size_t frame_count, distinct_frame_count;

    struct set known; /* each item is a likeness, and then its latest group's index + 1 */
    struct likeness likeness;
    struct go_pcs pcs;
    struct go_stack_frames frames;
};

static tapvm_place suspended_place(const struct census *census, struct go_stack_frame frame)
{
    const struct function *functions = census->store->go.instance->module->functions;
    return (tapvm_place){functions[frame.function].id, frame.offset, TIER_SUSPENDED};
}

/* NULL without memory. */
static struct goroutine_group *add_group(struct census *census)
{
    const struct likeness *likeness = &census->likeness;
    const struct go_program *program = census->runtime->program;
    struct goroutine_group group = {
        .state = likeness->state,
        .is_system = go_is_system_goroutine(census->runtime, likeness->start_pc, likeness->state),
        .is_cut = likeness->is_cut};
    uint32_t creator = go_function_at(program, likeness->creator_pc);
    if (creator != GO_NO_FUNCTION && go_function(program, creator)->role != GO_RT0) {
        uint32_t offset = go_offset_of(program, go_call_pc(likeness->creator_pc));
        group.creator = suspended_place(census, (struct go_stack_frame){creator, offset, 0});
    }
    struct goroutines *result = census->result;
    return ARRAY_PUSH(&result->groups, group) ? &result->groups.items[result->groups.count - 1]
                                              : NULL;
}

static bool add_suspended_group(struct census *census)
{
    struct goroutine_group *group = add_group(census);
    census->frames.count = 0;
    if (!group ||
        !go_stack_add_pcs(census->runtime, census->pcs.items, census->pcs.count, &census->frames) ||
        !ARRAY_RESERVE(&group->frames, census->frames.count))
        return false;
    for (size_t i = 0; i < census->frames.count; i++)
        group->frames.items[group->frames.count++] =
            suspended_place(census, census->frames.items[i]);
    census->distinct_frame_count += census->pcs.count + 1;
    return true;
}

static bool add_suspended(struct census *census, uint64_t g, uint64_t id)
{
    struct likeness *likeness = &census->likeness;
    struct go_stack stack = go_guest_stack(census->store, g);
    likeness->is_cut = go_stack_of_suspended(census->runtime, &stack, TAPVM_MAX_STACK_FRAMES,
                                             &census->pcs) == GO_STACK_TRUNCATED;
    for (size_t i = 0; i < census->pcs.count; i++)
        likeness->pcs[i] = census->pcs.items[i];
    census->frame_count += census->pcs.count;

    size_t key_size = offsetof(struct likeness, pcs) + census->pcs.count * sizeof(uint64_t);
    char *item = set_add(&census->known, likeness, key_size, key_size + sizeof(size_t));
    if (!item)
        return false;
    size_t *number = (size_t *)(item + key_size);
    struct goroutines *result = census->result;
    if (!*number || result->groups.items[*number - 1].ids.count == MOST_IDS_IN_GROUP) {
        if (!add_suspended_group(census))
            return false;
        *number = result->groups.count;
    }
    return ARRAY_PUSH(&result->groups.items[*number - 1].ids, id);
}

/* Between two calls of a library's exports, its goroutine has no frames. */
static bool add_current(struct census *census, struct call_stack *stack, uint64_t id)
{
    struct goroutine_group *group = add_group(census);
    if (!group)
        return false;
    group->is_current = true;
    group->is_cut = stack->is_truncated;
    for (struct call_frame frame; call_stack_next(stack, &frame);) {
        if (group->frames.count == TAPVM_MAX_STACK_FRAMES) {
            group->is_cut = true;
            break;
        }
        if (!ARRAY_PUSH(&group->frames, call_frame_place(frame)))
            return false;
    }
    if (!store_top(census->store))
        group->state = "idle";
    return ARRAY_PUSH(&group->ids, id);
}

/* False for a dead one. */
static bool describe(struct census *census, uint64_t g)
{
    const tapvm_store *store = census->store;
    const struct go_offsets *offsets = census->runtime->offsets;
    struct likeness *likeness = &census->likeness;
    likeness->state =
        go_goroutine_state(census->runtime, (uint32_t)go_guest_word(store, g + offsets->g_status),
                           (uint8_t)go_guest_word(store, g + offsets->g_wait_reason));
    likeness->start_pc = go_guest_word(store, g + offsets->g_start_pc);
    likeness->creator_pc = go_guest_word(store, g + offsets->g_creator_pc);
    return likeness->state != NULL;
}

static void prefetch(const struct census *census, uint64_t address)
{
    __builtin_prefetch(census->store->go.instance->memory_base + (uint32_t)address);
}

/* Much of the pause would be cache misses: each g, and each stack, lies somewhere else. */
static void prefetch_after(const struct census *census, uint64_t item)
{
    const tapvm_store *store = census->store;
    uint64_t far = go_guest_word(store, item + 2 * PREFETCH_DISTANCE_BYTES);
    uint64_t near = go_guest_word(store, item + PREFETCH_DISTANCE_BYTES);
    uint64_t sp = go_guest_word(store, near + GO_G_SAVED_SP);
    for (uint64_t line = 0; line < PREFETCHED_LINES; line++) {
        prefetch(census, far + line * LINE_BYTES);
        prefetch(census, sp + line * LINE_BYTES);
    }
}

static bool has_room(const struct census *census, uint64_t goroutine_count)
{
    return goroutine_count < MOST_LISTED_GOROUTINES &&
           census->frame_count < MOST_LISTED_GOROUTINE_FRAMES &&
           census->distinct_frame_count < MOST_DISTINCT_GOROUTINE_FRAMES;
}

static bool add_all(struct census *census, struct call_stack *stack)
{
    tapvm_store *store = census->store;
    uint32_t id_offset = census->runtime->offsets->g_id;
    uint64_t current = stack->goroutine || !store_top(store) ? go_guest_running(store, false) : 0;
    if (current && describe(census, current) &&
        !add_current(census, stack, go_guest_word(store, current + id_offset)))
        return false;

    uint64_t slice = census->runtime->all_goroutines;
    uint64_t items = go_guest_word(store, slice);
    uint64_t count = go_guest_word(store, slice + GO_WORD_BYTES);
    uint64_t size = memory_bytes(store->go.instance->memory);
    census->result->is_unlisted = !slice || items > size || count > (size - items) / GO_WORD_BYTES;
    if (census->result->is_unlisted)
        return true;
    uint64_t index = 0;
    for (; index < count && has_room(census, index); index++) {
        prefetch_after(census, items + index * GO_WORD_BYTES);
        uint64_t g = go_guest_word(store, items + index * GO_WORD_BYTES);
        if (g && g != current && describe(census, g) &&
            !add_suspended(census, g, go_guest_word(store, g + id_offset)))
            return false;
    }
    census->result->left_out = count - index;
    return true;
}

void go_census_free(struct goroutines *goroutines)
{
    if (!goroutines)
        return;
    for (size_t i = 0; i < goroutines->groups.count; i++) {
        free(goroutines->groups.items[i].frames.items);
        free(goroutines->groups.items[i].ids.items);
    }
    free(goroutines->groups.items);
    free(goroutines);
}

struct goroutines *go_census_take(tapvm_store *store)
{
    uint64_t started_ns = now_ns();
    struct census census = {.store = store,
                            .runtime = go_guest_runtime(store),
                            .result = calloc(1, sizeof(struct goroutines))};
    /* One that is just yielding may not have saved its place yet. */
    bool follows_yield = go_guest_running(store, false) != 0;
    struct call_stack stack = call_stack_open(store, TAPVM_MAX_STACK_FRAMES, follows_yield);
    bool has_memory = census.result && add_all(&census, &stack);
    call_stack_close(&stack);
    set_clear(&census.known);
    free(census.pcs.items);
    free(census.frames.items);
    if (!has_memory) {
        go_census_free(census.result);
        return NULL;
    }
    census.result->taken_ns = now_ns();
    census.result->pause_ns = census.result->taken_ns - started_ns;
    return census.result;
}
