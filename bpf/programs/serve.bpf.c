/* Tallies all the cheap probes in one map, and passes on each batch's list of modules. */
#include "bpf/programs/common.bpf.h"

#define HAS_OWN_MODULE_LOAD
#define COUNTS_DROPPED_CALLS
#include "bpf/programs/labels.bpf.h"
#include "bpf/programs/sampling.bpf.h"
#include "bpf/programs/selection.bpf.h"
#include "bpf/programs/serve.h"

/* Three seconds of the batches of 500 VMs. */
#define STATE_RING_BYTES (4 << 20)
/* Between two collections: this many for functions, and as many again for all else. */
#define MAX_PROCESS_KEYS 32768
#define MAX_PROCESS_ENDS 16
#define END_RING_BYTES (1 << 20)

SUMS(tallies, struct tally_key, struct tally);

struct serve_spill spill;

/* With --symbols, for which tapstat needs to know the functions behind the names. */
const volatile bool keeps_ids;

static __always_inline void keep_id(struct tally_key *key, __u64 id)
{
    if (!keeps_ids)
        return;
    key->texts[1] = id;
    key->has_id = true;
}

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, STATE_RING_BYTES);
} states SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, END_RING_BYTES);
} ends SEC(".maps");

/* The strings, in the target, that a key's ids stand for. */
struct strings {
    const char *module;
    const char *texts[2];
};

static __always_inline bool send_string(const struct tally_key *key, __u64 id, const char *text)
{
    return id && send_name(&key->process, NAME_TEXT, id, text);
}

/* Keeps one process from filling the map, which would cost the others their labels. */
static __always_inline bool may_add_key(void *sums, const struct tally_key *key,
                                        const struct tally *zero)
{
    struct tally_key own = {.process = key->process,
                            .kind = TALLY_KEYS,
                            .variant = key->kind == TALLY_FUNCTION ? ALLOWANCE_FUNCTION_KEYS
                                                                   : ALLOWANCE_KEYS};
    struct tally *keys = add_key(sums, &own, zero);
    if (!keys)
        return false;
    if (keys->count >= MAX_PROCESS_KEYS)
        return fail_for(LOSS_MAP_FULL);
    __sync_fetch_and_add(&keys->count, 1);
    return true;
}

/* Fills in the ids that are still 0. Strings go to tapstat only with a new key. */
static __noinline bool add(struct tally_key *key, const struct strings *strings, __u64 count,
                           __u64 amount)
{
    key->module = hash_text(strings->module);
    find_labels(&key->process, strings->module, &key->labels);
    for (int i = 0; i < 2; i++)
        if (strings->texts[i] && !key->texts[i])
            key->texts[i] = hash_text(strings->texts[i]);

    void *sums = current_sums(&tallies);
    if (!sums)
        return false;
    struct tally zero = {};
    struct tally *tally = bpf_map_lookup_elem(sums, key);
    if (!tally && may_add_key(sums, key, &zero) && send_string(key, key->module, strings->module) &&
        send_labels(&key->process, strings->module, &key->labels) &&
        (!strings->texts[0] || send_string(key, key->texts[0], strings->texts[0])) &&
        (!strings->texts[1] || send_string(key, key->texts[1], strings->texts[1])))
        tally = add_key(sums, key, &zero);
    if (!tally)
        return false;
    __sync_fetch_and_add(&tally->count, count);
    __sync_fetch_and_add(&tally->amount, amount);
    return true;
}

