/* tapstat trace: one line for each instruction that passes the filters. */
#include "probes/report/trace.h"
#include "bpf/tapstat/message.h"
#include "bpf/tapstat/operand_test.h"
#include "bpf/tapstat/options.h"
#include "bpf/tapstat/session.h"
#include "probes/support/error.h"
#include "probes/support/quantity.h"

#include <string.h>
#include <sys/param.h>

#include "trace.skel.h"

#define DEFAULT_LIMIT 100000
/* Holds the default limit's worth of usual events, however slow the reader is. */
#define DEFAULT_RING_BYTES (32 << 20)

struct limit {
    bool is_given;
    uint64_t events;
};

struct trace {
    struct filter *opcodes;
    struct trace_settings settings;
    struct limit limit;
    uint64_t ring_bytes;

    struct session *session;
    struct trace_bpf *bpf;
    uint64_t start_ns, written, lost_so_far;
};

/* A limit that nobody asked for is no reason to end somebody's command. */
static void stop_at_limit(struct trace *trace)
{
    struct session *session = trace->session;
    char text[QUANTITY_TEXT_SIZE];
    if (!trace->limit.is_given)
        message("stopped tracing after %s events; --limit 0 lifts that",
                count_text(trace->written, text));
    if (session->settings->launch && !trace->limit.is_given)
        session_let_go(session);
    else
        session->is_stopping = true;
}

static void unpack_operands(const struct trace_event *event, tapvm_value *operands)
{
    for (size_t i = 0; i < event->operand_count; i++) {
        const struct tapvm_usdt_value *from = &event->operands[event->operand_count - 1 - i];
        uint64_t halves[] = {from->low, from->high};
        operands[i].type = (tapvm_type)MIN(from->type, TAPVM_EXTERNREF);
        memcpy(operands[i].v128, halves, sizeof halves);
    }
}

static tapvm_error *write_event(void *state, const void *record, size_t size)
{
    (void)size;
    struct trace *trace = state;
    const struct trace_event *event = record;
    struct session *session = trace->session;
    const struct settings *settings = session->settings;
    const char *file = names_find(session->names, &event->process, NAME_TEXT, event->file);
    tapvm_value operands[TAPVM_USDT_MAX_VALUES];
    unpack_operands(event, operands);
    trace->lost_so_far = MAX(trace->lost_so_far, event->lost_before);
    bool shows_pid = settings->format == FORMAT_JSON || settings->binary || settings->all;
    struct trace_line line = {
        .sequence = ++trace->written + trace->lost_so_far,
        .has_time = true,
        .time_ns = event->time_ns - trace->start_ns,
        .pid = shows_pid ? event->process.pid : 0,
        .thread = event->thread,
        .function_id = event->function_id,
        .function = names_find(session->names, &event->process, NAME_FUNCTION, event->function_id),
        .offset = event->offset,
        .opcode = names_find(session->names, &event->process, NAME_OPCODE, event->opcode),
        .immediates = (const char *)&event->operands[event->operand_room],
        .operands = operands,
        .operand_count = event->operand_count,
        .operands_left_out = event->input_count - event->operand_count,
        .source = {.file = *file ? file : NULL, .line = event->line},
    };
    tapvm_error *error = trace_write_line(&line, settings->format, output_file(session->output));
    if (trace->written == trace->settings.limit)
        stop_at_limit(trace);
    return error;
}

static void tell_cost(const struct trace *trace)
{
    const struct settings *settings = trace->session->settings;
    if (!settings->filter)
        message("without --filter, %s costs about a microsecond while it is traced, so the guest "
                "%s hundreds of times slower; `tapstat top` shows which functions run",
                trace->opcodes || settings->module_filter ? "each matching instruction"
                                                          : "every instruction",
                trace->opcodes || settings->module_filter ? "may run" : "runs");
}

