/* Streams the ends of guests. Each thread's last calls stay in the kernel until then. */
#include "bpf/programs/selection.bpf.h"

#include "bpf/programs/clock.bpf.h"
#include "bpf/programs/traps.h"

const volatile struct traps_settings settings = {};

/* tapstat sets its size. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ends SEC(".maps");

struct history {
    __u64 execs;
    __u64 count;
    struct past_call calls[MAX_LAST_CALLS];
};

_Static_assert(sizeof(struct history) < 3584, "task storage has 4 KiB, with the kernel's header");

/* Only its own thread touches a history, and the kernel frees it with that thread. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct history);
} histories SEC(".maps");

/* A call may wait in a history for longer than tapstat keeps a sent name. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_IMPORTS);
    __type(key, __u64);
    __type(value, struct import_names);
} imports SEC(".maps");

/* Gives its key. */
static __always_inline __u64 keep_import(const char *name, const char *module)
{
    __u64 key = hash_word(hash_word(1, hash_text(name)), hash_text(module));
    if (bpf_map_lookup_elem(&imports, &key))
        return key;
    struct import_names names = {};
    if (read_text(names.name, sizeof names.name, name) < 0 ||
        read_text(names.module, sizeof names.module, module) < 0 ||
        !add_key(&imports, &key, &names))
        count_lost();
    return key;
}

static __always_inline struct history *own_history(const struct process_key *process)
{
    struct history *history = bpf_task_storage_get(&histories, bpf_get_current_task_btf(), NULL,
                                                   BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!history) {
        fail_for(LOSS_MAP_REFUSED);
        count_lost();
    } else if (history->execs != process->execs) {
        history->execs = process->execs;
        history->count = 0;
    }
    return history;
}

/* In place of the oldest. */
static __always_inline struct past_call *add_call(const struct process_key *process, __u64 id,
                                                  __u64 duration_ns)
{
    struct history *history = own_history(process);
    if (!history || !settings.last)
        return NULL;
    __u64 index = history->count++ % settings.last;
    barrier_var(index);
    if (index >= MAX_LAST_CALLS)
        return NULL;
    struct past_call *call = &history->calls[index];
    call->end_ns = bpf_ktime_get_ns();
    call->duration_ns = duration_ns;
    call->function_id = id;
    return call;
}

PROBE(hostcall__return, const char *import, const char *import_module, const char *caller, __u64 id,
      __u64 result, __u64 duration_ns)
{
    struct process_key process;
    struct past_call *call =
        probe_process(ctx, &process) ? add_call(&process, id, duration_ns) : NULL;
    if (!call)
        return 0;
    call->depth = 0;
    call->result = result;
    call->import = keep_import(import, import_module);
    return 0;
}

PROBE(selected__function__return, const char *name, __u64 id, __u64 depth, __u64 unwound,
      __u64 duration_ns, __u64 mask)
{
    struct process_key process;
    if (!probe_process(ctx, &process) || !is_selected(&process, mask))
        return 0;
    struct past_call *call = add_call(&process, id, duration_ns);
    if (call) {
        call->depth = depth ? depth : 1;
        call->unwound = unwound;
    }
    return 0;
}

static __always_inline bool is_failure(const char *cause, __u64 code)
{
    char text[8] = {};
    read_text(text, sizeof text, cause);
    return code != 0 || (bpf_strncmp(text, sizeof text, "exit") != 0 &&
                         bpf_strncmp(text, sizeof text, "signal") != 0);
}

static __always_inline void copy_history(struct ended_guest *end, __u64 bytes)
{
    struct history *history = bytes ? own_history(&end->process) : NULL;
    bool is_copied = history && bpf_probe_read_kernel(end->calls, bytes, history->calls) == 0;
    end->call_count = is_copied ? history->count : 0;
}

/* A throw has no cause. */
static __always_inline int send_end(const struct process_key *process, const char *module,
                                    const char *cause, __u64 code, const char *message,
                                    const void *stack)
{
    __u64 module_id, cause_id = 0, message_id;
    if (!send_text(process, module, &module_id) ||
        (cause && !send_text(process, cause, &cause_id)) ||
        !send_text(process, message, &message_id)) {
        count_lost();
        return 0;
    }
    __u64 history_bytes = settings.last * sizeof(struct past_call);
    struct ended_guest *end = bpf_ringbuf_reserve(&ends, sizeof *end + history_bytes, 0);
    if (!end) {
        fail_for(LOSS_RING_FULL);
        count_lost();
        return 0;
    }
    end->process = *process;
    end->is_throw = !cause;
    end->time_ns = bpf_ktime_get_ns();
    end->module = module_id;
    end->cause = cause_id;
    end->message = message_id;
    end->code = code;
    end->thread = current_thread();
    copy_history(end, history_bytes);
    if (read_target(&end->stack, sizeof end->stack, stack)) {
        bpf_ringbuf_submit(end, 0);
    } else {
        bpf_ringbuf_discard(end, 0);
        count_lost();
    }
    return 0;
}

PROBE(guest__exit, const char *module, const char *cause, __u64 code, const char *message,
      const void *detail)
{
    struct process_key process;
    if (!probe_process(ctx, &process) || !is_failure(cause, code))
        return 0;
    return send_end(&process, module, cause, code, message, detail);
}

PROBE(exception__throw, const char *tag, const char *name, __u64 id, __u64 offset,
      const struct tapvm_usdt_exception *detail, __u64 is_rethrow)
{
    struct process_key process;
    const char *module;
    if (is_rethrow || !probe_process(ctx, &process))
        return 0;
    if (!read_target(&module, sizeof module, &detail->module)) {
        count_lost();
        return 0;
    }
    return send_end(&process, module, NULL, 0, tag, &detail->stack);
}