/* Without `opcode`, the tally is the function's. */
static __always_inline int add_counts(struct pt_regs *ctx, const char *opcode,
                                      const char *source_name, __u64 id, __u64 calls,
                                      __u64 instructions, const void *detail_address)
{
    struct tally_key key = {};
    if (!probe_process(ctx, &key.process))
        return 0;
    struct tapvm_usdt_count detail;
    if (!read_target(&detail, sizeof detail, detail_address)) {
        count_lost();
        return 0;
    }
    key.kind = opcode ? TALLY_INSTRUCTIONS : TALLY_FUNCTION;
    key.variant = detail.tier != 0;
    if (!opcode && !source_name)
        keep_id(&key, id);
    struct strings strings = {detail.module, {opcode ? opcode : detail.name, source_name}};
    if (!add(&key, &strings, calls, instructions)) {
        struct tally *spilled = &spill.tallies[key.kind & 1][key.variant & 1];
        __sync_fetch_and_add(&spilled->count, calls);
        __sync_fetch_and_add(&spilled->amount, instructions);
    }
    return 0;
}

PROBE(instruction__count, const char *opcode, const char *name, __u64 count, __u64 id,
      const char *tier, const struct tapvm_usdt_count *detail)
{
    return add_counts(ctx, opcode, NULL, id, 0, count, detail);
}

PROBE(function__count, const char *name, __u64 id, __u64 calls, __u64 instructions,
      const struct tapvm_usdt_count *detail)
{
    struct process_key process;
    if (current_process(&process))
        send_calls_warning(&process, id, name);
    return add_counts(ctx, NULL, read_source_name(name), id, calls, instructions, detail);
}

static __always_inline int add_event(struct pt_regs *ctx, struct tally_key key,
                                     struct strings strings, __u64 amount)
{
    if (probe_process(ctx, &key.process) && !add(&key, &strings, 1, amount))
        count_lost();
    return 0;
}

/* NULL if it cannot be read, which loses the event. */
static __always_inline const char *module_of(const char *name_argument)
{
    const struct tapvm_usdt_function *function = function_behind(name_argument);
    const char *module;
    bpf_probe_read_user(&module, sizeof module, &function->module);
    return module;
}

static __noinline __u32 duration_bucket(__u64 duration_ns)
{
    /* Without branches, so that the verifier has one path to check. */
    __u32 bucket = 0;
#pragma unroll
    for (__u32 i = 0; i < DURATION_BOUNDS; i++) {
        __u64 room_ns = duration_bound_ns(i) - duration_ns;
        barrier_var(room_ns);
        bucket += room_ns >> 63;
    }
    return bucket;
}

PROBE(compile__done, const char *name, __u64 id, __u64 job, __u64 duration_ns)
{
    struct tally_key key = {.kind = TALLY_COMPILED, .variant = duration_bucket(duration_ns)};
    return add_event(ctx, key, (struct strings){module_of(name)}, duration_ns);
}

PROBE(compile__failed, const char *name)
{
    struct tally_key key = {.kind = TALLY_FAILED};
    return add_event(ctx, key, (struct strings){module_of(name)}, 0);
}

PROBE(compile__unqueued, const char *name)
{
    struct tally_key key = {.kind = TALLY_UNQUEUED};
    return add_event(ctx, key, (struct strings){module_of(name)}, 0);
}

PROBE(compile__deopt, const char *name, __u64 id, __u64 job, const char *reason)
{
    struct tally_key key = {.kind = TALLY_DEOPT};
    return add_event(ctx, key, (struct strings){module_of(name), {reason}}, 0);
}

PROBE(compile__invalidated, const char *name, __u64 id, __u64 job, const char *reason,
      const char *cause)
{
    struct tally_key key = {.kind = TALLY_INVALIDATED};
    return add_event(ctx, key, (struct strings){module_of(name), {reason, cause}}, 0);
}

PROBE(hostcall__return, const char *import, const char *import_module, const char *name, __u64 id,
      __u64 result, __u64 duration_ns)
{
    struct tally_key key = {.kind = TALLY_HOSTCALL, .variant = duration_bucket(duration_ns)};
    return add_event(ctx, key, (struct strings){module_of(name), {import}}, duration_ns);
}