static tapvm_error *choose_probe(struct session *session, struct trace *trace)
{
    const struct settings *settings = session->settings;
    bool is_selective = settings->filter || settings->module_filter || trace->opcodes;
    bpf_program__set_autoload(trace->bpf->progs.instruction__enter, !is_selective);
    bpf_program__set_autoload(trace->bpf->progs.selected__instruction__enter, is_selective);
    if (is_selective)
        return selection_request(session, trace->bpf->obj, SELECT_INSTRUCTIONS, trace->opcodes);
    selection_forgo(trace->bpf->obj);
    return NULL;
}

static tapvm_error *start(struct session *session, void *state)
{
    struct trace *trace = state;
    trace->session = session;
    trace->settings.limit = trace->limit.is_given ? trace->limit.events : DEFAULT_LIMIT;
    trace->bpf = trace_bpf__open();
    if (!trace->bpf)
        return error_out_of_memory();
    trace->bpf->rodata->settings = trace->settings;
    ring_set_size(trace->bpf->maps.events,
                  trace->ring_bytes ? trace->ring_bytes : DEFAULT_RING_BYTES);
    tapvm_error *error = choose_probe(session, trace);
    if (!error)
        error = session_load(session, trace->bpf->skeleton);
    if (error)
        return error;
    tell_cost(trace);
    trace->start_ns = now_ns();
    return session_read_ring(session, trace->bpf->maps.events, write_event);
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    const struct trace *trace = state;
    if (window->lost > 0)
        message("warning: events were lost; narrow the filters, or use --sample or a larger "
                "--buffer");
    return trace_write_end(trace->written, window->lost, session->settings->format,
                           output_file(session->output));
}

static bool has_enough(const void *state)
{
    const struct trace *trace = state;
    return trace->settings.limit &&
           __atomic_load_n(&trace->bpf->bss->delivered, __ATOMIC_RELAXED) >= trace->settings.limit;
}

static void finish(void *state)
{
    struct trace *trace = state;
    trace_bpf__destroy(trace->bpf);
}

static tapvm_error *option_limit(const char *text, void *value)
{
    struct limit *limit = value;
    limit->is_given = true;
    return count_parse(text, &limit->events);
}

static tapvm_error *option_operand(const char *text, void *value)
{
    struct trace_settings *settings = value;
    if (settings->test_count == MAX_OPERAND_TESTS)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "give at most %d", MAX_OPERAND_TESTS);
    return operand_test_parse(text, &settings->tests[settings->test_count++]);
}

static const struct command_option options[] = {
    {"opcode", 0, "FILTER", "only these opcodes: store,=call", option_filter,
     offsetof(struct trace, opcodes)},
    {"thread", 0, "TID", "only this thread, as the target numbers it", option_positive,
     offsetof(struct trace, settings.thread)},
    {"operand", 0, "[N=]RANGE", "only with an input, or input N, like 0, nan, 10..20 or 4096..",
     option_operand, offsetof(struct trace, settings)},
    {"sample", 0, "N", "keep one event in N", option_positive,
     offsetof(struct trace, settings.sample)},
    {"limit", 0, "N", "stop after N events; 100,000 by default, 0 for never", option_limit,
     offsetof(struct trace, limit)},
    {"buffer", 0, "SIZE", "of the kernel's ring buffer; 32M by default", option_ring_size,
     offsetof(struct trace, ring_bytes)},
    {0},
};

static const struct session_hooks hooks = {
    .start = start,
    .report = report,
    .has_enough = has_enough,
    .finish = finish,
};

const struct command trace_command = {
    .name = "trace",
    .summary = "one line for each instruction, with its operands and source line",
    .examples = "  tapstat trace -p 4242 --filter parse_request --limit 200\n"
                "  tapstat trace -p 4242 --opcode div,rem --operand 1=0\n"
                "  tapstat trace --filter =main --format json -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_FORMAT,
    .options = options,
    .state_size = sizeof(struct trace),
    .hooks = &hooks,
};
