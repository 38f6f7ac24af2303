/*
 * Block counters, and their collection into counts of blocks and opcodes.
 *
 * Counters only rise, and only their own thread writes them. A collection reads those of the
 * functions that have had counting code, and reports how far each rose since the last one.
 *
 * A server frees an instance after each request, and to report each would cost it a probe's hit
 * for every opcode of every function. So the counters of one stay behind as its thread's *heir*,
 * later ones are added to those, and the next collection reports and frees them.
 */
#include "probes/core/counters.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/fork_guard.h"
#include "probes/core/block_weights.h"
#include "probes/core/listing.h"
#include "probes/core/misuse.h"
#include "probes/core/tracer.h"

#define TIER_COUNT 2
/* Clearing this much costs less than mapping it. */
#define MOST_UNMAPPED_BYTES ((size_t)32 << 10)
#define MOST_HEIRS 256 /* of one unit */
/* Counters that are freed less often than this are collected at once. */
#define BRIEF_LIFE_NS NS_PER_S

/* What ran of a function's interrupted blocks. */
struct remnant {
    uint64_t calls;
    ARRAY(struct block_count) blocks;
};

struct function_state {
    uint64_t seen_sum;                 /* of its `seen`, to tell at half the cost that it is idle */
    _Atomic(struct remnant *) remnant; /* changed under remnant_lock */
};

struct tier_counters {
    uint64_t *raised;
    uint64_t *seen; /* as of the last collection */
    struct function_state *functions;
};

/* Guarded by the instrumenter's `collecting`, but for `raised` and the remnants. */
struct tapvm_counters {
    tapvm_unit *unit;
    tapvm_counters *next;
    uint32_t thread;
    bool is_heir, was_collected;
    uint64_t counting_spell; /* when they were made; 0 for all but WebAssembly */
    void *mapping;           /* holds every array of both tiers */
    size_t mapping_bytes;
    struct tier_counters tiers[TIER_COUNT];
    pthread_mutex_t remnant_lock;
    struct fork_guard fork_guard;
    atomic_uint remnant_count;
    uint64_t partial_instructions; /* of all remnants ever; like `raised`, its own thread's */
};

void tapvm_function_begin_counting(tapvm_function *function)
{
    if (function->has_body)
        function->unit->counted_functions[function->index / 64] |= UINT64_C(1)
                                                                   << (function->index % 64);
}

static void *map_arrays(size_t bytes)
{
    if (bytes <= MOST_UNMAPPED_BYTES)
        return calloc(1, bytes);
    void *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    /* They are raised sparsely: a huge page would make one counter cost 2 MB. */
    madvise(mapping, bytes, MADV_NOHUGEPAGE);
    return mapping;
}

static void unmap_arrays(void *arrays, size_t bytes)
{
    if (bytes <= MOST_UNMAPPED_BYTES)
        free(arrays);
    else
        munmap(arrays, bytes);
}

static size_t tier_bytes_of(const tapvm_unit *unit)
{
    return 2 * sizeof(uint64_t) * unit->counter_count +
           ((size_t)unit->most_functions + 1) * sizeof(struct function_state);
}

static void *obtain_arrays(tapvm_unit *unit)
{
    for (size_t i = 0; i < MOST_SPARE_ARRAYS; i++) {
        void *spare = unit->spare_arrays[i] ? atomic_exchange(&unit->spare_arrays[i], NULL) : NULL;
        if (spare)
            return spare;
    }
    return map_arrays(TIER_COUNT * tier_bytes_of(unit));
}