/* Messages that differ only in an element or a payload get one id, which keeps the names few. */
static __noinline __u64 hash_trap_reason(const char *message)
{
    char text[TRAP_REASON_BYTES + 1] = {};
    read_text(text, sizeof text, message);
    __u64 hash = 1;
    for (int i = 0; i < TRAP_REASON_BYTES; i++) {
        if (text[i] == '(' || (text[i] == ' ' && (__u8)(text[i + 1] - '0') <= 9))
            break;
        hash = hash * 0x9e3779b97f4a7c15 + (__u8)text[i];
    }
    return hash;
}

PROBE(trap, const char *message, const char *name)
{
    struct tally_key key = {.kind = TALLY_TRAP, .texts = {hash_trap_reason(message)}};
    return add_event(ctx, key, (struct strings){module_of(name), {message}}, 0);
}

PROBE(memory__grow, const char *module, __u64 old_bytes, __u64 new_bytes, __u64 granted)
{
    struct tally_key key = {.kind = TALLY_GROWTH, .variant = granted != 0};
    return add_event(ctx, key, (struct strings){module}, 0);
}

PROBE(gc__done, const char *module, __u64 pause_ns)
{
    struct tally_key key = {.kind = TALLY_COLLECTION, .variant = duration_bucket(pause_ns)};
    return add_event(ctx, key, (struct strings){module}, pause_ns);
}

PROBE(gc__allocation, const char *module, const char *type, __u64 bytes, __u64 estimated_bytes)
{
    struct tally_key key = {.kind = TALLY_ALLOCATION};
    return add_event(ctx, key, (struct strings){module, {type}}, estimated_bytes);
}

PROBE(module__load, const char *module)
{
    return add_event(ctx, (struct tally_key){.kind = TALLY_LOAD}, (struct strings){module}, 0);
}

PROBE(guest__exit, const char *module, const char *cause, __u64 code)
{
    struct tally_key key = {.kind = TALLY_EXIT,
                            .variant = code < LARGE_EXIT_CODE ? code : LARGE_EXIT_CODE};
    return add_event(ctx, key, (struct strings){module, {cause}}, 0);
}

static __noinline bool may_send_end(const struct process_key *process)
{
    struct tally_key own = {.process = *process, .kind = TALLY_KEYS, .variant = ALLOWANCE_ENDS};
    struct tally zero = {};
    void *sums = current_sums(&tallies);
    struct tally *sent = sums ? add_key(sums, &own, &zero) : NULL;
    if (!sent || sent->count >= MAX_PROCESS_ENDS)
        return false;
    __sync_fetch_and_add(&sent->count, 1);
    return true;
}

static __noinline bool send_end(const struct process_key *process, const struct strings *strings,
                                __u64 code, const char *backtrace)
{
    struct label_ids labels;
    __u64 module, cause, message;
    find_labels(process, strings->module, &labels);
    if (!send_text(process, strings->module, &module) ||
        !send_text(process, strings->texts[0], &cause) ||
        !send_text(process, strings->texts[1], &message) ||
        !send_labels(process, strings->module, &labels))
        return false;
    struct end_record *end = bpf_ringbuf_reserve(&ends, sizeof *end, 0);
    if (!end)
        return false;
    end->process = *process;
    end->module = module;
    end->cause = cause;
    end->message = message;
    end->labels = labels;
    end->code = code;
    end->backtrace[0] = '\0';
    read_text(end->backtrace, sizeof end->backtrace, backtrace);
    bpf_ringbuf_submit(end, 0);
    return true;
}

/* The metrics count these by guest__exit, so one that is not sent is missing only from the page. */
PROBE(guest__backtrace, const char *module, const char *cause, __u64 code, const char *message,
      const char *backtrace)
{
    struct tally_key key = {.kind = TALLY_UNKEPT_END};
    struct strings strings = {module, {cause, message}};
    if (!probe_process(ctx, &key.process) ||
        (may_send_end(&key.process) && send_end(&key.process, &strings, code, backtrace)))
        return 0;
    strings.texts[0] = strings.texts[1] = NULL;
    add(&key, &strings, 1, 0);
    return 0;
}

