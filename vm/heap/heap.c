/*
 * Allocation and sweeping, for a mark-and-sweep collector that moves nothing.
 *
 * The heap is one range of addresses, cut into blocks. A block holds cells of one size class, or
 * is part of a large object. A collection only marks, in a bitmap apart from the objects. The sweep
 * is lazy: allocation goes through each block once, and takes every stretch of unmarked cells as a
 * run, from which code allocates by moving a pointer. So a dead object is never touched.
 *
 * Since nothing moves and stacks are read conservatively, compiled code needs no stack maps, and
 * changing tiers needs nothing of the collector.
 */
#include "vm/heap/heap.h"

#include <sys/param.h>
#include <tapvm/runtime.h>

#include "vm/heap/heap_events.h"
#include "vm/heap/marking.h"

#define DEFAULT_LIMIT_BYTES (UINT64_C(4) << 30)
/* Whatever the store's limit, there is room for an exception that says that memory ran out. */
#define LOWEST_LIMIT_BYTES (UINT64_C(1) << 20)
#define HIGHEST_LIMIT_BYTES (UINT64_C(1) << 40)

/* Between collections the heap grows by what is live, and a small one by more, in these bounds. */
#define LEAST_GROWTH_BYTES (UINT64_C(4) << 20)
#define MOST_EXTRA_GROWTH_BYTES (UINT64_C(48) << 20)
#define EXTRA_GROWTH_FACTOR 4

/* With less than this part of the limit free, a guest would do little but collect. */
#define LEAST_FREE_PART 32

#define POISON_BYTE 0xdc

#define OWN_TYPE(own_form)                                                                         \
    {                                                                                              \
        .form = (own_form), .supertypes = { [SUPERTYPES_ALWAYS_THERE - 1] = NULL }                 \
    }
static const struct defined_type host_box_type = OWN_TYPE(HOST_BOX_FORM);
static const struct defined_type i31_box_type = OWN_TYPE(I31_BOX_FORM);
static const struct defined_type exception_type = OWN_TYPE(EXCEPTION_FORM);

static uint64_t figure(const _Atomic uint64_t *place)
{
    return atomic_load_explicit(place, memory_order_relaxed);
}

static void set_figure(_Atomic uint64_t *place, uint64_t value)
{
    atomic_store_explicit(place, value, memory_order_relaxed);
}

static void note_allocated(struct heap *heap, uint64_t bytes)
{
    set_figure(&heap->figures.allocated_bytes, figure(&heap->figures.allocated_bytes) + bytes);
    set_figure(&heap->figures.size_bytes,
               (uint64_t)heap->space->resident_blocks * HEAP_BLOCK_BYTES);
}

static uint64_t limit_beside(const tapvm_store *store, uint64_t memory_bytes)
{
    if (store->max_memory_bytes == UINT64_MAX)
        return DEFAULT_LIMIT_BYTES;
    uint64_t room = store->max_memory_bytes - MIN(memory_bytes, store->max_memory_bytes);
    return MIN(MAX(room, LOWEST_LIMIT_BYTES), HIGHEST_LIMIT_BYTES);
}

uint64_t heap_limit_bytes(const tapvm_store *store)
{
    uint64_t most = 0;
    const tapvm_instance *instance =
        store->max_memory_bytes == UINT64_MAX ? NULL : store->instances;
    for (; instance; instance = store->holds_component ? NULL : instance->next)
        most = MAX(most, instance_memory_bytes(instance));
    return limit_beside(store, most);
}

static uint32_t take_blocks(tapvm_store *store, uint64_t count, bool wants_zeros)
{
    struct heap *heap = &store->heap;
    uint64_t limit_bytes = heap_limit_bytes(store);
    set_figure(&heap->figures.limit_bytes, limit_bytes);
    if (!heap->owner)
        heap->owner = heap_find_owner(store);
    return space_take_blocks(heap->space, count, limit_bytes / HEAP_BLOCK_BYTES, wants_zeros);
}

/* A run may be a single cell, so this looks for tracers only once in a block's worth of them. */
static bool is_sampled(tapvm_store *store)
{
    struct heap_space *space = store->heap.space;
    uint64_t allocated_bytes = figure(&store->heap.figures.allocated_bytes);
    if (TAPVM_PROBES && allocated_bytes >= space->look_at_bytes) {
        space->look_at_bytes = allocated_bytes + HEAP_BLOCK_BYTES;
        space->is_sampled = tapvm_is_heard(store->engine->instrumenter, TAPVM_EVENTS_ALLOCATIONS);
    }
    return space->is_sampled;
}