tapvm_error *tapvm_counters_new_with_array(tapvm_unit *unit, uint32_t thread, uint64_t *compiled,
                                           tapvm_counters **counters)
{
    *counters = NULL;
    size_t array_bytes = unit->counter_count * sizeof(uint64_t);
    size_t tier_bytes = tier_bytes_of(unit);
    size_t mapping_bytes = TIER_COUNT * tier_bytes;
    char *mapping = obtain_arrays(unit);
    if (!mapping)
        return error_from_errno("cannot reserve %zu bytes for the counters of %s", mapping_bytes,
                                unit->name);

    tapvm_counters *made = malloc(sizeof *made);
    if (!made) {
        unmap_arrays(mapping, mapping_bytes);
        return error_out_of_memory();
    }
    *made = (tapvm_counters){
        .unit = unit,
        .next = unit->counters,
        .thread = thread,
        .counting_spell = compiled ? unit->instrumenter->counting_spell : 0,
        .mapping = mapping,
        .mapping_bytes = mapping_bytes,
        .remnant_lock = PTHREAD_MUTEX_INITIALIZER,
        .fork_guard.mutex = &made->remnant_lock,
    };
    fork_guard_add(&made->fork_guard);
    for (size_t tier = 0; tier < TIER_COUNT; tier++) {
        char *start = mapping + tier * tier_bytes;
        made->tiers[tier] = (struct tier_counters){
            .raised = (uint64_t *)start,
            .seen = (uint64_t *)(start + array_bytes),
            .functions = (struct function_state *)(start + 2 * array_bytes),
        };
    }
    if (compiled)
        made->tiers[TAPVM_COMPILED].raised = compiled;
    /* Without a lock, so that a thread that starts to count never waits for a collection. */
    while (!atomic_compare_exchange_weak(&unit->counters, &made->next, made))
        continue;
    *counters = made;
    return NULL;
}

tapvm_error *tapvm_counters_new(tapvm_unit *unit, uint32_t thread, tapvm_counters **counters)
{
    return tapvm_counters_new_with_array(unit, thread, NULL, counters);
}

uint64_t *tapvm_counters_array(tapvm_counters *counters, tapvm_tier tier)
{
    return counters->tiers[tier].raised;
}

/* NULL if it cannot be built now. The counters keep their values for a later try. */
static const struct listing *listing_or_null(tapvm_function *function)
{
    const struct listing *listing;
    tapvm_error_free(listing_of(function, &listing));
    return listing;
}

static void add_to_remnant(struct remnant *remnant, uint32_t offset, uint32_t instructions)
{
    for (size_t i = 0; i < remnant->blocks.count; i++) {
        struct block_count *block = &remnant->blocks.items[i];
        if (block->offset == offset && block->instructions == instructions) {
            block->count++;
            return;
        }
    }
    (void)ARRAY_PUSH(&remnant->blocks, (struct block_count){offset, instructions, 1});
}

void tapvm_counters_add_partial(tapvm_counters *counters, tapvm_function *function, tapvm_tier tier,
                                uint32_t offset, bool began)
{
    const struct listing *listing = listing_or_null(function);
    uint32_t stop;
    if (!listing)
        return;
    if (!listing_find(listing, offset, &stop)) {
        if (function->unit->counter_owners)
            misuse_note(function->unit->instrumenter,
                        usage_error("%s+0x%x: tapvm_counters_add_partial got an offset at which no "
                                    "instruction starts",
                                    tapvm_function_name(function), offset));
        return;
    }
    uint32_t block = listing_block_of(listing, stop);
    uint32_t start = listing->block_starts[block];
    struct function_state *state = &counters->tiers[tier].functions[function->index];
    tapvm_function_begin_counting(function);
    counters->partial_instructions += stop + began - start;

    pthread_mutex_lock(&counters->remnant_lock);
    if (!state->remnant) {
        state->remnant = calloc(1, sizeof(struct remnant));
        counters->remnant_count += state->remnant != NULL;
    }
    struct remnant *remnant = state->remnant;
    if (remnant) {
        remnant->calls += block == listing->call_block;
        if (stop + began > start)
            add_to_remnant(remnant, listing->offsets[start], stop + began - start);
    }
    pthread_mutex_unlock(&counters->remnant_lock);
}

