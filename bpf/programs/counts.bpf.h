/* Sums executed instructions by process, by opcode or block, and whatever else a report needs. */
#ifndef BPF_PROGRAMS_COUNTS_BPF_H
#define BPF_PROGRAMS_COUNTS_BPF_H

#include "bpf/programs/common.bpf.h"

#include "bpf/programs/hist.h"
#include "bpf/programs/labels.bpf.h"

const volatile struct hist_needs needs = {};

SUMS(counts, struct hist_key, __u64);

/* Instructions that got no key, since the start. */
__u64 spilled;

static __always_inline bool send_names(const struct hist_key *key, const char *name,
                                       const struct tapvm_usdt_count *detail)
{
    const struct process_key *process = &key->process;
    __u64 id = key->function_id;
    if (needs.source || needs.language)
        send_source_warning(process, id, name);
    return (!needs.function || send_spellings(process, id, name, detail->name)) &&
           (!needs.module || send_name(process, NAME_MODULE, MODULE_OF(id), detail->module)) &&
           (!needs.labels || send_labels(process, detail->module, &key->labels)) &&
           (!needs.source || send_name(process, NAME_SOURCE, id, detail->source)) &&
           (!needs.language || send_name(process, NAME_LANGUAGE, id, detail->language));
}

static __always_inline __u64 needed_part(__u64 id)
{
    if (needs.function || needs.source || needs.language || needs.blocks)
        return id;
    return needs.module ? MODULE_OF(id) << 32 : 0;
}

/* Fills in what all counts of one hit share. False if there is nothing to add. */
static __always_inline bool start_key(struct pt_regs *ctx, __u64 id, const void *detail_address,
                                      struct hist_key *key, struct tapvm_usdt_count *detail)
{
    if (!probe_process(ctx, &key->process))
        return false;
    if (!read_target(detail, sizeof *detail, detail_address)) {
        count_lost();
        return false;
    }
    key->function_id = needed_part(id);
    key->thread = needs.thread ? detail->thread : 0;
    if (needs.labels)
        find_labels(&key->process, detail->module, &key->labels);
    key->tier = needs.tier && detail->tier;
    return true;
}

struct block_walk {
    struct hist_key key;
    const struct tapvm_usdt_block *blocks; /* in the target */
    bool has_names;
};

static long add_block(__u32 index, void *context)
{
    struct block_walk *walk = context;
    struct tapvm_usdt_block block;
    void *sums = current_sums(&counts);
    if (!sums || !read_target(&block, sizeof block, walk->blocks + index)) {
        count_lost();
        return 1;
    }
    struct hist_key key = walk->key;
    key.offset = block.offset;
    key.instructions = block.instructions;

    __u64 zero = 0;
    __u64 *sum = bpf_map_lookup_elem(sums, &key);
    if (!sum && walk->has_names)
        sum = add_key(sums, &key, &zero);
    if (sum)
        __sync_fetch_and_add(sum, block.count);
    else
        __sync_fetch_and_add(&spilled, block.count * block.instructions);
    return 0;
}

PROBE(block__count, const char *name, __u64 id, __u64 length, const struct tapvm_usdt_block *blocks,
      const struct tapvm_usdt_count *detail_address)
{
    struct block_walk walk = {.blocks = blocks};
    struct tapvm_usdt_count detail;
    if (!start_key(ctx, id, detail_address, &walk.key, &detail))
        return 0;
    if (length > TAPVM_USDT_MAX_BLOCKS) {
        fail_for(LOSS_UNREADABLE);
        count_lost();
        return 0;
    }
    walk.has_names = send_names(&walk.key, name, &detail);
    bpf_loop(length, add_block, &walk, 0);
    return 0;
}

#endif
