/* Filters and samples single instructions, and streams the rest through a ring buffer. */
#include "bpf/programs/selection.bpf.h"

#include "bpf/programs/clock.bpf.h"
#include "bpf/programs/trace.h"

/* Nearly every instruction fits these, in a quarter of the room that the largest takes. */
#define FEW_OPERANDS 3
#define SHORT_IMMEDIATES 32

const volatile struct trace_settings settings = {};

/* tapstat sets its size. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} events SEC(".maps");

__u64 passed;       /* events that passed the filters */
__u64 delivered;    /* places taken in the ring; those past the limit were given back */
bool has_rejected;  /* some event failed a test */
__u32 outdated_pid; /* of a VM whose probes do not say what an instruction touches */

/* struct tapvm_usdt_instruction, as far as it is read for every hit. */
struct head {
    struct tapvm_usdt_count origin;
    __u64 selections;
    const char *file;
    __u32 line, column, input_count, operand_count;
    char immediates[SHORT_IMMEDIATES];
};

_Static_assert(offsetof(struct head, immediates) ==
                   offsetof(struct tapvm_usdt_instruction, immediates),
               "the head is the start of the detail");

/* Global, so that the verifier checks it once and not at each turn of the loops that call it. */
__noinline int operand_passes(__u64 test, __u64 type, __u64 bits)
{
    const volatile struct key_range *range =
        &settings.tests[test % MAX_OPERAND_TESTS].ranges[type % NUMBER_TYPES];
    __u64 key = type < 2 ? bits : float_key(bits, type == 3);
    return range->mask && ((key - range->low) & range->mask) <= range->span;
}

static __always_inline bool test_passes(__u32 test, const struct head *head,
                                        const struct tapvm_usdt_instruction *detail)
{
    __u32 position = settings.tests[test].position;
    for (__u32 depth = 0; depth < TAPVM_USDT_MAX_VALUES && depth < head->operand_count; depth++) {
        struct tapvm_usdt_value operand;
        if ((position == ANY_OPERAND || position == head->input_count - 1 - depth) &&
            !bpf_probe_read_user(&operand, sizeof operand, &detail->operands[depth]) &&
            operand.type < NUMBER_TYPES && operand_passes(test, operand.type, operand.low))
            return true;
    }
    return false;
}

/* Global for the same reason. */
__noinline int is_watched(__u64 address, __u64 bytes, __u64 memory)
{
    const volatile struct address_test *test = &settings.addresses;
    if (test->memory != ANY_MEMORY && test->memory != memory)
        return false;
    for (__u32 i = 0; bytes > 0 && i < MAX_ADDRESS_RANGES && i < test->range_count; i++)
        if (address <= test->ranges[i].last && address + (bytes - 1) >= test->ranges[i].first)
            return true;
    return false;
}

static __always_inline bool access_passes(struct trace_event *event, const struct head *head,
                                          const struct tapvm_usdt_instruction *detail)
{
    struct access *access = &event->access;
    if (head->origin.size < offsetof(struct tapvm_usdt_instruction, memory)) {
        outdated_pid = event->process.pid;
        return false;
    }
    /* An older VM has only memory 0. */
    bool names_memories = head->origin.size > offsetof(struct tapvm_usdt_instruction, read_memory);
    access->read_memory = access->written_memory = 0;
    if (!read_target(access, offsetof(struct access, read_memory), &detail->read) ||
        (names_memories &&
         !read_target(&access->read_memory, 2 * sizeof(__u32), &detail->read_memory))) {
        count_lost();
        return false;
    }
    return (!settings.addresses.ignores_reads &&
            is_watched(access->read.address, access->read.bytes, access->read_memory)) ||
           (!settings.addresses.ignores_writes &&
            is_watched(access->written.address, access->written.bytes, access->written_memory));
}

static __always_inline bool is_wanted(struct trace_event *event, const struct head *head,
                                      const struct tapvm_usdt_instruction *detail)
{
    if (settings.thread && head->origin.thread != settings.thread)
        return false;
    for (__u32 test = 0; test < MAX_OPERAND_TESTS && test < settings.test_count; test++)
        if (!test_passes(test, head, detail))
            return false;
    return !settings.addresses.range_count || access_passes(event, head, detail);
}

static __always_inline bool is_sampled(void)
{
    return settings.sample <= 1 || __sync_fetch_and_add(&passed, 1) % settings.sample == 0;
}

static __always_inline bool has_reached_limit(__u64 count)
{
    return settings.limit && count >= settings.limit;
}

