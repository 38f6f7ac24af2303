/* Sums executed instructions by process, opcode and whatever else the report needs. */
#include "bpf/programs/common.bpf.h"

#include "bpf/programs/hist.h"

const volatile struct hist_needs needs = {};

SUMS(counts, struct hist_key, __u64);

/* Instructions that got no key, since the start. */
__u64 spilled;

static __always_inline bool send_names(const struct hist_key *key, const char *opcode,
                                       const char *name, const struct tapvm_usdt_count *detail)
{
    const struct process_key *process = &key->process;
    __u64 id = key->function_id;
    if (needs.source || needs.language)
        send_source_warning(process, id, name);
    return send_name(process, NAME_OPCODE, key->opcode, opcode) &&
           (!needs.function || send_spellings(process, id, name, detail->name)) &&
           (!needs.module || send_name(process, NAME_MODULE, MODULE_OF(id), detail->module)) &&
           (!needs.source || send_name(process, NAME_SOURCE, id, detail->source)) &&
           (!needs.language || send_name(process, NAME_LANGUAGE, id, detail->language));
}

static __always_inline __u64 needed_part(__u64 id)
{
    if (needs.function || needs.source || needs.language)
        return id;
    return needs.module ? MODULE_OF(id) << 32 : 0;
}

/* The usual hit costs one read from the target and two lookups. Names go only with a new key. */
static __always_inline int add(struct pt_regs *ctx, const char *opcode, const char *name, __u64 id,
                               const void *detail_address, __u64 count)
{
    struct hist_key key = {};
    if (!probe_process(ctx, &key.process))
        return 0;
    struct tapvm_usdt_count detail;
    void *sums = current_sums(&counts);
    if (!sums || !read_target(&detail, sizeof detail, detail_address)) {
        count_lost();
        return 0;
    }
    key.function_id = needed_part(id);
    key.thread = needs.thread ? detail.thread : 0;
    key.tier = needs.tier && detail.tier;
    key.opcode = detail.opcode;

    __u64 zero = 0;
    __u64 *sum = bpf_map_lookup_elem(sums, &key);
    if (!sum && send_names(&key, opcode, name, &detail))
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
    return add(ctx, opcode, name, id, detail, count);
}

/* Its detail starts like that of instruction__count. */
PROBE(instruction__enter, const char *opcode, const char *name, __u64 offset, __u64 id,
      __u64 opcode_number, const struct tapvm_usdt_instruction *detail)
{
    return add(ctx, opcode, name, id, detail, 1);
}
