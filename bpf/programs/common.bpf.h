/*
 * The kernel side of tapstat's core: who fired a probe, names, sums and losses. Every program
 * includes this first. It needs nothing newer than Linux 6.1.
 *
 * A probe's program can be preempted by another on the same CPU, so per-CPU data is no safer than
 * shared data: add atomically, and keep scratch space on the stack.
 */
#ifndef BPF_PROGRAMS_COMMON_BPF_H
#define BPF_PROGRAMS_COMMON_BPF_H

#include "bpf/programs/common.h"

#include <asm-generic/errno-base.h>
#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <stdbool.h>
#include <stddef.h>
#include <tapvm/usdt.h>

#define BPF_USDT_MAX_SPEC_CNT MAX_LINKS
#define BPF_USDT_MAX_IP_CNT 1 /* used only by kernels before 5.15 */
#include <bpf/bpf_core_read.h>
#include <bpf/usdt.bpf.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Defines the program that tapstat attaches to tapvm:NAME. Trailing arguments may be left out. */
#define PROBE(name, ...) SEC("usdt") int BPF_USDT(name, __VA_ARGS__)

const volatile struct core_settings core_settings SEC(".rodata.core") = {};
struct core_counters core_counters SEC(".data.core") = {};

/* For an event that a full ring or map, or a bad pointer, kept from the report. */
static __always_inline void count_lost(void)
{
    __sync_fetch_and_add(&core_counters.lost, 1);
}

/* Records why something is about to be lost, or to go to "(other)". Always false. */
static __always_inline bool fail_for(enum loss_cause cause)
{
    __sync_fetch_and_add(&core_counters.failures[cause], 1);
    return false;
}

/* The same for what an update of a hash map returned. Linux 6.1 leaves that an int. */
static __always_inline bool fail_for_update(int result)
{
    return result == -E2BIG ? fail_for(LOSS_MAP_FULL) : fail_for(LOSS_MAP_REFUSED);
}

static __always_inline bool read_target(void *copy, __u32 size, const void *address)
{
    return bpf_probe_read_user(copy, size, address) == 0 || fail_for(LOSS_UNREADABLE);
}

static __always_inline bool send_event(void *ring, void *event, __u64 size, __u64 flags)
{
    return bpf_ringbuf_output(ring, event, size, flags) == 0 || fail_for(LOSS_RING_FULL);
}

/*
 * Copies a string from the target. Gives its size with the NUL, at most `room`, or an error below
 * 0. Linux 6.1 gives 0 for an empty string, where later kernels give 1.
 */
static __always_inline long read_text(void *copy, __u32 room, const void *text)
{
    long size = bpf_probe_read_user_str(copy, room, text);
    if (size < 0)
        fail_for(LOSS_UNREADABLE);
    return size == 0 ? 1 : size;
}

/* Processes */

/* Only the members read here. libbpf finds their offsets in the running kernel. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
    unsigned int inum;
};
struct pid_namespace {
    struct ns_common ns;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    unsigned int level;
    struct upid numbers[1];
};
struct task_struct {
    int tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    __u64 start_time;
    __u64 self_exec_id;
};
#pragma clang attribute pop

#define MAX_PID_NAMESPACE_LEVEL 32

/* 0 if the task has none there. bpf_get_ns_current_pid_tgid would miss nested namespaces. */
static __always_inline __u32 pid_in_our_namespace(struct task_struct *leader)
{
    if (core_settings.pid_namespace == INITIAL_PID_NAMESPACE)
        return leader->tgid;
    struct pid *pid = leader->thread_pid;
    __u32 deepest = pid->level;
    void *numbers = (void *)pid + bpf_core_field_offset(pid->numbers);
    for (__u32 level = 1; level <= MAX_PID_NAMESPACE_LEVEL && level <= deepest; level++) {
        struct upid *number = numbers + level * bpf_core_type_size(struct upid);
        if (BPF_CORE_READ(number, ns, ns.inum) == core_settings.pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

/* False for a process outside tapstat's PID namespace. Good in any kind of program. */
static __always_inline bool current_process(struct process_key *process)
{
    struct task_struct *leader = bpf_get_current_task_btf()->group_leader;
    process->start_ns = leader->start_time;
    process->execs = leader->self_exec_id;
    process->pid = pid_in_our_namespace(leader);
    return process->pid != 0;
}

/* The current thread's id as its own process sees it. */
static __always_inline __u32 current_thread(void)
{
    /* Read into a plain number: Linux 6.1 lets no unbounded offset be added to a typed pointer. */
    struct task_struct *task = bpf_get_current_task_btf();
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *number = (void *)pid + bpf_core_field_offset(pid->numbers) +
                          BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid);
    return BPF_CORE_READ(number, nr);
}

/*
 * The attachment that speaks for each process. Containers that share an image layer show one file
 * under several identities, so tapstat may attach to it twice, and every hit would count twice.
 */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, struct process_key);
    __type(value, __u64);
} claims SEC(".maps");

