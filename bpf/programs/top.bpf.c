/* Sums each function's calls and instructions from the batches. */
#include "bpf/programs/common.bpf.h"

#include "bpf/programs/top.h"

SUMS(functions, struct top_key, struct top_counts);

PROBE(function__count, const char *name, __u64 id, __u64 calls, __u64 instructions,
      const struct tapvm_usdt_count *detail)
{
    struct top_key key = {.function_id = id};
    if (!probe_process(ctx, &key.process))
        return 0;
    send_calls_warning(&key.process, id, name);
    struct top_counts zero = {};
    void *sums = current_sums(&functions);
    struct top_counts *counts = sums ? bpf_map_lookup_elem(sums, &key) : NULL;
    if (sums && !counts && send_function(&key.process, id, name))
        counts = add_key(sums, &key, &zero);
    __u32 is_compiled;
    if (!counts || !read_target(&is_compiled, sizeof is_compiled, &detail->tier)) {
        count_lost();
        return 0;
    }
    __sync_fetch_and_add(&counts->calls, calls);
    __sync_fetch_and_add(&counts->instructions, instructions);
    if (is_compiled)
        __sync_fetch_and_add(&counts->compiled_instructions, instructions);
    return 0;
}