bool tapvm_counters_add_up(const tapvm_counters *counters, uint64_t *instructions)
{
    *instructions += counters->partial_instructions;
    return block_weights_add(counters->unit, counters->tiers[TAPVM_INTERPRETED].raised,
                             counters->tiers[TAPVM_COMPILED].raised, instructions);
}

/* Adds a block to the instrumenter's scratch, which has room for it. */
static void add_block(tapvm_instrumenter *instrumenter, const struct listing *listing,
                      uint32_t start, uint32_t instructions, uint64_t runs)
{
    instrumenter->block_counts.items[instrumenter->block_counts.count++] =
        (struct block_count){listing->offsets[start], instructions, runs};
    for (uint32_t i = start; i < start + instructions; i++)
        instrumenter->opcode_sums[listing->opcodes[i]] += runs;
}

/* Adds its blocks, and returns its calls. Without memory it stays for a later try. */
static uint64_t take_remnant(tapvm_counters *counters, struct function_state *state,
                             const struct listing *listing)
{
    if (!state->remnant)
        return 0;
    tapvm_instrumenter *instrumenter = counters->unit->instrumenter;
    struct remnant *remnant = NULL;
    pthread_mutex_lock(&counters->remnant_lock);
    if (ARRAY_RESERVE(&instrumenter->block_counts,
                      instrumenter->block_counts.count + state->remnant->blocks.count)) {
        remnant = atomic_exchange(&state->remnant, NULL);
        counters->remnant_count--;
    }
    pthread_mutex_unlock(&counters->remnant_lock);
    if (!remnant)
        return 0;
    for (size_t i = 0; i < remnant->blocks.count; i++) {
        const struct block_count *block = &remnant->blocks.items[i];
        uint32_t start;
        /* It may be of code that has been relisted since. */
        if (listing_find(listing, block->offset, &start) &&
            block->instructions <= listing->instruction_count - start)
            add_block(instrumenter, listing, start, block->instructions, block->count);
    }
    uint64_t calls = remnant->calls;
    free(remnant->blocks.items);
    free(remnant);
    return calls;
}

static uint64_t sum_of(const uint64_t *raised, uint32_t count)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < count; i++)
        sum += __atomic_load_n(&raised[i], __ATOMIC_RELAXED);
    return sum;
}

/*
 * Adds the function's blocks that ran, and returns its calls. `links` may be NULL.
 * From the last block back, so that each passes its runs on to the one that it is linked to.
 */
static uint64_t take_blocks(const struct tier_counters *tier, struct function_state *state,
                            const struct listing *listing, const uint32_t *links,
                            tapvm_instrumenter *instrumenter)
{
    const uint64_t *raised = tier->raised + listing->first_counter;
    uint64_t *seen = tier->seen + listing->first_counter;
    uint64_t calls = 0;
    state->seen_sum = 0;
    for (uint32_t block = listing->block_count; block-- > 0;) {
        uint64_t value = __atomic_load_n(&raised[block], __ATOMIC_RELAXED);
        uint64_t runs = value - seen[block];
        state->seen_sum += value;
        if (runs == 0)
            continue;
        seen[block] = value;
        if (links && links[block] != block)
            seen[links[block]] -= runs;
        if (block == listing->call_block)
            calls = runs;
        uint32_t start = listing->block_starts[block], end = listing->block_starts[block + 1];
        if (end > start)
            add_block(instrumenter, listing, start, end - start, runs);
        else if (block == 0)
            instrumenter->block_counts.items[instrumenter->block_counts.count++] =
                (struct block_count){TAPVM_WHOLE_FUNCTION, 0, runs};
    }
    return calls;
}

/* Moves `opcode_sums` into the first half of `opcode_counts`. */
static size_t list_opcodes(tapvm_instrumenter *instrumenter)
{
    size_t listed = 0;
    for (size_t i = 0; i < instrumenter->language.opcode_count; i++) {
        uint64_t count = instrumenter->opcode_sums[i];
        if (count == 0)
            continue;
        instrumenter->opcode_sums[i] = 0;
        instrumenter->opcode_counts[listed++] =
            (tapvm_opcode_count){&instrumenter->language.opcodes[i], count};
    }
    return listed;
}

