/*
 * Notes what a sample in Go needs for its goroutine's true stack. The sizes of Go's frames are not
 * known here, so it keeps every word of the stack that could be a return address, and the VM later
 * finds the true ones among them.
 */
#ifndef BPF_PROGRAMS_GOROUTINE_BPF_H
#define BPF_PROGRAMS_GOROUTINE_BPF_H

#include "bpf/programs/common.bpf.h"

#include "bpf/programs/profile.h"
#include "vm/stack_layout.h"

#define WORD_BYTES 8
#define CHUNK_WORDS 64
#define CHUNK_BYTES (CHUNK_WORDS * WORD_BYTES)

struct stack_scan {
    struct goroutine_layout layout;
    __u64 start; /* the address of the word below SP */
    __u64 chunk[CHUNK_WORDS];
};

static __always_inline __u64 guest_word(const struct goroutine_layout *layout, __u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof word, (void *)(layout->memory + (__u32)address));
    return word;
}

/* False if the store has no Go instance. */
static __always_inline bool find_goroutine(struct stack_scan *scan, __u64 layout_address,
                                           struct sampled_goroutine *goroutine)
{
    const struct goroutine_layout *layout = &scan->layout;
    if (bpf_probe_read_user(&scan->layout, sizeof *layout, (void *)layout_address) ||
        !layout->memory)
        return false;
    goroutine->first_id = layout->first_id;
    __u64 g = 0, sp = 0;
    bpf_probe_read_user(&g, sizeof(__u32), (void *)layout->g);
    bpf_probe_read_user(&sp, sizeof(__u32), (void *)layout->sp);
    __u64 m = g ? guest_word(layout, g + layout->g_m) : 0;
    g = m ? guest_word(layout, m + layout->m_current_g) : 0;
    if (!g)
        return true;
    __u64 top = guest_word(layout, g + layout->g_stack + WORD_BYTES);
    if (sp < guest_word(layout, g + layout->g_stack) || sp >= top)
        sp = guest_word(layout, g + layout->g_saved);
    goroutine->id = guest_word(layout, g + layout->g_id);
    goroutine->saved_pc = guest_word(layout, g + layout->g_saved + WORD_BYTES);
    /* A stack of which nothing is known, if SP is in neither place. */
    goroutine->stack_bytes = sp < WORD_BYTES || sp >= top ? 1 : top - sp + WORD_BYTES;
    scan->start = layout->memory + (__u32)(sp - WORD_BYTES);
    return true;
}

/* Scans the next chunk, which lies within one page. False at the end. */
static __always_inline bool scan_chunk(struct stack_scan *scan, struct stack_record *record)
{
    struct sampled_goroutine *goroutine = &record->goroutine;
    __u64 done = goroutine->known_bytes;
    __u64 size = (goroutine->stack_bytes - done) & -WORD_BYTES;
    __u64 to_boundary = CHUNK_BYTES - (scan->start + done) % CHUNK_BYTES;
    if (size > to_boundary)
        size = to_boundary;
    barrier_var(size);
    if (size == 0 || size > CHUNK_BYTES || record->word_count > MAX_SAMPLED_WORDS - CHUNK_WORDS)
        return false;
    __builtin_memset(scan->chunk, 0, CHUNK_BYTES);
    /* It gives zeros for a page that was never touched, which holds no return address. */
    bpf_probe_read_user(scan->chunk, size, (void *)(scan->start + done));
    goroutine->known_bytes = done + size;
    __u64 pc_start = scan->layout.pc_start, pc_count = scan->layout.pc_end - pc_start;
#pragma clang loop unroll(disable)
    for (__u64 i = 0; i < CHUNK_WORDS; i++) {
        if (scan->chunk[i] - pc_start >= pc_count)
            continue;
        __u64 word = scan->chunk[i] << SAMPLED_WORD_INDEX_BITS | (done / WORD_BYTES + i);
        __u64 at = 2 * (__u64)record->frame_count + record->word_count;
        barrier_var(at);
        if (at >= sizeof record->words / WORD_BYTES)
            return false;
        record->words[at] = word;
        record->word_count++;
        record->key.hash = hash_word(record->key.hash, word);
    }
    return goroutine->known_bytes < goroutine->stack_bytes;
}

#endif
