/* Keeps each module's latest size, and sums growth by the guest stack that asked for it. */
#include "bpf/programs/common.bpf.h"

#include "bpf/programs/memory.h"

SUMS(sizes, struct memory_key, struct module_size);
SUMS(growths, struct memory_key, struct growth);

/* Growth that got no stack, since the start. */
struct growth_counts spilled;

static const struct growth no_growth;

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
    if (!sums || !send_name(&key.process, NAME_MODULE, id, module)) {
        count_lost();
        return 0;
    }
    long result = bpf_map_update_elem(sums, &key, &size, BPF_ANY);
    if (result != 0) {
        fail_for_update(result);
        count_lost();
    }
    return 0;
}

struct stack_walk {
    const struct tapvm_usdt_stack *stack;
    struct memory_key key;
    struct growth *growth;
    bool has_failed;
};

static __always_inline bool read_frame(struct stack_walk *walk, __u32 index,
                                       struct tapvm_usdt_frame *frame)
{
    walk->has_failed = !read_target(frame, sizeof *frame, &walk->stack->frames[index]);
    return !walk->has_failed;
}

/* These two are for bpf_loop, which stops at a result of 1. */

static long hash_frame(__u32 index, struct stack_walk *walk)
{
    struct tapvm_usdt_frame frame;
    if (read_frame(walk, index, &frame))
        walk->key.id = hash_word(hash_word(walk->key.id, frame.id), frame.offset);
    return walk->has_failed;
}

static long copy_frame(__u64 index, struct stack_walk *walk)
{
    struct tapvm_usdt_frame frame;
    __u64 file;
    walk->has_failed = !read_frame(walk, index, &frame) ||
                       !send_function(&walk->key.process, frame.id, frame.name) ||
                       !send_text(&walk->key.process, frame.file, &file);
    if (walk->has_failed)
        return 1;
    walk->growth->frames[index % TAPVM_USDT_MAX_FRAMES] =
        (struct growth_frame){frame.id, file, frame.line, frame.offset};
    return 0;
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