/* What a PROBE calls first. False when it must ignore this hit. */
static __always_inline bool probe_process(struct pt_regs *ctx, struct process_key *process)
{
    if (!current_process(process)) {
        __sync_fetch_and_add(&core_counters.foreign, 1);
        return false;
    }
    if (!core_settings.attaches_to_files)
        return true;
    __u64 attachment = bpf_usdt_cookie(ctx);
    __u64 *owner = bpf_map_lookup_elem(&claims, process);
    if (!owner) {
        bpf_map_update_elem(&claims, process, &attachment, BPF_NOEXIST);
        owner = bpf_map_lookup_elem(&claims, process);
    }
    return !owner || *owner == attachment;
}

/* Sums */

/* A hash map that tapstat can read and reset with nothing lost: see bpf/tapstat/kernel/sums.h. */
#define SUMS(name, key_type, value_type)                                                           \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                                  \
        __uint(max_entries, 1);                                                                    \
        __type(key, __u32);                                                                        \
        __array(                                                                                   \
            values, struct {                                                                       \
                __uint(type, BPF_MAP_TYPE_HASH);                                                   \
                __uint(map_flags, BPF_F_NO_PREALLOC);                                              \
                __uint(max_entries, 1);                                                            \
                __uint(key_size, sizeof(key_type));                                                \
                __uint(value_size, sizeof(value_type));                                            \
            });                                                                                    \
    } name SEC(".maps")

/* The hash map that a SUMS() map stands for during this hit. */
static __always_inline void *current_sums(void *sums)
{
    __u32 slot = 0;
    return bpf_map_lookup_elem(sums, &slot);
}

/* The value of a key that a lookup has just missed, which starts as `zero`. NULL when full. */
static __always_inline void *add_key(void *map, const void *key, const void *zero)
{
    long result = bpf_map_update_elem(map, key, zero, BPF_NOEXIST);
    void *value = bpf_map_lookup_elem(map, key);
    if (!value)
        fail_for_update(result);
    return value;
}

/* Names */

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4 << 20);
} name_ring SEC(".maps");

/*
 * One batch can bring more names than the ring holds before tapstat gets a CPU. The rest wait here,
 * where they take memory only while they wait.
 */
SUMS(parked_names, struct piece_key, struct name_piece);

static const struct name_piece blank_piece;

/* When this is full, names are only sent more often. tapstat removes those that it may forget. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 18);
    __type(key, struct name_key);
    __type(value, bool);
} names_sent SEC(".maps");

enum name_outcome {
    NAME_SENT,
    NAME_UNREADABLE,
    NAME_NEEDS_ROOM,
    NAME_FOUND_RING_FULL,
};

/* The verifier wants `room` constant. A text that fills it may have been cut. */
static __always_inline enum name_outcome try_name(const struct name_key *key, const char *text,
                                                  __u32 room)
{
    struct name_record *record = bpf_ringbuf_reserve(&name_ring, sizeof *record + room, 0);
    if (!record)
        return NAME_FOUND_RING_FULL;
    long size = read_text(record->text, room, text);
    if (size <= 0 || (size == room && room < MAX_NAME_BYTES)) {
        bpf_ringbuf_discard(record, 0);
        return size <= 0 ? NAME_UNREADABLE : NAME_NEEDS_ROOM;
    }
    record->key = *key;
    record->size = size - 1;
    bpf_ringbuf_submit(record, 0);
    return NAME_SENT;
}

/* Global, so that the verifier checks its loop once. `text` is an address in the target. */
__noinline int park_name(const struct name_key *name, __u64 text)
{
    void *pieces = current_sums(&parked_names);
    if (!name || !pieces)
        return false;
    struct piece_key key = {.name = *name};
    for (__u32 index = 0; index < MAX_NAME_PIECES; index++) {
        key.index = index;
        int result = bpf_map_update_elem(pieces, &key, &blank_piece, BPF_NOEXIST);
        struct name_piece *piece = bpf_map_lookup_elem(pieces, &key);
        if (!piece)
            return result == -E2BIG ? fail_for(LOSS_NAMES_FULL) : fail_for(LOSS_MAP_REFUSED);
        long size = read_text(piece->text, sizeof piece->text, (const void *)text);
        if (size < 0) {
            bpf_map_delete_elem(pieces, &key);
            return false;
        }
        /* The size counts the NUL, so a full piece may be followed by an empty one. */
        if (size < sizeof piece->text)
            break;
        text += sizeof piece->text - 1;
    }
    __sync_fetch_and_add(&core_counters.parked_names, 1);
    return true;
}

/* These two are not inlined, since each copy of a key would take more of the 512 bytes of stack. */
static __noinline bool is_name_sent(const struct process_key *process, enum name_kind kind,
                                    __u64 id)
{
    struct name_key key = {.process = *process, .id = id, .kind = kind};
    return bpf_map_lookup_elem(&names_sent, &key);
}

