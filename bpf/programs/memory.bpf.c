/* Keeps each module's latest sizes and its pauses, and sums growth and allocation by stack. */
#include "bpf/programs/common.bpf.h"

#include "bpf/programs/log2.bpf.h"
#include "bpf/programs/memory.h"

SUMS(sizes, struct memory_key, struct module_size);
SUMS(growths, struct memory_key, struct growth);
SUMS(heap_sizes, struct memory_key, struct heap_size);
SUMS(heap_collections, struct memory_key, struct collections);
SUMS(allocations, struct memory_key, struct allocation);

/* Growth that got no stack, since the start. */
struct growth_counts spilled;

static const struct growth no_growth;
static const struct collections no_collections;

static __always_inline int keep_size(void *sums, const struct memory_key *key, const char *module,
                                     const void *size)
{
    if (!sums || !send_name(&key->process, NAME_MODULE, key->id, module)) {
        count_lost();
        return 0;
    }
    long result = bpf_map_update_elem(sums, key, size, BPF_ANY);
    if (result != 0) {
        fail_for_update(result);
        count_lost();
    }
    return 0;
}

PROBE(module__state, const char *module, __u64 memory_bytes, __u64 limit_bytes, __u64 code_bytes,
      __u64 id, __u64 instances)
{
    struct memory_key key = {.id = id};
    if (!probe_process(ctx, &key.process))
        return 0;
    struct module_size size = {memory_bytes, limit_bytes, code_bytes, instances};
    void *sums = current_sums(&sizes);
    /* A program frees its instances on the way out, and the size before that is the one to show. */
    if (sums && instances == 0 && bpf_map_lookup_elem(sums, &key))
        return 0;
    return keep_size(sums, &key, module, &size);
}

PROBE(gc__state, const char *module, __u64 heap_bytes, __u64 live_bytes, __u64 limit_bytes,
      __u64 id)
{
    struct memory_key key = {.id = id};
    struct heap_size size = {heap_bytes, live_bytes, limit_bytes};
    return probe_process(ctx, &key.process) &&
           keep_size(current_sums(&heap_sizes), &key, module, &size);
}

PROBE(gc__done, const char *module, __u64 pause_ns, __u64 live_bytes, __u64 freed_bytes,
      const char *name, const struct tapvm_usdt_collection *detail)
{
    struct memory_key key = {};
    if (!probe_process(ctx, &key.process))
        return 0;
    void *sums = current_sums(&heap_collections);
    struct collections *collections = NULL;
    if (sums && read_target(&key.id, sizeof key.id, &detail->module_id) &&
        send_name(&key.process, NAME_MODULE, key.id, module))
        collections = add_key(sums, &key, &no_collections);
    if (!collections) {
        count_lost();
        return 0;
    }
    log2_add(&collections->pauses, pause_ns);
    __sync_fetch_and_add(&collections->freed_bytes, freed_bytes);
    return 0;
}

struct stack_walk {
    const struct tapvm_usdt_stack *stack;
    struct memory_key key;
    struct growth *growth;
    struct allocation *allocation;
    __u64 last_id, kept; /* of an allocation's frames */
    bool has_failed;
};

static __always_inline bool read_frame(struct stack_walk *walk, __u32 index,
                                       struct tapvm_usdt_frame *frame)
{
    walk->has_failed = !read_target(frame, sizeof *frame, &walk->stack->frames[index]);
    return !walk->has_failed;
}

static __always_inline void mix_frame(struct stack_walk *walk, const struct tapvm_usdt_frame *frame)
{
    walk->key.id = hash_word(hash_word(walk->key.id, frame->id), frame->offset);
}

static __always_inline void
keep_frame(struct stack_walk *walk, const struct tapvm_usdt_frame *frame, struct growth_frame *copy)
{
    __u64 file;
    walk->has_failed = !send_function(&walk->key.process, frame->id, frame->name) ||
                       !send_text(&walk->key.process, frame->file, &file);
    if (!walk->has_failed)
        *copy = (struct growth_frame){frame->id, file, frame->line, frame->offset};
}

/* These three are for bpf_loop, which stops at a result of 1. */

static long hash_frame(__u32 index, struct stack_walk *walk)
{
    struct tapvm_usdt_frame frame;
    if (read_frame(walk, index, &frame))
        mix_frame(walk, &frame);
    return walk->has_failed;
}