/* NULL if the language formats no values, or the VM is older than that. */
static __always_inline const void *texts_of(const struct head *head,
                                            const struct tapvm_usdt_instruction *detail)
{
    const void *texts = NULL;
    if (head->origin.size > offsetof(struct tapvm_usdt_instruction, operand_texts) &&
        head->operand_count)
        bpf_probe_read_user((void *)&texts, sizeof texts, (const void *)&detail->operand_texts);
    return texts;
}

/* The verifier wants all sizes constant. False if the event is lost. */
static __always_inline bool send(const struct trace_event *fixed,
                                 const struct tapvm_usdt_instruction *detail, __u32 operand_room,
                                 __u32 immediates_room, const void *texts, __u32 text_bytes)
{
    __u32 operand_bytes = operand_room * sizeof(struct tapvm_usdt_value);
    struct trace_event *event = bpf_ringbuf_reserve(
        &events, sizeof *event + operand_bytes + text_bytes + immediates_room, 0);
    if (!event)
        return fail_for(LOSS_RING_FULL);
    *event = *fixed;
    event->operand_room = operand_room;
    event->has_texts = text_bytes > 0;
    char *rest = (char *)&event->operands[operand_room];
    bool is_whole = (!text_bytes || read_target(rest, text_bytes, texts)) &&
                    read_target(event->operands, operand_bytes, detail->operands) &&
                    read_text(rest + text_bytes, immediates_room, detail->immediates) > 0;
    if (is_whole && !has_reached_limit(__sync_fetch_and_add(&delivered, 1)))
        bpf_ringbuf_submit(event, 0);
    else
        bpf_ringbuf_discard(event, 0);
    return is_whole;
}

static __always_inline bool send_in_least_room(const struct trace_event *event,
                                               const struct head *head,
                                               const struct tapvm_usdt_instruction *detail)
{
    const void *texts = texts_of(head, detail);
    /* Zeroes follow the immediates. */
    bool is_small = event->operand_count <= FEW_OPERANDS && !head->immediates[SHORT_IMMEDIATES - 1];
    if (texts && is_small)
        return send(event, detail, FEW_OPERANDS, SHORT_IMMEDIATES, texts,
                    FEW_OPERANDS * sizeof(struct tapvm_usdt_text));
    if (texts)
        return send(event, detail, TAPVM_USDT_MAX_VALUES, TAPVM_USDT_IMMEDIATES_SIZE, texts,
                    TAPVM_USDT_MAX_VALUES * sizeof(struct tapvm_usdt_text));
    if (is_small)
        return send(event, detail, FEW_OPERANDS, SHORT_IMMEDIATES, NULL, 0);
    return send(event, detail, TAPVM_USDT_MAX_VALUES, TAPVM_USDT_IMMEDIATES_SIZE, NULL, 0);
}

static __always_inline int trace(struct pt_regs *ctx, const char *opcode, const char *name,
                                 __u64 offset, __u64 id,
                                 const struct tapvm_usdt_instruction *detail, bool is_selective)
{
    struct trace_event event = {.function_id = id, .offset = offset};
    if (has_reached_limit(delivered) || !probe_process(ctx, &event.process))
        return 0;
    struct head head;
    if (!read_target(&head, sizeof head, detail)) {
        count_lost();
        return 0;
    }
    /* The rest of the stack belongs to other instructions. */
    if (head.operand_count > head.input_count)
        head.operand_count = head.input_count;
    /* tapstat indexes arrays with it. */
    if (head.operand_count > TAPVM_USDT_MAX_VALUES)
        head.operand_count = TAPVM_USDT_MAX_VALUES;
    if (is_selective && !is_selected(&event.process, head.selections))
        return 0;
    if (!is_wanted(&event, &head, detail)) {
        if (!has_rejected)
            has_rejected = true;
        return 0;
    }
    if (!is_sampled())
        return 0;

    event.time_ns = bpf_ktime_get_ns();
    event.lost_before = core_counters.lost;
    event.line = head.line;
    event.thread = head.origin.thread;
    event.opcode = (__u64)opcode;
    event.input_count = head.input_count;
    event.operand_count = head.operand_count;
    if (!send_function(&event.process, id, name) ||
        !send_name(&event.process, NAME_OPCODE, event.opcode, opcode) ||
        !send_text(&event.process, head.file, &event.file) ||
        !send_in_least_room(&event, &head, detail))
        count_lost();
    return 0;
}

PROBE(instruction__enter, const char *opcode, const char *name, __u64 offset, __u64 id,
      __u64 opcode_number, const struct tapvm_usdt_instruction *detail)
{
    return trace(ctx, opcode, name, offset, id, detail, false);
}

PROBE(selected__instruction__enter, const char *opcode, const char *name, __u64 offset, __u64 id,
      __u64 opcode_number, const struct tapvm_usdt_instruction *detail)
{
    return trace(ctx, opcode, name, offset, id, detail, true);
}