static uint32_t count_marks(const struct heap_space *space, uint32_t block)
{
    uint32_t count = 0;
    for (size_t i = 0; i < MARK_WORDS_OF_A_BLOCK; i++) {
        uint64_t word = space->marks[(size_t)block * MARK_WORDS_OF_A_BLOCK + i];
        count += word ? (uint32_t)__builtin_popcountll(word) : 0;
    }
    return count;
}

static uint64_t bytes_of_each(const struct heap_block *block)
{
    return block->use == BLOCK_LARGE ? (uint64_t)block->span * HEAP_BLOCK_BYTES : block->cell_bytes;
}

/* Frees the blocks that have nothing live, and lists those that have room, lowest first. */
static void sort_blocks(struct heap *heap)
{
    struct heap_space *space = heap->space;
    uint64_t live_bytes = 0, live_objects = 0;
    memset(space->unswept, 0xff, sizeof(space->unswept));
    space->first_free = space->first_free_span = 0;
    for (uint32_t i = space->block_count; i-- > 0;) {
        struct heap_block *block = &space->blocks[i];
        if (block->use == BLOCK_FREE || block->use == BLOCK_CONTINUED)
            continue;
        uint32_t count = count_marks(space, i);
        live_objects += count;
        live_bytes += count * bytes_of_each(block);
        block->is_full = false;
        if (!count) {
            space->used_blocks -= block->span;
            for (uint32_t freed = 0; freed < block->span; freed++)
                block[freed].use = BLOCK_FREE;
        } else if (block->use == BLOCK_OF_CELLS && count < HEAP_BLOCK_BYTES / block->cell_bytes) {
            block->next = space->unswept[block->size_class];
            space->unswept[block->size_class] = i;
        }
    }
    set_figure(&heap->figures.live_bytes, live_bytes);
    set_figure(&heap->figures.live_objects, live_objects);
}

/* So that a test fails at once where a reference was missed. */
static void poison_dead_objects(const struct heap *heap)
{
    const struct heap_space *space = heap->space;
    for (uint32_t i = 0; i < space->block_count; i++) {
        const struct heap_block *block = &space->blocks[i];
        if (block->use != BLOCK_OF_CELLS && block->use != BLOCK_LARGE)
            continue;
        size_t bytes = MIN(bytes_of_each(block), HEAP_BLOCK_BYTES);
        for (size_t at = 0; at + bytes <= HEAP_BLOCK_BYTES; at += bytes) {
            char *place = block_start(space, i) + at;
            if (!is_marked(space->new_marks, granule_of(space, place)) &&
                space_object_around(heap, (uintptr_t)place))
                memset(place, POISON_BYTE, bytes);
        }
    }
}

static void drop_runs(struct heap *heap)
{
    for (unsigned i = 0; i < HEAP_LARGE_CLASS; i++) {
        size_t unused_bytes = (uintptr_t)heap->runs[i].end - (uintptr_t)heap->runs[i].next;
        note_allocated(heap, heap->space->run_bytes[i] - unused_bytes);
        if (heap->space->sample_distances[i])
            heap->space->sample_distances[i] += (uint32_t)unused_bytes / heap_cell_bytes(i);
        heap->runs[i] = (struct heap_run){0};
        heap->space->run_bytes[i] = 0;
    }
}

static void plan_growth(struct heap *heap, uint64_t marked_bytes)
{
    uint64_t growth = MAX(MAX(marked_bytes, LEAST_GROWTH_BYTES),
                          MIN(EXTRA_GROWTH_FACTOR * marked_bytes, MOST_EXTRA_GROWTH_BYTES));
    heap->space->collect_at_bytes = figure(&heap->figures.allocated_bytes) + growth;
    space_release_blocks(heap->space, 2 * growth / HEAP_BLOCK_BYTES);
    note_allocated(heap, 0);
}

