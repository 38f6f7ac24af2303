/* Decodes the old and new bytes by the range's type, and names the frames. */
#include "bpf/tapstat/commands/watch/write_lines.h"

#include "bpf/tapstat/target/frame_output.h"
#include "bpf/tapstat/values/value_output.h"
#include "probes/base/clock.h"
#include "probes/base/error.h"
#include "probes/base/json.h"

#include <inttypes.h>

static json_t *contents_json(const struct guest_range *range, const __u64 *words)
{
    struct {
        struct tapvm_usdt_capture head;
        __u64 words[MAX_WATCHED_WORDS];
    } capture = {0};
    memcpy(capture.words, words, sizeof capture.words);
    struct tapvm_usdt_captured value = {.offset = offsetof(__typeof__(capture), words),
                                        .length = range->bytes,
                                        .kind = TAPVM_USDT_BYTES};
    if (range->bits) {
        unsigned spare = 64 - range->bits;
        uint64_t top = words[0] >> range->low_bit << spare;
        value.bits = range->is_signed ? (uint64_t)((int64_t)top >> spare) : top >> spare;
        value.kind = range->is_signed ? TAPVM_USDT_SIGNED : TAPVM_USDT_UNSIGNED;
    }
    if (range->is_float)
        value.kind = range->bytes == sizeof(float) ? TAPVM_USDT_F32 : TAPVM_USDT_F64;
    if (value.kind == TAPVM_USDT_F32) {
        float narrow;
        memcpy(&narrow, words, sizeof narrow);
        memcpy(&value.bits, &(double){narrow}, sizeof(double));
    }
    return captured_json(&capture.head, &value);
}

struct named_stack {
    struct frame_name *frames[MAX_SAMPLED_FRAMES]; /* NULL where unknown */
    size_t count;
    bool is_truncated;
    const char *host_call; /* if that made the write */
};

static void add_frame(struct named_stack *stack, struct frame_name *frame)
{
    if (stack->count < COUNT_OF(stack->frames))
        stack->frames[stack->count++] = frame;
    else
        stack->is_truncated = true;
}

static void add_sampled(struct named_stack *stack, const struct target *target,
                        const struct sampled_frame *frame)
{
    if (frame->id == FRAME_HOST)
        return;
    struct frame_name *const *names;
    size_t count = addresses_find(&target->addresses, frame, &names);
    if (count == 0)
        add_frame(stack, NULL);
    for (size_t i = 0; i < count; i++)
        add_frame(stack, names[i]);
}

static void name_stack(struct named_stack *stack, const struct watched_process *watched,
                       const struct stack_record *record, const struct unwound_sample *unwound)
{
    stack->is_truncated =
        unwound ? unwound->is_truncated : record->is_truncated || is_sample_in_go(record);
    if (record->frame_count > 0 && record->frames[0].id == FRAME_HOST)
        stack->host_call = sent_names_find(watched->watching->session->names, &record->key.process,
                                           NAME_TEXT, record->frames[0].address);
    if (!unwound || unwound->frames.count == 0) {
        for (size_t i = 0; i < record->frame_count; i++)
            add_sampled(stack, watched->target, &record->frames[i]);
        return;
    }
    for (size_t i = 0; i < unwound->frames.count; i++) {
        const struct unwound_frame *frame = &unwound->frames.items[i];
        if (frame->sampled)
            add_sampled(stack, watched->target, frame->sampled);
        else
            add_frame(stack, frame->name);
    }
}

static void print_contents(const json_t *contents, FILE *file)
{
    if (json_is_string(contents))
        fputs(json_string_value(contents), file);
    else if (json_is_real(contents))
        fprintf(file, "%.15g", json_real_value(contents));
    else
        fprintf(file, "%" JSON_INTEGER_FORMAT, json_integer_value(contents));
}

tapvm_error *write_line(const struct watched_process *watched, const struct watched_range *range,
                        const struct write_head *write, const struct unwound_sample *unwound)
{
    const struct session *session = watched->watching->session;
    const struct stack_record *record = stack_of(write);
    struct named_stack stack = {0};
    name_stack(&stack, watched, record, unwound);
    struct event_time time = event_clock_read(&session->clock, write->time_ns);
    json_t *old = contents_json(&range->guest, write->old_words);
    json_t *new = contents_json(&range->guest, write->new_words);
    FILE *file = output_file(session->output);
    /* clang-format off */
    if (session->settings->format == FORMAT_JSON)
        return output_json_line(file, json_pack("{sI sI sI sI ss sI sI so so ss* so sb}",
            "time_ns", (json_int_t)time.since_start_ns,
            "unix_ns", (json_int_t)time.unix_ns,
            "pid", (json_int_t)record->key.process.pid,
            "thread", (json_int_t)record->thread,
            "watch", range->subject->text,
            "address", (json_int_t)range->guest.address,
            "bytes", (json_int_t)range->guest.bytes,
            "old", old,
            "new", new,
            "host_call", stack.host_call,
            "frames", frames_json(stack.frames, stack.count),
            "truncated", stack.is_truncated));
    /* clang-format on */
    fprintf(file, "%.6f  ", (double)time.since_start_ns / NS_PER_S);
    if (!session->settings->pid)
        fprintf(file, "process %u  ", record->key.process.pid);
    fprintf(file, "thread %u  %s at 0x%" PRIx64 ": ", record->thread, range->subject->text,
            range->guest.address);
    print_contents(old, file);
    fputs(" -> ", file);
    print_contents(new, file);
    if (stack.host_call || !stack.count)
        fprintf(file, "  by %s", stack.host_call ?: "the host");
    fputc('\n', file);
    frames_print(stack.frames, stack.count, file);
    if (stack.is_truncated)
        fputs("        ... and more\n", file);
    json_decref(old);
    json_decref(new);
    return NULL;
}
