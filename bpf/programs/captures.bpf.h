/*
 * For programs on the captured__* probes: tests --where, and passes a capture on as an event or as
 * the group that --key and --stack put it in. `detail` is the probe's argument, and `header` the
 * copy of its start that capture_open has made.
 */
#ifndef BPF_PROGRAMS_CAPTURES_BPF_H
#define BPF_PROGRAMS_CAPTURES_BPF_H

#include "bpf/programs/selection.bpf.h"

#include "bpf/programs/text_test.bpf.h"

static __always_inline bool read_value(struct tapvm_usdt_captured *value, const char *detail,
                                       const struct tapvm_usdt_capture *header, __u32 index)
{
    return index < header->value_count &&
           read_target(value, sizeof *value,
                       detail + header->values_offset + index * sizeof *value);
}

__noinline int value_passes(__u64 condition, const struct tapvm_usdt_captured *value, __u64 detail)
{
    if (!value)
        return false;
    __u64 kind = value->kind;
    __u64 rank = kind >= TAPVM_USDT_TEXT
                     ? text_matches(condition, detail + value->offset, value->length, value->is_cut)
                     : rank_of_number(kind, value->bits);
    barrier_var(kind); /* or the verifier may not see the bounds on the registers that are used */
    barrier_var(condition);
    if (condition >= MAX_CONDITIONS || kind >= VALUE_KINDS)
        return false;
    const volatile struct rank_range *range = &capture_settings.tests[condition].by_kind[kind];
    return (rank >= range->least && rank <= range->most) != range->is_inverted;
}

/* Whether the capture is for tapstat's own selection, and passes every condition. */
static __always_inline bool capture_open(const struct process_key *process, const void *detail,
                                         struct tapvm_usdt_capture *header)
{
    if (!read_target(header, sizeof *header, detail)) {
        count_lost();
        return false;
    }
    if (!is_selected(process, header->selection))
        return false;
    for (__u32 i = 0; i < MAX_CONDITIONS && i < capture_settings.condition_count; i++) {
        struct tapvm_usdt_captured value;
        if (!read_value(&value, detail, header, i)) {
            count_lost();
            return false;
        }
        if (!value_passes(i, &value, (__u64)detail))
            return false;
    }
    return true;
}

static __always_inline bool send_capture_in(__u64 room, void *ring, const void *head,
                                            __u64 head_size, const void *detail, __u64 size)
{
    char *record = __builtin_assume_aligned(bpf_ringbuf_reserve(ring, head_size + room, 0), 8);
    if (!record)
        return fail_for(LOSS_RING_FULL);
    barrier_var(size);
    if (size > room || !read_target(record + head_size, size, detail)) {
        bpf_ringbuf_discard(record, 0);
        return false;
    }
    __builtin_memcpy(record, __builtin_assume_aligned(head, 8), head_size);
    bpf_ringbuf_submit(record, 0);
    return true;
}

/* The record is `head`, whose size is a constant multiple of 8, and then the capture. */
static __always_inline bool send_capture(void *ring, const void *head, __u64 head_size,
                                         const void *detail,
                                         const struct tapvm_usdt_capture *header)
{
    __u64 size = header->size;
    if (size <= 128)
        return send_capture_in(128, ring, head, head_size, detail, size);
    if (size <= 512)
        return send_capture_in(512, ring, head, head_size, detail, size);
    if (size <= 2048)
        return send_capture_in(2048, ring, head, head_size, detail, size);
    return send_capture_in(MAX_CAPTURE_BYTES, ring, head, head_size, detail, size);
}

/* Stands for the key and the stack, within one process. */
static __always_inline __u64 capture_group_id(const void *detail,
                                              const struct tapvm_usdt_capture *header)
{
    struct tapvm_usdt_captured key = {};
    if (capture_settings.has_key)
        read_value(&key, detail, header, capture_settings.condition_count);
    __u64 id = hash_word(hash_word(1, header->stack_hash), key.bits);
    return hash_word(id, (__u64)key.label << 24 | key.kind << 16 | key.is_cut << 8 |
                             header->is_stack_cut);
}

/* For a zeroed group in a map. Another CPU may be writing the same there. */
static __always_inline void capture_group_fill(struct capture_group *group, const char *detail,
                                               const struct tapvm_usdt_capture *header)
{
    struct tapvm_usdt_captured key;
    if (capture_settings.has_key &&
        read_value(&key, detail, header, capture_settings.condition_count)) {
        __u64 length = key.length;
        barrier_var(length);
        if (length > sizeof group->text || !read_target(group->text, length, detail + key.offset))
            key.kind = TAPVM_USDT_NULL;
        key.offset = offsetof(struct capture_group, text);
        group->key = key;
        group->capture.value_count = 1;
    }
    __u64 bytes = header->place_count * sizeof(struct tapvm_usdt_place);
    barrier_var(bytes);
    if (bytes <= sizeof group->places &&
        read_target(group->places, bytes, detail + header->places_offset))
        group->capture.place_count = header->place_count;
    group->capture.is_stack_cut = header->is_stack_cut;
    group->capture.values_offset = offsetof(struct capture_group, key);
    group->capture.places_offset = offsetof(struct capture_group, places);
    group->capture.size = sizeof *group;
}

#endif
