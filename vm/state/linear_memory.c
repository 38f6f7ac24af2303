/* Reserves and grows linear memories. */
#include "vm/state/linear_memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "probes/base/error.h"
#include "vm/state/memory_template.h"

/* Huge pages spare a large heap most of its faults and TLB misses, but would bloat a small one. */
#define SMALL_PAGES_BYTES (UINT64_C(4) << 20)
/* Clearing one takes longer than many requests do. */
#define SHORT_LIVED_SMALL_PAGES_BYTES (UINT64_C(64) << 20)

static uint32_t watcher_count;

void memories_count_watchers(int change)
{
    __atomic_add_fetch(&watcher_count, change, __ATOMIC_SEQ_CST);
}

uint64_t memory_largest_bytes(struct wasm_limits limits)
{
    return limits.is_64_bit ? MEMORY64_MAX_BYTES : (uint64_t)WASM_MAX_PAGES * WASM_PAGE_BYTES;
}

static uint64_t reserved_bytes(struct wasm_limits limits)
{
    return 2 * memory_largest_bytes(limits) + WASM_PAGE_BYTES;
}

static tapvm_error *map(struct memory *memory, const struct memory_template *template)
{
    uint64_t reserved = reserved_bytes(memory->declared);
    memory->base = template ? mapping_pool_take(template->reservations, reserved) : NULL;
    if (memory->base) {
        memory->size_bytes = memory->declared.min * WASM_PAGE_BYTES;
        return NULL;
    }
    void *base =
        mmap(NULL, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED)
        return error_from_errno("cannot reserve %" PRIu64 " GiB of address space for the guest's "
                                "memory (see `ulimit -v`)",
                                reserved >> 30);
    memory->base = base;
    uint64_t small_bytes = template ? SHORT_LIVED_SMALL_PAGES_BYTES : SMALL_PAGES_BYTES;
    madvise(memory->base + small_bytes, reserved - small_bytes, MADV_HUGEPAGE);
    if (template)
        madvise(memory->base, small_bytes, MADV_NOHUGEPAGE);
    if (memory_grow(memory, memory->declared.min) == MEMORY_GROW_FAILED)
        return error_from_errno("cannot map %" PRIu64 " bytes of guest memory",
                                memory->declared.min * WASM_PAGE_BYTES);
    if (template && template->image >= 0 &&
        mmap(memory->base + template->image_start, template->image_bytes, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, template->image, 0) == MAP_FAILED)
        return error_from_errno("cannot map the image of the guest's memory");
    return NULL;
}

/* Returns whether it is as `map` left it. */
static bool renew(const struct memory *memory)
{
    uint64_t first_bytes = memory->declared.min * WASM_PAGE_BYTES, bytes = memory_bytes(memory);
    return memory_template_reset(memory->template, memory->base, first_bytes, bytes) &&
           (bytes == first_bytes ||
            mprotect(memory->base + first_bytes, bytes - first_bytes, PROT_NONE) == 0);
}

tapvm_error *memory_new(struct wasm_limits limits, uint64_t max_bytes,
                        struct memory_template *template, struct memory **made)
{
    uint64_t largest = memory_largest_bytes(limits);
    if (limits.min > largest / WASM_PAGE_BYTES)
        return tapvm_error_new(TAPVM_ERROR_LIMIT,
                               "a memory starts with %" PRIu64
                               " pages, and none can be larger than %" PRIu64 " GiB",
                               limits.min, largest >> 30);
    if (limits.min * WASM_PAGE_BYTES > max_bytes)
        return tapvm_error_new(TAPVM_ERROR_LIMIT,
                               "the module starts with %" PRIu64 " bytes of memory, more than the "
                               "limit of %" PRIu64 "; raise the limit",
                               limits.min * WASM_PAGE_BYTES, max_bytes);
    struct memory *memory = malloc(sizeof(*memory));
    if (!memory)
        return error_out_of_memory();
    uint64_t most_pages = MIN(largest, max_bytes) / WASM_PAGE_BYTES;
    if (limits.has_max)
        most_pages = MIN(most_pages, limits.max);
    *memory = (struct memory){.limit_bytes = most_pages * WASM_PAGE_BYTES,
                              .watchers = &watcher_count,
                              .declared = limits,
                              .references = 1,
                              .growth_lock = PTHREAD_MUTEX_INITIALIZER,
                              .waiters_lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&memory->waiters);
    tapvm_error *error = map(memory, template);
    if (error) {
        memory_release(memory);
        return error;
    }
    memory->template = template;
    *made = memory;
    return NULL;
}

struct memory *memory_retain(struct memory *memory)
{
    memory->references++;
    return memory;
}

void memory_release(struct memory *memory)
{
    if (!memory || --memory->references)
        return;
    if (memory->base)
        mapping_pool_give(memory->template && renew(memory) ? memory->template->reservations : NULL,
                          memory->base, reserved_bytes(memory->declared));
    pthread_mutex_destroy(&memory->growth_lock);
    pthread_mutex_destroy(&memory->waiters_lock);
    free(memory);
}

uint64_t memory_grow(struct memory *memory, uint64_t pages)
{
    pthread_mutex_lock(&memory->growth_lock);
    uint64_t old_bytes = memory_bytes(memory);
    bool is_granted = pages <= (memory->limit_bytes - old_bytes) / WASM_PAGE_BYTES &&
                      (!pages || mprotect(memory->base + old_bytes, pages * WASM_PAGE_BYTES,
                                          PROT_READ | PROT_WRITE) == 0);
    if (is_granted)
        memory->size_bytes = old_bytes + pages * WASM_PAGE_BYTES;
    pthread_mutex_unlock(&memory->growth_lock);
    return is_granted ? old_bytes : MEMORY_GROW_FAILED;
}

bool memory_is_guard(const struct memory *memory, const void *address)
{
    uint64_t offset = (uintptr_t)address - (uintptr_t)memory->base;
    /* Another thread may have grown a shared memory since the fault. */
    return offset < reserved_bytes(memory->declared) &&
           (memory->declared.is_shared || offset >= memory_bytes(memory));
}