static __noinline bool send_new_name(const struct process_key *process, enum name_kind kind,
                                     __u64 id, const char *text)
{
    const struct name_key *key = &(struct name_key){.process = *process, .id = id, .kind = kind};
    enum name_outcome outcome = try_name(key, text, 64);
    if (outcome == NAME_NEEDS_ROOM)
        outcome = try_name(key, text, 512);
    if (outcome == NAME_NEEDS_ROOM)
        outcome = try_name(key, text, 2048);
    if (outcome == NAME_NEEDS_ROOM)
        outcome = try_name(key, text, MAX_NAME_BYTES + 2);
    bool is_sent =
        outcome == NAME_SENT || (outcome == NAME_FOUND_RING_FULL && park_name(key, (__u64)text));
    if (is_sent)
        bpf_map_update_elem(&names_sent, key, &is_sent, BPF_ANY);
    return is_sent;
}

/* Copies the target's `text` to tapstat the first time; see sent_names_find. False on failure. */
static __always_inline bool send_name(const struct process_key *process, enum name_kind kind,
                                      __u64 id, const char *text)
{
    return is_name_sent(process, kind, id) || send_new_name(process, kind, id, text);
}

static __always_inline const struct tapvm_usdt_function *function_behind(const char *name_argument)
{
    return (const void *)(name_argument - TAPVM_USDT_NAME_OFFSET);
}

/* NULL unless the function's author spells it otherwise, and the VM is new enough to say so. */
static __always_inline const char *read_source_name(const char *name_argument)
{
    const struct tapvm_usdt_function *function = function_behind(name_argument);
    const char *name, *source_name;
    __u64 size;
    return read_target(&size, sizeof size, &function->size) &&
                   size > offsetof(struct tapvm_usdt_function, source_name) &&
                   read_target(&source_name, sizeof source_name, &function->source_name) &&
                   read_target(&name, sizeof name, &function->name) && source_name != name
               ? source_name
               : NULL;
}

/* `member` is the offset of one of the function's warnings. An older VM has none. */
static __always_inline void send_warning(const struct process_key *process, enum name_kind kind,
                                         __u64 id, const char *name_argument, __u64 member)
{
    if (is_name_sent(process, kind, MODULE_OF(id)))
        return;
    const struct tapvm_usdt_function *function = function_behind(name_argument);
    __u64 size;
    const char *module, *warning;
    bpf_probe_read_user(&size, sizeof size, &function->size);
    if (size > member && read_target(&module, sizeof module, &function->module) &&
        read_target(&warning, sizeof warning, (const char *)function + member) &&
        send_name(process, NAME_MODULE, MODULE_OF(id), module))
        send_new_name(process, kind, MODULE_OF(id), warning);
}

/* For a program that counts or times calls. */
static __always_inline void send_calls_warning(const struct process_key *process, __u64 id,
                                               const char *name_argument)
{
    send_warning(process, NAME_CALLS_WARNING, id, name_argument,
                 offsetof(struct tapvm_usdt_function, calls_warning));
}

static __always_inline void send_source_warning(const struct process_key *process, __u64 id,
                                                const char *name_argument)
{
    send_warning(process, NAME_SOURCE_WARNING, id, name_argument,
                 offsetof(struct tapvm_usdt_function, source_warning));
}

/* Sends both spellings of the function behind a probe's *name* argument, given the usual one. */
static __always_inline bool send_spellings(const struct process_key *process, __u64 id,
                                           const char *name_argument, const char *name)
{
    if (is_name_sent(process, NAME_FUNCTION, id))
        return true;
    send_source_warning(process, id, name_argument);
    const char *source_name = read_source_name(name_argument);
    return (!source_name || send_new_name(process, NAME_IN_SOURCE, id, source_name)) &&
           send_new_name(process, NAME_FUNCTION, id, name);
}

/* Sends the whole name and the module of the function behind any probe's *name* argument. */
static __always_inline bool send_function(const struct process_key *process, __u64 id,
                                          const char *name_argument)
{
    if (is_name_sent(process, NAME_FUNCTION, id))
        return true;
    const struct tapvm_usdt_function *function = function_behind(name_argument);
    const char *name, *module;
    return read_target(&name, sizeof name, &function->name) &&
           read_target(&module, sizeof module, &function->module) &&
           send_name(process, NAME_MODULE, MODULE_OF(id), module) &&
           send_spellings(process, id, name_argument, name);
}

static __always_inline __u64 hash_word(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

#define HASH_CHUNK_WORDS 8
#define HASH_MAX_CHUNKS 64

/* Of about the first 4 KiB of a string in the target. 0 if it cannot be read. */
static __noinline __u64 hash_text(const char *text)
{
    __u64 hash = 1;
    for (int chunk = 0; chunk < HASH_MAX_CHUNKS; chunk++) {
        __u64 words[HASH_CHUNK_WORDS] = {};
        long size = read_text(words, sizeof words, text);
        if (size <= 0)
            return 0;
        for (int i = 0; i < HASH_CHUNK_WORDS; i++)
            hash = hash_word(hash, words[i]);
        if (size < sizeof words)
            break;
        text += sizeof words - 1;
    }
    return hash;
}

/* For a string that has no id, such as an import's name: sends it, and gives its NAME_TEXT id. */
static __always_inline bool send_text(const struct process_key *process, const char *text,
                                      __u64 *id)
{
    *id = hash_text(text);
    return *id && send_name(process, NAME_TEXT, *id, text);
}

#endif