static bool collect(tapvm_store *store)
{
    struct heap *heap = &store->heap;
    struct heap_space *space = heap->space;
    uint64_t root_bytes;
    if (!mark_reachable(store, &root_bytes))
        return false;
    if (store->engine->collects_always)
        poison_dead_objects(heap);
    uint64_t *old_marks = space->marks;
    space->marks = space->new_marks;
    space->new_marks = old_marks;
    drop_runs(heap);
    sort_blocks(heap);
    plan_growth(heap, figure(&heap->figures.live_bytes) + root_bytes);
    return true;
}

bool heap_collect(tapvm_store *store)
{
    struct heap *heap = &store->heap;
    struct heap_space *space = heap->space;
    if (!space || !space->block_count)
        return true;
    uint64_t started_ns = now_ns(), old_live_bytes = figure(&heap->figures.live_bytes);
    heap->is_collecting = true;
    bool has_collected = collect(store);
    heap->is_collecting = false;
    if (!has_collected)
        return false;
    uint64_t allocated_bytes = figure(&heap->figures.allocated_bytes);
    uint64_t used_bytes = old_live_bytes + allocated_bytes - space->collected_at_bytes;
    space->collected_at_bytes = allocated_bytes;
    if (TAPVM_PROBES)
        report_collection(store, now_ns() - started_ns,
                          used_bytes - figure(&heap->figures.live_bytes));
    return true;
}

bool heap_leaves_room(tapvm_store *store, uint64_t memory_bytes)
{
    struct heap_space *space = store->heap.space;
    uint64_t most_blocks = limit_beside(store, memory_bytes) / HEAP_BLOCK_BYTES;
    if (!space || space->resident_blocks <= most_blocks)
        return true;
    if (space->used_blocks > most_blocks)
        heap_collect(store);
    space_release_blocks(space, 0);
    note_allocated(&store->heap, 0);
    return space->used_blocks <= most_blocks;
}

/* The offset in the block of the first granule from `offset` on that is marked, or of its end. */
static uint32_t next_mark(const struct heap_space *space, uint32_t block, uint32_t offset)
{
    const uint64_t *words = &space->marks[(size_t)block * MARK_WORDS_OF_A_BLOCK];
    uint32_t granule = offset / HEAP_GRANULE_BYTES;
    for (uint64_t mask = UINT64_MAX << (granule % 64), i = granule / 64; i < MARK_WORDS_OF_A_BLOCK;
         i++, mask = UINT64_MAX)
        if (words[i] & mask)
            return (uint32_t)(64 * i + (unsigned)__builtin_ctzll(words[i] & mask)) *
                   HEAP_GRANULE_BYTES;
    return HEAP_BLOCK_BYTES;
}

/* Takes the block's first run from `offset` on, or else notes that the block is full. */
static bool find_run(struct heap_space *space, uint32_t block, uint32_t offset,
                     struct heap_run *run)
{
    char *start = block_start(space, block);
    uint32_t bytes = space->blocks[block].cell_bytes, end = HEAP_BLOCK_BYTES / bytes * bytes;
    while (offset < end && is_marked(space->marks, granule_of(space, start + offset)))
        offset += bytes;
    if (offset == end) {
        space->blocks[block].is_full = true;
        return false;
    }
    uint32_t marked = roundup(next_mark(space, block, offset), bytes);
    *run = (struct heap_run){start + offset, start + MIN(marked, end)};
    return true;
}

/* A run's first cell is taken at once, so the byte before its end is always in its block. */
static bool refill(tapvm_store *store, unsigned size_class, struct heap_run *run)
{
    struct heap_space *space = store->heap.space;
    if (run->end) {
        uint32_t block = (uint32_t)((size_t)(run->end - 1 - space->base) / HEAP_BLOCK_BYTES);
        if (find_run(space, block, (uint32_t)(run->end - block_start(space, block)), run))
            return true;
    }
    uint32_t block = space->unswept[size_class];
    if (block != NO_HEAP_BLOCK) {
        space->unswept[size_class] = space->blocks[block].next;
        return find_run(space, block, 0, run);
    }
    block = take_blocks(store, 1, false);
    if (block == NO_HEAP_BLOCK)
        return false;
    space->blocks[block] = (struct heap_block){.span = 1,
                                               .cell_bytes = (uint16_t)heap_cell_bytes(size_class),
                                               .use = BLOCK_OF_CELLS,
                                               .size_class = (uint8_t)size_class,
                                               .is_resident = true};
    return find_run(space, block, 0, run);
}

