/* Reserves and grows linear memories. */
#include "vm/state/linear_memory.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "probes/base/error.h"

#define RESERVED_BYTES ((UINT64_C(1) << 33) + WASM_PAGE_BYTES)

/* Huge pages spare a large heap most of its faults and TLB misses, but would bloat a small one. */
#define SMALL_PAGES_BYTES (UINT64_C(4) << 20)

tapvm_error *memory_init(struct memory *memory, struct wasm_limits limits, uint64_t max_bytes)
{
    uint64_t initial_bytes = (uint64_t)limits.min * WASM_PAGE_BYTES;
    if (initial_bytes > max_bytes)
        return tapvm_error_new(TAPVM_ERROR_LIMIT,
                               "the module starts with %" PRIu64 " bytes of memory, more than the "
                               "limit of %" PRIu64 "; raise the limit",
                               initial_bytes, max_bytes);
    void *base =
        mmap(NULL, RESERVED_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED)
        return error_from_errno("cannot reserve 8 GiB of address space for the guest's memory "
                                "(see `ulimit -v`)");
    uint64_t max_pages = limits.has_max ? limits.max : WASM_MAX_PAGES;
    memory->base = base;
    memory->limit_bytes = MIN(max_pages, max_bytes / WASM_PAGE_BYTES) * WASM_PAGE_BYTES;
    memory->declared = limits;
    madvise(memory->base + SMALL_PAGES_BYTES, RESERVED_BYTES - SMALL_PAGES_BYTES, MADV_HUGEPAGE);
    if (!memory_resize(memory, initial_bytes))
        return error_from_errno("cannot map %" PRIu64 " bytes of guest memory", initial_bytes);
    return NULL;
}

void memory_release(struct memory *memory)
{
    if (memory->base)
        munmap(memory->base, RESERVED_BYTES);
}

bool memory_resize(struct memory *memory, uint64_t new_bytes)
{
    uint64_t old_bytes = memory_bytes(memory);
    if (new_bytes > memory->limit_bytes ||
        (new_bytes > old_bytes &&
         mprotect(memory->base + old_bytes, new_bytes - old_bytes, PROT_READ | PROT_WRITE) != 0))
        return false;
    memory->size_bytes = new_bytes;
    return true;
}

bool memory_is_guard(const struct memory *memory, const void *address)
{
    uint64_t offset = (uintptr_t)address - (uintptr_t)memory->base;
    return offset >= memory_bytes(memory) && offset < RESERVED_BYTES;
}
