/*
 * Walks the guest stack of a thread that a perf event has stopped at any instruction.
 * docs/control-channel.md describes the walk. A bad pointer only ends it.
 */
#ifndef BPF_PROGRAMS_STACK_WALK_BPF_H
#define BPF_PROGRAMS_STACK_WALK_BPF_H

#include "bpf/programs/common.bpf.h"

#include "bpf/programs/goroutine.bpf.h"
#include "bpf/programs/profile.h"
#include "bpf/programs/watch.h"
#include "probes/core/sampled_stack.h"
#include "vm/stack_layout.h"

#include <linux/bpf_perf_event.h>

/* Boundaries, gates and the runtime's own frames take steps and no room. */
#define MAX_STEPS (8 * MAX_SAMPLED_FRAMES)
#define CELL_BYTES 4

/* The processes to sample, by pid. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_SAMPLED_PROCESSES);
    __type(key, __u32);
    __type(value, struct stack_layout);
} layouts SEC(".maps");

struct walk {
    struct stack_layout layout;
    struct pt_regs user;
    __u64 top;
    __u64 frame; /* the next guest frame; 0 at the end */

    /* Within a gate */
    __u64 link;  /* the next frame pointer */
    __u64 entry; /* the one at which its compiled frames end; 0 outside a gate */

    /* Within the frame chains of other languages */
    struct sampled_stack chain;
    __u64 next_chain;
    __u64 chains_end; /* those that began further out on the native stack are left for later */

    bool is_after_instruction; /* as at a breakpoint, which fires when the write is done */

    struct stack_scan scan;
    struct write_head write; /* for a program that sends one before the record */
    struct stack_record record;
};

/* Unlike a probe's program, this one runs in an interrupt, so it has its CPU to itself. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct walk);
} walks SEC(".maps");

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct thread_struct {
    unsigned long fsbase;
};
struct task_struct___with_thread {
    struct thread_struct thread;
};
#pragma clang attribute pop

static __always_inline struct walk *this_walk(void)
{
    __u32 slot = 0;
    return bpf_map_lookup_elem(&walks, &slot);
}

/* 0 if it cannot be read. */
static __always_inline __u64 word_at(__u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof word, (void *)address);
    return word;
}

static __always_inline void mix(struct stack_record *record, __u64 word)
{
    record->key.hash = hash_word(record->key.hash, word);
}

static __noinline void add_frame(struct stack_record *record, __u64 id, __u64 address)
{
    __u64 count = record->frame_count;
    if (count >= MAX_SAMPLED_FRAMES) {
        record->is_truncated = true;
        return;
    }
    record->frames[count] = (struct sampled_frame){id, address};
    record->frame_count = count + 1;
    mix(record, id);
    mix(record, address);
}

static __always_inline bool is_compiled(const struct walk *walk, __u64 address)
{
    return address >= walk->layout.code_start && address < walk->layout.code_end;
}

/* The call lies before the address that it returns to, and may come from another source line. */
static __always_inline void add_return(struct walk *walk, __u64 address)
{
    if (is_compiled(walk, address))
        add_frame(&walk->record, FRAME_COMPILED, address - 1);
}

/* x86-64 instructions, as the low bytes of a word. */
#define PUSH_RBP 0x55
#define MOV_RSP_TO_RBP 0xe58948
#define POP_RBP 0x5d
#define RET 0xc3
#define VZEROUPPER 0x77f8c5

static __always_inline bool is_indirect_jump(__u32 code)
{
    bool has_rex_prefix = (code & 0xf0) == 0x40;
    return ((has_rex_prefix ? code >> 8 : code) & 0x38ff) == 0x20ff;
}

/*
 * Compiled code makes its frame in its first two instructions, and after popping rbp it only
 * returns or tail-calls. This gives the return address in those places, and 0 in all others.
 */
static __always_inline __u64 unlinked_return_of_compiled(const struct pt_regs *user)
{
    __u64 code = word_at(user->rip);
    if ((code & 0xffffff) == MOV_RSP_TO_RBP)
        return word_at(user->rsp + sizeof(__u64));
    __u32 before = word_at(user->rip - 4);
    bool has_popped = (before >> 8 == VZEROUPPER ? (__u8)before : before >> 24) == POP_RBP;
    if ((code & 0xffffff) == VZEROUPPER)
        code >>= 24;
    else if ((__u8)code == PUSH_RBP)
        return word_at(user->rsp);
    bool is_leaving = (__u8)code == RET || (has_popped && is_indirect_jump(code));
    return is_leaving ? word_at(user->rsp) : 0;
}