static void deliver(tapvm_instrumenter *instrumenter, const tapvm_counts *all)
{
    if (instrumenter->misuse)
        return;
    tapvm_opcode_count *selected =
        instrumenter->opcode_counts + instrumenter->language.opcode_count;
    struct walk walk;
    ROSTER_FOREACH(tapvm_tracer, tracer, &walk, &all->function->tracers, HEARS_COUNTS,
                   instrumenter_newest(instrumenter)) {
        tapvm_counts counts = *all;
        counts.opcodes = selected;
        counts.opcode_count = 0;
        for (size_t i = 0; i < all->opcode_count; i++)
            if (tracer_selects_opcode(tracer, all->opcodes[i].opcode))
                selected[counts.opcode_count++] = all->opcodes[i];
        if (counts.calls || counts.opcode_count)
            tracer->options.on_counts(tracer->options.data, &counts);
    }
}

const struct block_count *counts_by_block(const tapvm_counts *counts, size_t *length)
{
    const tapvm_instrumenter *instrumenter = counts->function->unit->instrumenter;
    *length = instrumenter->block_counts.count;
    return instrumenter->block_counts.items;
}

static void collect_function(tapvm_counters *counters, tapvm_function *function,
                             const struct listing *listing, tapvm_tier tier)
{
    const struct tier_counters *arrays = &counters->tiers[tier];
    struct function_state *state = &arrays->functions[function->index];
    if (!state->remnant &&
        sum_of(arrays->raised + listing->first_counter, listing->block_count) == state->seen_sum)
        return;

    tapvm_instrumenter *instrumenter = counters->unit->instrumenter;
    const uint32_t *links = NULL;
    if (tier == TAPVM_COMPILED && instrumenter->runtime.compiled_links) {
        links = instrumenter->runtime.compiled_links(counters->unit->data, function->index);
        if (!links)
            return;
    }
    instrumenter->block_counts.count = 0;
    if (!ARRAY_RESERVE(&instrumenter->block_counts, listing->block_count))
        return;
    uint64_t calls = take_blocks(arrays, state, listing, links, instrumenter);
    calls += take_remnant(counters, state, listing);
    tapvm_counts counts = {
        .function = function,
        .thread = counters->thread,
        .tier = tier,
        .calls = calls,
        .opcodes = instrumenter->opcode_counts,
        .opcode_count = list_opcodes(instrumenter),
    };
    deliver(instrumenter, &counts);
}

static void collect(tapvm_counters *counters)
{
    tapvm_unit *unit = counters->unit;
    counters->was_collected = true;
    for (tapvm_tier tier = 0; unit->counter_owners && tier < TIER_COUNT; tier++)
        misuse_check_counters(unit, counters->tiers[tier].raised);
    for (size_t word = 0; word < BITSET_WORDS(unit->function_count); word++) {
        for (uint64_t bits = unit->counted_functions[word]; bits; bits &= bits - 1) {
            tapvm_function *function = &unit->functions[word * 64 + __builtin_ctzll(bits)];
            const struct listing *listing = listing_or_null(function);
            for (tapvm_tier tier = 0; listing && tier < TIER_COUNT; tier++)
                collect_function(counters, function, listing, tier);
        }
    }
}

void counters_collect_function(tapvm_function *function)
{
    for (tapvm_counters *counters = function->unit->counters; counters; counters = counters->next)
        for (tapvm_tier tier = 0; function_is_counted(function) && tier < TIER_COUNT; tier++)
            collect_function(counters, function, function->listing, tier);
}

void counters_restart_function(tapvm_function *function)
{
    const struct listing *listing = function->listing;
    for (tapvm_counters *counters = function->unit->counters; counters; counters = counters->next) {
        for (struct tier_counters *tier = counters->tiers; tier < counters->tiers + TIER_COUNT;
             tier++) {
            uint64_t sum = 0;
            for (uint32_t i = 0; i < listing->block_count; i++) {
                uint32_t counter = listing->first_counter + i;
                tier->seen[counter] = __atomic_load_n(&tier->raised[counter], __ATOMIC_RELAXED);
                sum += tier->seen[counter];
            }
            tier->functions[function->index].seen_sum = sum;
        }
    }
}

