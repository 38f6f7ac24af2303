/* Streams every kind of event through one ring, so that each thread's stay in their order. */
#define COUNTS_DROPPED_CALLS
#include "bpf/programs/captures.bpf.h"

#define HAS_OWN_REQUEST_DONE
#include "bpf/programs/clock.bpf.h"
#include "bpf/programs/request_scope.bpf.h"
#include "bpf/programs/timeline.h"

/* tapstat sets its size. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} records SEC(".maps");

static __always_inline bool begin(struct pt_regs *ctx, struct timeline_record *record,
                                  enum timeline_kind kind, __u64 id, __u64 duration_ns)
{
    __builtin_memset(record, 0, sizeof *record);
    record->end_ns = bpf_ktime_get_ns();
    record->kind = kind;
    record->function_id = id;
    record->duration_ns = duration_ns;
    record->thread = current_thread();
    bpf_get_current_comm(record->thread_name, sizeof record->thread_name);
    return probe_process(ctx, &record->process) && is_in_scope(&record->process);
}

static __always_inline int deliver(struct timeline_record *record, bool is_whole, const char *name)
{
    if (!is_whole || !send_function(&record->process, record->function_id, name) ||
        !send_event(&records, record, sizeof *record, 0))
        count_lost();
    return 0;
}

PROBE(captured__function__return, const char *name, __u64 id, __u64 depth, __u64 unwound,
      __u64 duration_ns, const void *detail)
{
    struct timeline_record record;
    struct tapvm_usdt_capture capture;
    if (!begin(ctx, &record, TIMELINE_CALL, id, duration_ns) ||
        !capture_open(&record.process, detail, &capture))
        return 0;
    record.call.depth = depth;
    record.call.unwound = unwound;
    send_calls_warning(&record.process, id, name);
    if (!send_function(&record.process, id, name) ||
        !send_capture(&records, &record, sizeof record, detail, &capture))
        count_lost();
    return 0;
}

PROBE(captured__tracepoint, __u64 tag, const void *detail)
{
    struct timeline_record record;
    struct tapvm_usdt_capture capture;
    if (!begin(ctx, &record, TIMELINE_TRACEPOINT, 0, 0) ||
        !capture_open(&record.process, detail, &capture))
        return 0;
    record.tag = tag;
    if (!send_capture(&records, &record, sizeof record, detail, &capture))
        count_lost();
    return 0;
}

PROBE(hostcall__return, const char *import, const char *import_module, const char *caller, __u64 id,
      __u64 result, __u64 duration_ns)
{
    struct timeline_record record;
    if (!begin(ctx, &record, TIMELINE_HOSTCALL, id, duration_ns))
        return 0;
    record.hostcall.result = result;
    bool is_whole = send_text(&record.process, import, &record.hostcall.import) &&
                    send_text(&record.process, import_module, &record.hostcall.import_module);
    return deliver(&record, is_whole, caller);
}

PROBE(compile__done, const char *name, __u64 id, __u64 job, __u64 duration_ns, __u64 code_bytes,
      const struct tapvm_usdt_compilation *detail)
{
    struct timeline_record record;
    if (!begin(ctx, &record, TIMELINE_COMPILATION, id, duration_ns))
        return 0;
    record.compilation.code_bytes = code_bytes;
    const char *configuration;
    bool is_whole = read_target(&record.compilation.level, sizeof detail->level, &detail->level) &&
                    read_target(&configuration, sizeof configuration, &detail->configuration) &&
                    send_text(&record.process, configuration, &record.compilation.configuration);
    return deliver(&record, is_whole, name);
}

PROBE(memory__grow, const char *module, __u64 old_bytes, __u64 new_bytes, __u64 granted,
      const char *name, __u64 id)
{
    struct timeline_record record;
    if (!begin(ctx, &record, TIMELINE_GROWTH, id, 0))
        return 0;
    record.growth.old_bytes = old_bytes;
    record.growth.new_bytes = new_bytes;
    record.growth.granted = granted;
    return deliver(&record, true, name);
}

PROBE(gc__done, const char *module, __u64 pause_ns, __u64 live_bytes, __u64 freed_bytes,
      const char *name, const struct tapvm_usdt_collection *detail)
{
    struct timeline_record record;
    if (!begin(ctx, &record, TIMELINE_COLLECTION, 0, pause_ns))
        return 0;
    record.collection.live_bytes = live_bytes;
    record.collection.freed_bytes = freed_bytes;
    bool is_whole = read_target(&record.function_id, sizeof(__u64), &detail->function_id) &&
                    read_target(&record.collection.heap_bytes, sizeof(__u64), &detail->heap_bytes);
    return deliver(&record, is_whole, name);
}

PROBE(trap, const char *message, const char *name, __u64 id, __u64 offset, const char *place)
{
    struct timeline_record record;
    if (!begin(ctx, &record, TIMELINE_TRAP, id, 0))
        return 0;
    record.trap.offset = offset;
    bool is_whole = send_text(&record.process, message, &record.trap.message) &&
                    send_text(&record.process, place, &record.trap.place);
    return deliver(&record, is_whole, name);
}

PROBE(request__done, const char *module, const char *method, const char *path, __u64 status,
      __u64 duration_ns, const struct tapvm_usdt_request *detail)
{
    struct timeline_record record;
    if (!begin(ctx, &record, TIMELINE_REQUEST, 0, duration_ns))
        return 0;
    leave_scope();
    if (!send_text(&record.process, module, &record.module) ||
        !send_capture_in(sizeof *detail, &records, &record, sizeof record, detail, sizeof *detail))
        count_lost();
    return 0;
}