static long copy_frame(__u64 index, struct stack_walk *walk)
{
    struct tapvm_usdt_frame frame;
    if (read_frame(walk, index, &frame))
        keep_frame(walk, &frame, &walk->growth->frames[index % TAPVM_USDT_MAX_FRAMES]);
    return walk->has_failed;
}

/* It hashes the frame, or copies it once there is an allocation to copy it to. */
static long fold_frame(__u32 index, struct stack_walk *walk)
{
    struct tapvm_usdt_frame frame;
    if (!read_frame(walk, index, &frame) || frame.id == walk->last_id)
        return walk->has_failed;
    walk->last_id = frame.id;
    if (walk->allocation)
        keep_frame(walk, &frame, &walk->allocation->frames[walk->kept % ALLOCATION_FRAMES]);
    else
        mix_frame(walk, &frame);
    return ++walk->kept >= ALLOCATION_FRAMES || walk->has_failed;
}

/* Where to add, or NULL. Two threads that meet a new stack at once copy the same frames. */
static __always_inline struct growth *growth_of(struct stack_walk *walk)
{
    __u64 count;
    void *sums = current_sums(&growths);
    if (!sums || !read_target(&count, sizeof count, &walk->stack->frame_count))
        return NULL;
    if (count == 0 || count > TAPVM_USDT_MAX_FRAMES) {
        fail_for(LOSS_UNREADABLE);
        return NULL;
    }
    bpf_loop(count, hash_frame, walk, 0);
    struct growth *growth = walk->has_failed ? NULL : add_key(sums, &walk->key, &no_growth);
    if (!growth || growth->frame_count > 0)
        return growth;
    walk->growth = growth;
    bpf_loop(count, copy_frame, walk, 0);
    if (walk->has_failed)
        return NULL;
    growth->frame_count = count;
    return growth;
}

PROBE(memory__grow__stack, const char *module, __u64 old_bytes, __u64 new_bytes, __u64 granted,
      const struct tapvm_usdt_stack *stack)
{
    struct stack_walk walk = {.stack = stack};
    /* Growing by nothing is a way to ask for the size. */
    if (new_bytes == old_bytes || !probe_process(ctx, &walk.key.process))
        return 0;
    struct growth *growth = growth_of(&walk);
    struct growth_counts *counts = growth ? &growth->counts : &spilled;
    if (granted) {
        __sync_fetch_and_add(&counts->grown_bytes, new_bytes - old_bytes);
        __sync_fetch_and_add(&counts->grows, 1);
    } else {
        __sync_fetch_and_add(&counts->refused, 1);
    }
    return 0;
}

static const struct allocation no_allocation;

/* As growth_of. `module` and `type` are ids. */
static __always_inline struct allocation *allocation_of(struct stack_walk *walk, __u64 module,
                                                        __u64 type)
{
    __u64 count;
    void *sums = current_sums(&allocations);
    if (!sums || !read_target(&count, sizeof count, &walk->stack->frame_count))
        return NULL;
    count = count < TAPVM_USDT_MAX_FRAMES ? count : TAPVM_USDT_MAX_FRAMES;
    walk->key.id = hash_word(module, type);
    bpf_loop(count, fold_frame, walk, 0);
    struct allocation *allocation =
        walk->has_failed ? NULL : add_key(sums, &walk->key, &no_allocation);
    if (!allocation || allocation->type)
        return allocation;
    walk->allocation = allocation;
    walk->last_id = walk->kept = 0;
    bpf_loop(count, fold_frame, walk, 0);
    if (walk->has_failed)
        return NULL;
    allocation->frame_count = walk->kept;
    allocation->module = module;
    allocation->type = type;
    return allocation;
}

PROBE(gc__allocation__stack, const char *module, const char *type, __u64 bytes,
      __u64 estimated_bytes, __u64 stack_id, const struct tapvm_usdt_stack *stack)
{
    struct stack_walk walk = {.stack = stack};
    if (!probe_process(ctx, &walk.key.process))
        return 0;
    __u64 module_id, type_id;
    struct allocation *allocation = NULL;
    if (send_text(&walk.key.process, module, &module_id) &&
        send_text(&walk.key.process, type, &type_id))
        allocation = allocation_of(&walk, module_id, type_id);
    if (!allocation) {
        count_lost();
        return 0;
    }
    __sync_fetch_and_add(&allocation->counts.bytes, estimated_bytes);
    __sync_fetch_and_add(&allocation->counts.objects, (estimated_bytes + bytes / 2) / bytes);
    __sync_fetch_and_add(&allocation->counts.samples, 1);
    return 0;
}