/* The same for a stub or helper, whose C compiler may have put its prologue anywhere. */
static __always_inline __u64 unlinked_return_of_runtime(const struct pt_regs *user)
{
    bool is_aligned_as_on_entry = user->rsp % 16 == 8;
    if (is_aligned_as_on_entry)
        return word_at(user->rsp);
    return word_at(user->rsp) == user->rbp ? word_at(user->rsp + sizeof(__u64)) : 0;
}

/* While a function has no frame, rbp is its caller's, and following it would miss that caller. */
static __always_inline void start_from_registers(struct walk *walk)
{
    const struct pt_regs *user = &walk->user;
    walk->link = user->rbp;
    if (is_compiled(walk, user->rip)) {
        add_frame(&walk->record, FRAME_COMPILED, user->rip - walk->is_after_instruction);
        add_return(walk, unlinked_return_of_compiled(user));
    } else if (user->rbp < walk->entry) {
        add_return(walk, unlinked_return_of_runtime(user));
    }
}

static __always_inline void enter_gate(struct walk *walk, __u64 gate)
{
    walk->entry = word_at(gate + walk->layout.gate_entry);
    walk->link = word_at(gate + walk->layout.gate_exit);
    if (!walk->link && gate == walk->top)
        start_from_registers(walk);
}

static __always_inline void step_in_gate(struct walk *walk)
{
    __u64 link[2]; /* the caller's frame pointer, and a return address */
    if (walk->link < walk->entry && !bpf_probe_read_user(link, sizeof link, (void *)walk->link)) {
        add_return(walk, link[1]);
        walk->link = link[0];
        return;
    }
    /* With no frame yet, the thread is entering or leaving: the replaced frame still counts. */
    bool is_replaced = walk->record.frame_count > 0;
    if (is_replaced && walk->link != walk->entry)
        add_frame(&walk->record, FRAME_BROKEN, 0);
    if (is_replaced)
        walk->frame = word_at(walk->frame + walk->layout.frame_caller);
    walk->entry = 0;
}

static __always_inline void add_host_call(struct walk *walk, __u64 name)
{
    __u64 name_id;
    if (send_text(&walk->record.key.process, (const char *)name, &name_id))
        add_frame(&walk->record, FRAME_HOST, name_id);
    else
        add_frame(&walk->record, FRAME_BROKEN, 0);
}

static __always_inline void step_to_caller(struct walk *walk)
{
    const struct stack_layout *layout = &walk->layout;
    __u64 frame = walk->frame;
    if (bpf_probe_read_user(&walk->frame, sizeof frame, (void *)(frame + layout->frame_caller))) {
        add_frame(&walk->record, FRAME_BROKEN, 0);
        return;
    }
    __u64 function = word_at(frame + layout->frame_function);
    if (!function)
        return;
    if (function == layout->gate_function) {
        enter_gate(walk, frame);
        return;
    }
    __u64 id = word_at(function + layout->function_id);
    if (id) {
        /* A handler has its ip and its frame in these registers. What it calls does not. */
        bool is_in_handler = frame == walk->top && frame == walk->user.rsi;
        __u64 ip = is_in_handler ? walk->user.rdi + CELL_BYTES : word_at(frame + layout->frame_ip);
        add_frame(&walk->record, id, ip);
        return;
    }
    add_host_call(walk, word_at(function + layout->host_function_name));
}

/* Returns 1 to end the loop. */
static long step(__u32 index, void *unused)
{
    struct walk *walk = this_walk();
    if (!walk || walk->record.is_truncated || (!walk->frame && !walk->entry))
        return 1;
    if (walk->entry)
        step_in_gate(walk);
    else
        step_to_caller(walk);
    return 0;
}

