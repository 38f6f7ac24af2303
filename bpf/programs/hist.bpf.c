/* Sums executed instructions: by opcode here, and by block in counts.bpf.h. */
#include "bpf/programs/counts.bpf.h"

/* The usual hit costs one read from the target and two lookups. Names go only with a new key. */
static __always_inline int add(struct pt_regs *ctx, const char *opcode, const char *name, __u64 id,
                               __u32 offset, const void *detail_address, __u64 count)
{
    struct hist_key key = {};
    struct tapvm_usdt_count detail;
    void *sums = current_sums(&counts);
    if (!sums || !start_key(ctx, id, detail_address, &key, &detail))
        return 0;
    key.opcode = (__u64)opcode;
    key.offset = needs.blocks ? offset : 0;
    key.instructions = needs.blocks;

    __u64 zero = 0;
    __u64 *sum = bpf_map_lookup_elem(sums, &key);
    if (!sum && send_name(&key.process, NAME_OPCODE, key.opcode, opcode) &&
        send_names(&key, name, &detail))
        sum = add_key(sums, &key, &zero);
    if (sum)
        __sync_fetch_and_add(sum, count);
    else
        __sync_fetch_and_add(&spilled, count);
    return 0;
}

PROBE(instruction__count, const char *opcode, const char *name, __u64 count, __u64 id,
      const char *tier, const struct tapvm_usdt_count *detail)
{
    return add(ctx, opcode, name, id, 0, detail, count);
}

/* Its detail starts like that of instruction__count. */
PROBE(instruction__enter, const char *opcode, const char *name, __u64 offset, __u64 id,
      __u64 opcode_number, const struct tapvm_usdt_instruction *detail)
{
    return add(ctx, opcode, name, id, offset, detail, 1);
}
