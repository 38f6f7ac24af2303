/* Maps the guest stack, and holds both tiers to its limit. */
#include "vm/runtime/stack.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "probes/base/error.h"
#include "vm/code/walk.h"
#include "vm/runtime/trap.h"
#include "vm/state/mapping_pool.h"
#include "vm/state/os_thread.h"

#define FEWEST_STACK_MIB 4
#define MOST_STACK_MIB 16384

#define FIRST_WRITABLE_BYTES ((size_t)1 << 20)
/* For what is written before it is checked: a call's arguments, or deoptimised frames. */
#define SPARE_BYTES ((size_t)256 << 10)

/* With room for the boundaries between tiers, which are not counted. */
static size_t mapped_bytes(const tapvm_store *store)
{
    return store->stack_bytes + store->stack_bytes / 2;
}

static void note_writable(tapvm_store *store, size_t bytes)
{
    store->writable_stack_bytes = bytes;
    store->stack_safe_end = store->stack + MIN(bytes, store->stack_bytes / 8 * 3);
}

/* Only as needed, since writable pages count against `ulimit -d` even while they are untouched. */
static bool make_writable(tapvm_store *store, size_t bytes)
{
    if (bytes <= store->writable_stack_bytes)
        return true;
    bytes = MIN(MAX(bytes, 2 * store->writable_stack_bytes), mapped_bytes(store) - SPARE_BYTES);
    if (mprotect(store->stack, bytes + SPARE_BYTES, PROT_READ | PROT_WRITE) != 0)
        return false;
    note_writable(store, bytes);
    return true;
}

static size_t filled_bytes(const tapvm_store *store)
{
    return (size_t)((char *)free_guest_stack(store) - store->stack);
}

tapvm_error *stack_map(tapvm_store *store, uint64_t limit_bytes)
{
    store->stack_bytes = limit_bytes ? limit_bytes : DEFAULT_STACK_BYTES;
    if (store->stack_bytes < (size_t)FEWEST_STACK_MIB << 20 ||
        store->stack_bytes > (size_t)MOST_STACK_MIB << 20)
        return tapvm_error_new(TAPVM_ERROR_USAGE,
                               "the guest's stack must have from %d MiB to %d GiB",
                               FEWEST_STACK_MIB, MOST_STACK_MIB >> 10);
    store->stack = mapping_pool_take(store->engine->stacks, mapped_bytes(store));
    if (store->stack)
        note_writable(store, FIRST_WRITABLE_BYTES);
    else
        store->stack = mmap(NULL, mapped_bytes(store), PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (store->stack == MAP_FAILED)
        return error_from_errno("cannot map the guest's stack");
    if (!make_writable(store, FIRST_WRITABLE_BYTES)) {
        stack_unmap(store);
        return error_out_of_memory();
    }
    stack_forget_end(store);
    return NULL;
}

void stack_unmap(tapvm_store *store)
{
    /* What is left on it does no harm, since no frame is read before it is written. */
    bool is_small = store->writable_stack_bytes == FIRST_WRITABLE_BYTES;
    mapping_pool_give(is_small ? store->engine->stacks : NULL, store->stack, mapped_bytes(store));
}

void stack_trim(tapvm_store *store)
{
    if (store->has_gone_deep)
        madvise(store->stack, mapped_bytes(store), MADV_DONTNEED);
    store->has_gone_deep = false;
}

struct frame *free_guest_stack(const tapvm_store *store)
{
    struct frame *top = store_top(store);
    if (top && frame_gate(top))
        top = top->caller;
    if (!top)
        return (struct frame *)store->stack;
    return top->function ? (struct frame *)((char *)top + top->function->frame_bytes) : top + 1;
}

/* A quarter of the thread's stack is left for host functions that call back into the guest. */
static uintptr_t native_limit(const tapvm_store *store)
{
    uintptr_t room = store->native_base - MIN(os_thread_stack_limit(), store->native_base);
    return store->native_base -
           MIN(room / 4 * 3, store->stack_bytes / 8 * 5 / STACK_BYTES_PER_NATIVE_BYTE);
}

bool stack_admits_compiled_code(tapvm_store *store)
{
    uintptr_t limit = native_limit(store);
    if (store->native_limit != limit) {
        store->native_limit = limit;
        store_arm(store);
    }
    size_t filled = filled_bytes(store);
    return (uintptr_t)__builtin_frame_address(0) > limit + MOST_NATIVE_FRAME_BYTES &&
           filled < store->stack_bytes / 4 && make_writable(store, filled);
}

/* What the stack would hold if all of it were interpreted. */
static size_t used_bytes(tapvm_store *store)
{
    size_t bytes = 0;
    engine_lock(store->engine);
    for (struct walk walk = walk_from(store_top(store)); walk_next(&walk);)
        bytes += walk.function->frame_bytes;
    engine_unlock(store->engine);
    for (const struct frame *frame = store_top(store); frame; frame = frame->caller) {
        bool is_between_tiers =
            frame_gate(frame) || (!frame->function && frame->caller && frame_gate(frame->caller));
        if (!is_between_tiers && !frame_is_guest(frame))
            bytes += frame->function ? frame->function->frame_bytes : sizeof(*frame);
    }
    return bytes;
}

/* False when the top frame lies past it. */
static bool find_end(tapvm_store *store)
{
    size_t filled = filled_bytes(store);
    if (!make_writable(store, filled))
        return false;
    stack_forget_end(store);
    if (store->stack + filled <= store->stack_end)
        return true;
    store->has_gone_deep = true;
    size_t used = used_bytes(store);
    if (used > store->stack_bytes)
        return false;
    store->stack_end =
        store->stack + MIN(filled + store->stack_bytes - used, store->writable_stack_bytes);
    return true;
}

void stack_check(tapvm_store *store)
{
    if (find_end(store))
        return;
    store_set_top(store, store_top(store)->caller);
    trap_raise(store, TRAP_STACK_EXHAUSTED);
}