PROBE(hostcall__failed, const char *import, const char *error, const char *name)
{
    struct tally_key key = {.kind = TALLY_HOSTCALL_ERROR};
    return add_event(ctx, key, (struct strings){module_of(name), {import, error}}, 0);
}

static __noinline __u32 method_number(const char *method)
{
    char text[TAPVM_USDT_METHOD_SIZE] = {};
    read_text(text, sizeof text, method);
    __u32 number = 0;
#define RETURN_IF_IT_IS(name)                                                                      \
    number++;                                                                                      \
    if (bpf_strncmp(text, sizeof text, #name) == 0)                                                \
        return number;
    REQUEST_METHODS(RETURN_IF_IT_IS)
    return 0;
}

PROBE(request__done, const char *module, const char *method, const char *path, __u64 status,
      __u64 duration_ns)
{
    union request_variant variant = {.status = status <= LARGEST_STATUS ? status : 0,
                                     .method = method_number(method),
                                     .bucket = duration_bucket(duration_ns)};
    struct tally_key key = {.kind = TALLY_REQUEST, .variant = variant.bits};
    return add_event(ctx, key, (struct strings){module}, duration_ns);
}

PROBE(module__cpu, const char *module, __u64 cpu_ns)
{
    return add_event(ctx, (struct tally_key){.kind = TALLY_CPU}, (struct strings){module}, cpu_ns);
}

PROBE(selected__function__return, const char *name, __u64 id, __u64 depth, __u64 unwound,
      __u64 duration_ns, __u64 mask)
{
    struct tally_key key = {.kind = TALLY_CALL, .variant = duration_bucket(duration_ns)};
    if (!probe_process(ctx, &key.process) || !is_selected(&key.process, mask))
        return 0;
    keep_id(&key, id);
    struct strings strings = {module_of(name)};
    if (!read_target(&strings.texts[0], sizeof(char *), &function_behind(name)->name) ||
        !add(&key, &strings, 1, duration_ns))
        count_lost();
    return 0;
}

/* tapstat reads these each second anyway, so it is woken only when the ring is filling up. */
static __always_inline bool send_state(struct state_record *record)
{
    bool is_filling = bpf_ringbuf_query(&states, BPF_RB_AVAIL_DATA) > STATE_RING_BYTES / 16;
    return send_event(&states, record, sizeof *record,
                      is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

static __always_inline bool send_state_of(const char *module, struct state_record *record)
{
    find_labels(&record->process, module, &record->labels);
    return send_text(&record->process, module, &record->module) &&
           send_labels(&record->process, module, &record->labels) && send_state(record);
}

PROBE(thread__state, __u64 thread, const char *state, const char *host_call, __u64 age_ns,
      const char *name)
{
    struct state_record record = {.age_ns = age_ns};
    if (probe_process(ctx, &record.process) &&
        !(send_text(&record.process, state, &record.thread_state) &&
          send_state_of(module_of(name), &record)))
        count_lost();
    return 0;
}

PROBE(module__state, const char *module, __u64 memory_bytes, __u64 limit_bytes, __u64 code_bytes)
{
    struct state_record record = {
        .memory_bytes = memory_bytes, .limit_bytes = limit_bytes, .code_bytes = code_bytes};
    if (probe_process(ctx, &record.process) && !send_state_of(module, &record))
        count_lost();
    return 0;
}

PROBE(gc__state, const char *module, __u64 heap_bytes, __u64 live_bytes, __u64 limit_bytes)
{
    struct state_record record = {
        .heap_bytes = heap_bytes, .live_bytes = live_bytes, .heap_limit_bytes = limit_bytes};
    if (probe_process(ctx, &record.process) && !send_state_of(module, &record))
        count_lost();
    return 0;
}

PROBE(batch__done, __u64 sequence, __u64 counting, __u64 threads_behind)
{
    struct state_record record = {.is_counted = counting && !threads_behind};
    if (probe_process(ctx, &record.process) && !send_state(&record))
        count_lost();
    return 0;
}
