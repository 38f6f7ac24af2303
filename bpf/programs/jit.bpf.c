/* Streams compilation events, or sums them into counts and histograms. */
#include "bpf/programs/common.bpf.h"

#include "bpf/programs/clock.bpf.h"
#include "bpf/programs/jit.h"
#include "bpf/programs/log2.bpf.h"

const volatile struct jit_needs needs = {};

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096); /* tapstat sets it */
} records SEC(".maps");

SUMS(counts, struct jit_key, __u64);
SUMS(histograms, struct jit_key, struct log2_histogram);

static const struct log2_histogram empty;

/* NULL when the map is full. */
static __always_inline void *sum_of(void *map, const struct jit_record *record, __u64 kind)
{
    struct jit_key key = {.process = record->process,
                          .function_id = needs.function ? record->function_id : 0,
                          .reason = record->reason,
                          .kind = kind};
    void *sums = current_sums(map);
    if (!sums)
        return NULL;
    void *sum = bpf_map_lookup_elem(sums, &key);
    return sum ? sum : add_key(sums, &key, &empty);
}

static __noinline bool measure(const struct jit_record *record, enum jit_measure kind, __u64 value)
{
    struct log2_histogram *histogram = sum_of(&histograms, record, kind);
    if (histogram)
        log2_add(histogram, value);
    return histogram;
}

static __always_inline bool summarise(const struct jit_record *record)
{
    __u64 *count = sum_of(&counts, record, record->event);
    if (!count)
        return false;
    __sync_fetch_and_add(count, 1);
    if (record->event == JIT_START)
        return measure(record, JIT_QUEUE_WAIT, record->waited_ns);
    return record->event != JIT_DONE ||
           (measure(record, JIT_COMPILE_TIME, record->front_ns + record->back_ns) &&
            measure(record, JIT_CODE_SIZE, record->code_bytes));
}

/* An event's strings, in the target. NULL where it has none. */
struct texts {
    const char *name, *reason, *cause, *configuration, *file;
};

static __always_inline bool send_if_given(const struct jit_record *record, const char *text,
                                          __u64 *id)
{
    return !text || send_text(&record->process, text, id);
}

static __always_inline bool send_texts(struct jit_record *record, const struct texts *texts)
{
    if ((needs.stream || needs.function) &&
        !send_function(&record->process, record->function_id, texts->name))
        return false;
    if (!send_if_given(record, texts->reason, &record->reason))
        return false;
    return !needs.stream || (send_if_given(record, texts->cause, &record->cause) &&
                             send_if_given(record, texts->configuration, &record->configuration) &&
                             send_if_given(record, texts->file, &record->file));
}

static __always_inline bool stream(struct jit_record *record)
{
    record->time_ns = bpf_ktime_get_ns();
    return send_event(&records, record, sizeof *record, 0);
}

/* Zeroes the padding too, without which the verifier would not let the record be copied. */
static __always_inline bool begin(struct pt_regs *ctx, struct jit_record *record,
                                  enum jit_event event, __u64 id, __u64 job)
{
    __builtin_memset(record, 0, sizeof *record);
    record->event = event;
    record->function_id = id;
    record->job = job;
    return probe_process(ctx, &record->process);
}

static __always_inline int deliver(struct jit_record *record, struct texts texts)
{
    if (!send_texts(record, &texts) || (needs.summary && !summarise(record)) ||
        (needs.stream && !stream(record)))
        count_lost();
    return 0;
}

PROBE(compile__queued, const char *name, __u64 id, __u64 job, __u64 hotness, __u64 queue_length,
      const char *configuration)
{
    struct jit_record record;
    if (!begin(ctx, &record, JIT_QUEUED, id, job))
        return 0;
    record.hotness = hotness;
    record.queue_length = queue_length;
    return deliver(&record, (struct texts){.name = name, .configuration = configuration});
}

PROBE(compile__unqueued, const char *name, __u64 id, __u64 job, const char *reason,
      const char *cause)
{
    struct jit_record record;
    if (!begin(ctx, &record, JIT_UNQUEUED, id, job))
        return 0;
    return deliver(&record, (struct texts){.name = name, .reason = reason, .cause = cause});
}

PROBE(compile__start, const char *name, __u64 id, __u64 job, __u64 waited_ns)
{
    struct jit_record record;
    if (!begin(ctx, &record, JIT_START, id, job))
        return 0;
    record.waited_ns = waited_ns;
    return deliver(&record, (struct texts){.name = name});
}

PROBE(compile__done, const char *name, __u64 id, __u64 job, __u64 duration_ns, __u64 code_bytes,
      const struct tapvm_usdt_compilation *detail_address)
{
    struct jit_record record;
    if (!begin(ctx, &record, JIT_DONE, id, job))
        return 0;
    struct tapvm_usdt_compilation detail;
    if (!read_target(&detail, sizeof detail, detail_address)) {
        count_lost();
        return 0;
    }
    record.code_address = detail.code_address;
    record.code_bytes = code_bytes;
    record.front_ns = detail.front_ns;
    record.back_ns = detail.back_ns;
    record.line = detail.line;
    record.level = detail.level;
    record.body_bytes = detail.body_bytes;
    record.inlined_calls = detail.inlined_calls;
    record.dispatched_calls = detail.dispatched_calls;
    record.ir_size_before = detail.ir_size_before;
    record.ir_size_after = detail.ir_size_after;
    return deliver(
        &record,
        (struct texts){.name = name, .configuration = detail.configuration, .file = detail.file});
}

PROBE(compile__failed, const char *name, __u64 id, __u64 job, const char *reason)
{
    struct jit_record record;
    if (!begin(ctx, &record, JIT_FAILED, id, job))
        return 0;
    return deliver(&record, (struct texts){.name = name, .reason = reason});
}

PROBE(compile__deopt, const char *name, __u64 id, __u64 job, const char *reason, __u64 offset)
{
    struct jit_record record;
    if (!begin(ctx, &record, JIT_DEOPT, id, job))
        return 0;
    record.offset = offset;
    return deliver(&record, (struct texts){.name = name, .reason = reason});
}

PROBE(compile__invalidated, const char *name, __u64 id, __u64 job, const char *reason,
      const char *cause)
{
    struct jit_record record;
    if (!begin(ctx, &record, JIT_INVALIDATED, id, job))
        return 0;
    return deliver(&record, (struct texts){.name = name, .reason = reason, .cause = cause});
}