/* False if it is further out than `chains_end`. */
static __always_inline bool enter_chain(struct walk *walk)
{
    if (bpf_probe_read_user(&walk->chain, sizeof walk->chain, (void *)walk->next_chain))
        add_frame(&walk->record, FRAME_BROKEN, 0);
    if (walk->chain.native_stack > walk->chains_end)
        return false;
    walk->next_chain = walk->chain.outer;
    if (walk->chain.host_call)
        add_host_call(walk, walk->chain.host_call);
    if (walk->chain.top)
        walk->frame = word_at(walk->chain.top);
    else
        add_frame(&walk->record, FRAME_BROKEN, 0);
    return true;
}

/* Returns 1 to end the loop. */
static long step_in_chains(__u32 index, void *unused)
{
    struct walk *walk = this_walk();
    if (!walk || walk->record.is_truncated)
        return 1;
    __u64 frame = walk->frame;
    if (!frame)
        return !walk->next_chain || !enter_chain(walk);
    const struct sampled_stack *chain = &walk->chain;
    if (bpf_probe_read_user(&walk->frame, sizeof frame, (void *)(frame + chain->frame_caller))) {
        add_frame(&walk->record, FRAME_BROKEN, 0);
        return 0;
    }
    __u64 function = word_at(frame + chain->frame_function);
    if (function)
        add_frame(&walk->record, word_at(function + chain->function_id) ?: FRAME_BROKEN,
                  word_at(frame + chain->frame_position));
    return 0;
}

static __always_inline void walk_chains(struct walk *walk, __u64 end)
{
    walk->frame = 0;
    walk->chains_end = end;
    if (walk->next_chain && bpf_loop(MAX_STEPS, step_in_chains, NULL, 0) == MAX_STEPS)
        walk->record.is_truncated = true;
}

static long step_in_goroutine(__u32 index, void *unused)
{
    struct walk *walk = this_walk();
    return !walk || !scan_chunk(&walk->scan, &walk->record);
}

static __always_inline void walk_stack(struct walk *walk)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct stack_layout *layout = &walk->layout;
    __u64 thread = BPF_CORE_READ((struct task_struct___with_thread *)task, thread.fsbase);
    __u64 activation = layout->thread_activation ? word_at(thread + layout->thread_activation) : 0;
    walk->next_chain = layout->thread_chain ? word_at(thread + layout->thread_chain) : 0;
    if (!activation && !walk->next_chain)
        bpf_get_current_comm(walk->record.thread_name, THREAD_NAME_SIZE);
    /* One language may call another. An activation lies on the native stack, which grows down. */
    walk_chains(walk, activation ?: ~0ULL);
    if (!activation)
        return;
    /* The interrupt's own registers are the kernel's if it came during a system call or a fault. */
    bpf_probe_read_kernel(&walk->user, sizeof walk->user, (void *)bpf_task_pt_regs(task));
    __u64 store = word_at(activation + layout->activation_store);
    walk->top = word_at(store + layout->store_top);
    walk->record.is_collecting =
        layout->store_is_collecting && word_at(store + layout->store_is_collecting);
    walk->frame = walk->top;
    walk->entry = 0;
    if (bpf_loop(MAX_STEPS, step, NULL, 0) == MAX_STEPS)
        walk->record.is_truncated = true;
    walk_chains(walk, ~0ULL);
    if (layout->store_goroutines &&
        find_goroutine(&walk->scan, store + layout->store_goroutines, &walk->record.goroutine))
        bpf_loop(MAX_SCANNED_BYTES / CHUNK_BYTES, step_in_goroutine, NULL, 0);
}

/* NULL in a process that is not sampled. */
static __always_inline struct walk *begin_walk(struct bpf_perf_event_data *ctx)
{
    struct process_key process;
    if (!current_process(&process))
        return NULL;
    const struct stack_layout *layout = bpf_map_lookup_elem(&layouts, &process.pid);
    struct walk *walk = this_walk();
    if (!layout || !walk)
        return NULL;
    struct stack_record *record = &walk->record;
    __builtin_memset(record, 0, offsetof(struct stack_record, frames));
    record->key.process = process;
    record->thread = current_thread();
    record->is_in_kernel = (long)ctx->regs.rip < 0;
    walk->layout = *layout;
    return walk;
}

/* Without its unused frames. */
static __always_inline __u64 record_bytes(const struct stack_record *record)
{
    return offsetof(struct stack_record, frames) +
           (__u64)record->frame_count * sizeof(struct sampled_frame) +
           record->word_count * WORD_BYTES;
}

#endif