static void *take_large(tapvm_store *store, uint64_t bytes, bool wants_zeros)
{
    struct heap *heap = &store->heap;
    uint64_t span = howmany(bytes, HEAP_BLOCK_BYTES);
    uint32_t first = take_blocks(store, span, wants_zeros);
    if (first == NO_HEAP_BLOCK)
        return NULL;
    heap->space->blocks[first].use = BLOCK_LARGE;
    heap->space->blocks[first].span = (uint32_t)span;
    note_allocated(heap, span * HEAP_BLOCK_BYTES);
    if (is_sampled(store))
        sample_large_object(store, span * HEAP_BLOCK_BYTES);
    return block_start(heap->space, first);
}

static void *take_cell(struct heap_run *run, unsigned size_class, uint64_t bytes, bool wants_zeros)
{
    char *place = run->next;
    run->next += heap_cell_bytes(size_class);
    return wants_zeros ? memset(place, 0, bytes) : place;
}

static void *take(tapvm_store *store, unsigned size_class, uint64_t bytes, bool wants_zeros)
{
    struct heap *heap = &store->heap;
    if (size_class == HEAP_LARGE_CLASS)
        return take_large(store, bytes, wants_zeros);
    struct heap_run *run = &heap->runs[size_class];
    if (!refill(store, size_class, run))
        return NULL;
    if (store->engine->collects_always)
        run->end = run->next + heap_cell_bytes(size_class);
    note_allocated(heap, heap->space->run_bytes[size_class]);
    if (is_sampled(store))
        sample_run(store, size_class);
    heap->space->run_bytes[size_class] = (uint32_t)(run->end - run->next);
    return take_cell(run, size_class, bytes, wants_zeros);
}

static void *allocate_slowly(tapvm_store *store, unsigned size_class, uint64_t bytes,
                             bool wants_zeros)
{
    struct heap *heap = &store->heap;
    if (!heap->space) {
        heap->space = space_new(limit_beside(store, 0));
        if (!heap->space)
            return NULL;
        plan_growth(heap, 0);
    }
    bool is_due = store->engine->collects_always ||
                  figure(&heap->figures.allocated_bytes) + bytes > heap->space->collect_at_bytes;
    void *object = is_due ? NULL : take(store, size_class, bytes, wants_zeros);
    if (object)
        return object;
    uint64_t limit = heap_limit_bytes(store);
    if (bytes > limit || !heap_collect(store) ||
        figure(&heap->figures.live_bytes) > limit - limit / LEAST_FREE_PART)
        return NULL;
    return take(store, size_class, bytes, wants_zeros);
}

void *heap_allocate(tapvm_store *store, uint64_t bytes, bool wants_zeros)
{
    unsigned size_class = heap_class_for(bytes);
    struct heap_run *run = &store->heap.runs[size_class];
    if (run->next == run->end)
        return allocate_slowly(store, size_class, bytes, wants_zeros);
    return take_cell(run, size_class, bytes, wants_zeros);
}

struct array *heap_new_array(tapvm_store *store, const struct defined_type *type, uint32_t length,
                             bool wants_zeros)
{
    struct array *array =
        heap_allocate(store, sizeof(*array) + (uint64_t)length * type->fields->bytes, wants_zeros);
    if (array)
        *array = (struct array){.type = type, .length = length};
    return array;
}

struct box *heap_new_box(tapvm_store *store, unsigned form, uint64_t bits)
{
    struct box *box = heap_allocate(store, sizeof(*box), false);
    if (box)
        *box = (struct box){form == HOST_BOX_FORM ? &host_box_type : &i31_box_type, bits};
    return box;
}

struct exception *heap_new_exception(tapvm_store *store, const tapvm_signature *signature,
                                     size_t extra_bytes)
{
    /* Cells whose size is a multiple of a slot's are aligned as slots are. */
    size_t slots = signature->parameter_count + howmany(extra_bytes, sizeof(union slot));
    struct exception *exception =
        heap_allocate(store, sizeof(*exception) + slots * sizeof(union slot), true);
    if (exception)
        *exception = (struct exception){.type = &exception_type, .signature = signature};
    return exception;
}

struct object *heap_object_at(const tapvm_store *store, uint64_t address)
{
    struct object *object = space_object_around(&store->heap, address);
    return (uintptr_t)object == address ? object : NULL;
}

void heap_free(tapvm_store *store)
{
    space_free(store->heap.space);
}