static void unlink_counters(tapvm_counters *counters)
{
    tapvm_counters *previous = counters;
    if (atomic_compare_exchange_strong(&counters->unit->counters, &previous, counters->next))
        return;
    while (previous->next != counters)
        previous = previous->next;
    previous->next = counters->next;
}

/* The next function from `*index` on for which the counters may hold something, or NULL. */
static const struct listing *next_that_ran(const tapvm_counters *counters, uint32_t *index)
{
    tapvm_unit *unit = counters->unit;
    bool has_whole_calls =
        counters->counting_spell && counters->counting_spell == unit->instrumenter->counting_spell;
    while (*index < unit->function_count) {
        uint64_t bits = unit->counted_functions[*index / 64] >> *index % 64;
        if (!bits) {
            *index = (*index / 64 + 1) * 64;
            continue;
        }
        *index += (uint32_t)__builtin_ctzll(bits);
        tapvm_function *function = &unit->functions[(*index)++];
        if (has_whole_calls &&
            block_weights_rule_out(function, counters->tiers[TAPVM_INTERPRETED].raised,
                                   counters->tiers[TAPVM_COMPILED].raised))
            continue;
        const struct listing *listing = listing_or_null(function);
        if (listing)
            return listing;
    }
    return NULL;
}

/* While counting, to clear what ran costs a server less than to fault in fresh pages. */
static bool keep_arrays(const tapvm_counters *counters)
{
    if (!counters->counting_spell || counters->was_collected ||
        counters->mapping_bytes <= MOST_UNMAPPED_BYTES)
        return false;
    uint64_t *raised = counters->tiers[TAPVM_INTERPRETED].raised;
    const struct listing *listing;
    for (uint32_t index = 0; (listing = next_that_ran(counters, &index));) {
        uint64_t *own = raised + listing->first_counter;
        if (sum_of(own, listing->block_count))
            memset(own, 0, listing->block_count * sizeof *own);
    }
    for (size_t i = 0; i < MOST_SPARE_ARRAYS; i++)
        if (atomic_compare_exchange_strong(&counters->unit->spare_arrays[i], &(void *){NULL},
                                           counters->mapping))
            return true;
    return false;
}

static void destroy(tapvm_counters *counters)
{
    pthread_mutex_destroy(&counters->remnant_lock);
    if (!keep_arrays(counters))
        unmap_arrays(counters->mapping, counters->mapping_bytes);
    free(counters);
}

static void collect_and_free_heir(tapvm_counters *heir)
{
    collect(heir);
    unlink_counters(heir);
    destroy(heir);
}

static bool collect_unit(void *data, tapvm_unit *unit)
{
    (void)data;
    for (tapvm_counters *counters = unit->counters, *next; counters; counters = next) {
        next = counters->next;
        if (counters->is_heir)
            collect_and_free_heir(counters);
        else
            collect(counters);
    }
    return true;
}

void counters_collect_all(tapvm_instrumenter *instrumenter)
{
    if (instrumenter->runtime.settle_counters)
        instrumenter->runtime.settle_counters(instrumenter->engine);
    instrumenter_visit_units(instrumenter, collect_unit, NULL);
}

/* While nobody counts there is nothing to do: the next tracer to attach drops what is stale. */
void tapvm_instrumenter_collect(tapvm_instrumenter *instrumenter)
{
    lock_take(&instrumenter->collecting, LOCK_COLLECTING);
    if (instrumenter->counting_tracers)
        counters_collect_all(instrumenter);
    lock_release(&instrumenter->collecting, LOCK_COLLECTING);
}

