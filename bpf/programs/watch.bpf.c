/* Runs after each write to a watched address, and sends the old and new bytes with the stack. */
#include "bpf/programs/stack_walk.bpf.h"

#include "bpf/programs/clock.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} writes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_BREAKPOINTS *MAX_SAMPLED_PROCESSES);
    __type(key, struct host_address);
    __type(value, struct watched_part);
} parts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_BREAKPOINTS *MAX_SAMPLED_PROCESSES);
    __type(key, struct host_address);
    __type(value, struct watched_contents);
} contents SEC(".maps");

/* False for a repeat: one instruction fires each of the range's breakpoints that it hits. */
static __always_inline bool note_write(struct watched_contents *known, struct write_head *write,
                                       const struct watched_contents *now)
{
    __u64 changes = 0;
    for (int i = 0; i < MAX_WATCHED_WORDS; i++) {
        write->old_words[i] = known->words[i];
        write->new_words[i] = now->words[i];
        changes |= known->words[i] ^ now->words[i];
    }
    if (!changes && known->writer_ip == now->writer_ip && !(known->fired_bits & now->fired_bits)) {
        known->fired_bits |= now->fired_bits;
        return false;
    }
    *known = *now;
    return true;
}

static __always_inline bool send_write(struct walk *walk)
{
    __u64 size = sizeof walk->write + record_bytes(&walk->record);
    /* tapstat reads on a timer, which costs the guest less than waking it. */
    bool is_filling = bpf_ringbuf_query(&writes, BPF_RB_AVAIL_DATA) >
                      bpf_ringbuf_query(&writes, BPF_RB_RING_SIZE) / 4;
    barrier_var(size);
    return size <= sizeof walk->write + sizeof walk->record &&
           send_event(&writes, &walk->write, size,
                      is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

SEC("perf_event")
int on_write(struct bpf_perf_event_data *ctx)
{
    struct walk *walk = begin_walk(ctx);
    if (!walk)
        return 0;
    struct host_address key = {walk->record.key.process.pid, ctx->addr};
    const struct watched_part *part = bpf_map_lookup_elem(&parts, &key);
    if (!part)
        return 0;
    struct watched_contents now = {.writer_ip = ctx->regs.rip, .fired_bits = part->bit};
    __u64 bytes = part->bytes;
    barrier_var(bytes);
    key.address = part->start;
    if (bytes > MAX_WATCHED_BYTES || !read_target(now.words, bytes, (void *)key.address)) {
        count_lost();
        return 0;
    }
    struct watched_contents *known = bpf_map_lookup_elem(&contents, &key);
    if (!known) {
        /* tapstat is still attaching, and has not read the first value. This is it. */
        bpf_map_update_elem(&contents, &key, &now, BPF_ANY);
        return 0;
    }
    if (!note_write(known, &walk->write, &now))
        return 0;
    walk->write.time_ns = bpf_ktime_get_ns();
    walk->write.range = part->range;
    walk->is_after_instruction = true;
    walk_stack(walk);
    if (!send_write(walk))
        count_lost();
    return 0;
}