void tapvm_counters_move(tapvm_counters *counters, uint32_t thread)
{
    if (thread == counters->thread)
        return;
    tapvm_instrumenter *instrumenter = counters->unit->instrumenter;
    lock_take(&instrumenter->collecting, LOCK_COLLECTING);
    if (instrumenter->counting_tracers)
        collect(counters);
    counters->thread = thread;
    lock_release(&instrumenter->collecting, LOCK_COLLECTING);
}

/* Adds what no collection has seen. An heir keeps its `seen`, and so moves all. */
static void hand_down(const tapvm_counters *counters, tapvm_tier tier, uint64_t *to)
{
    const struct tier_counters *from = &counters->tiers[tier];
    bool has_seen = counters->was_collected && !counters->is_heir;
    const struct listing *listing;
    for (uint32_t index = 0; (listing = next_that_ran(counters, &index));)
        for (uint32_t i = listing->first_counter; i < listing->first_counter + listing->block_count;
             i++)
            if (from->raised[i])
                to[i] += from->raised[i] - (has_seen ? from->seen[i] : 0);
}

/* The compiled tier's array may be its former owner's, but its own mapping has room for one. */
static void become_heir(tapvm_counters *counters)
{
    counters->is_heir = true;
    struct tier_counters *compiled = &counters->tiers[TAPVM_COMPILED];
    uint64_t *own = compiled->seen - counters->unit->counter_count;
    if (compiled->raised != own)
        hand_down(counters, TAPVM_COMPILED, own);
    compiled->raised = own;
}

/* False if it has to be collected now. */
static bool bequeath(tapvm_counters *counters)
{
    tapvm_unit *unit = counters->unit;
    uint64_t last_ns = unit->counters_freed_ns;
    unit->counters_freed_ns = coarse_now_ns();
    if (unit->instrumenter->impatient_tracers > 0 || unit->counter_owners ||
        unit->counters_freed_ns - last_ns > BRIEF_LIFE_NS)
        return false;
    size_t heir_count = 0;
    for (tapvm_counters *heir = unit->counters; heir; heir = heir->next) {
        heir_count += heir->is_heir;
        if (!heir->is_heir || heir->thread != counters->thread)
            continue;
        for (tapvm_tier tier = 0; tier < TIER_COUNT; tier++)
            hand_down(counters, tier, heir->tiers[tier].raised);
        return true;
    }
    if (heir_count < MOST_HEIRS)
        become_heir(counters);
    return counters->is_heir;
}

void tapvm_counters_free(tapvm_counters *counters)
{
    if (!counters)
        return;
    tapvm_instrumenter *instrumenter = counters->unit->instrumenter;
    /* Without remnants nobody takes their lock again, and an heir has none. */
    bool has_remnants = counters->remnant_count > 0;
    if (!has_remnants)
        fork_guard_remove(&counters->fork_guard);
    lock_take(&instrumenter->collecting, LOCK_COLLECTING);
    /* Collecting is also what frees the remnants. */
    if (has_remnants || (instrumenter->counting_tracers && !bequeath(counters)))
        collect(counters);
    bool is_kept = counters->is_heir;
    if (!is_kept)
        unlink_counters(counters);
    lock_release(&instrumenter->collecting, LOCK_COLLECTING);
    if (has_remnants)
        fork_guard_remove(&counters->fork_guard);
    if (!is_kept)
        destroy(counters);
}

void counters_forget_unit(tapvm_unit *unit)
{
    lock_take(&unit->instrumenter->collecting, LOCK_COLLECTING);
    for (tapvm_counters *counters = unit->counters, *next; counters; counters = next) {
        next = counters->next;
        if (counters->is_heir)
            collect_and_free_heir(counters);
    }
    lock_release(&unit->instrumenter->collecting, LOCK_COLLECTING);
    for (size_t i = 0; i < MOST_SPARE_ARRAYS; i++)
        if (unit->spare_arrays[i])
            unmap_arrays(unit->spare_arrays[i], TIER_COUNT * tier_bytes_of(unit));
}
