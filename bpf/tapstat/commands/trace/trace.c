/* tapstat trace: one line for each instruction that passes the filters. */
#include "bpf/tapstat/commands/trace/address_range.h"
#include "bpf/tapstat/commands/trace/operand_test.h"
#include "bpf/tapstat/session/command_options.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/session/session.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"
#include "probes/command/message.h"
#include "probes/report/trace_lines.h"

#include <string.h>
#include <sys/param.h>

#include "bpf/tapstat/session/session_symbols.h"
#include "trace.skel.h"

#define DEFAULT_LIMIT 100000

/* All that an address test needs instrumented. */
#define ACCESS_OPCODES "load,store,.atomic.,=memory.copy,=memory.fill,=memory.init"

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
    struct memory_choice memory;
    uint64_t written, lost_so_far;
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
        operands[i].type = (tapvm_type)MIN(from->type, TAPVM_EXNREF);
        memcpy(operands[i].v128, halves, sizeof halves);
    }
}

/* Returns where the immediates are, which follow the texts. */
static const char *unpack_texts(const struct trace_event *event, struct tapvm_usdt_text *texts)
{
    const struct tapvm_usdt_text *from = (const void *)&event->operands[event->operand_room];
    if (!event->has_texts)
        return (const char *)from;
    for (size_t i = 0; i < event->operand_count; i++) {
        texts[i] = from[event->operand_count - 1 - i];
        texts[i].text[sizeof texts->text - 1] = '\0';
    }
    return (const char *)&from[event->operand_room];
}

static tapvm_error *write_event(void *state, const void *record, size_t size)
{
    (void)size;
    struct trace *trace = state;
    const struct trace_event *event = record;
    struct session *session = trace->session;
    const struct settings *settings = session->settings;
    const char *file = sent_names_find(session->names, &event->process, NAME_TEXT, event->file);
    tapvm_value operands[TAPVM_USDT_MAX_VALUES];
    unpack_operands(event, operands);
    struct tapvm_usdt_text texts[TAPVM_USDT_MAX_VALUES];
    const char *immediates = unpack_texts(event, texts);
    trace->lost_so_far = MAX(trace->lost_so_far, event->lost_before);
    bool shows_pid = settings->format == FORMAT_JSON || settings->spans_processes;
    struct event_time time = event_clock_read(&session->clock, event->time_ns);
    struct trace_line line = {
        .sequence = ++trace->written + trace->lost_so_far,
        .has_time = true,
        .time_ns = time.since_start_ns,
        .unix_ns = time.unix_ns,
        .pid = shows_pid ? event->process.pid : 0,
        .thread = event->thread,
        .function_id = event->function_id,
        .function =
            sent_names_find(session->names, &event->process, NAME_FUNCTION, event->function_id),
        .source_name =
            sent_names_find_source_name(session->names, &event->process, event->function_id),
        .offset = event->offset,
        .opcode = sent_names_find(session->names, &event->process, NAME_OPCODE, event->opcode),
        .immediates = immediates,
        .operand_texts = event->has_texts ? texts : NULL,
        .operands = operands,
        .operand_count = event->operand_count,
        .operands_left_out = event->input_count - event->operand_count,
        .read = {event->access.read.address, event->access.read.bytes, event->access.read_memory},
        .written = {event->access.written.address, event->access.written.bytes,
                    event->access.written_memory},
        .source = session_better_source(session, &event->process, event->function_id, event->offset,
                                        (tapvm_source){*file ? file : NULL, event->line, 0}),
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
        message("without --filter, %s costs a microsecond or two while it is traced, so the guest "
                "%s thousands of times slower; `tapstat top` shows which functions run",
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
        return held_selection_request(session, trace->bpf->obj, SELECT_INSTRUCTIONS,
                                      trace->opcodes);
    held_selection_forgo(trace->bpf->obj);
    return NULL;
}

static tapvm_error *complete_address_test(struct trace *trace)
{
    struct address_test *test = &trace->settings.addresses;
    test->memory = trace->memory.is_given || test->range_count ? trace->memory.index : ANY_MEMORY;
    if (test->range_count == 0 &&
        (test->ignores_reads || test->ignores_writes || trace->memory.is_given))
        test->ranges[test->range_count++] = (struct address_range){0, UINT64_MAX};
    return test->range_count > 0 && !trace->opcodes ? filter_parse(ACCESS_OPCODES, &trace->opcodes)
                                                    : NULL;
}

static tapvm_error *start(struct session *session, void *state)
{
    struct trace *trace = state;
    trace->session = session;
    trace->settings.limit = trace->limit.is_given ? trace->limit.events : DEFAULT_LIMIT;
    tapvm_error *error = complete_address_test(trace);
    if (error)
        return error;
    trace->bpf = trace_bpf__open();
    if (!trace->bpf)
        return error_out_of_memory();
    trace->bpf->rodata->settings = trace->settings;
    ring_set_size(trace->bpf->maps.events, trace->ring_bytes);
    error = choose_probe(session, trace);
    if (!error)
        error = session_load(session, trace->bpf->skeleton);
    if (error)
        return error;
    tell_cost(trace);
    return session_read_ring(session, trace->bpf->maps.events, write_event);
}

static void explain_rejections(const struct trace *trace)
{
    const struct trace_settings *settings = &trace->settings;
    message("instructions ran, but none passed the tests of%s%s%s%s%s",
            settings->thread ? " --thread" : "", settings->test_count ? " --operand" : "",
            settings->addresses.range_count ? " --address" : "",
            trace->memory.is_given ? " --memory" : "",
            settings->addresses.ignores_reads || settings->addresses.ignores_writes ? " --access"
                                                                                    : "");
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    struct trace *trace = state;
    losses_explain(session,
                   &(struct loss_advice){
                       .outcome = "events were lost",
                       .for_ring = "narrow the filters, or use --sample or a larger --buffer"});
    uint32_t outdated_pid = trace->bpf->bss->outdated_pid;
    bool is_empty = trace->written == 0 && window->lost == 0 && !outdated_pid;
    session->has_observed = !is_empty || trace->bpf->bss->has_rejected;
    if (is_empty && trace->bpf->bss->has_rejected)
        explain_rejections(trace);
    explain_no_events(session, window, "instruction to be traced ran", HINT_OF_STACKS);
    tapvm_error *error = trace_write_end(trace->written, window->lost, session->settings->format,
                                         output_file(session->output));
    if (error || !outdated_pid)
        return error;
    return tapvm_error_new(TAPVM_ERROR_UNSUPPORTED,
                           "process %u is left out: its tapvm is too old to tell addresses; "
                           "upgrade it, or use --operand",
                           outdated_pid);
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
        return usage_error("give at most %d", MAX_OPERAND_TESTS);
    return operand_test_parse(text, &settings->tests[settings->test_count++]);
}

static tapvm_error *option_address(const char *text, void *value)
{
    struct address_test *test = value;
    if (test->range_count == MAX_ADDRESS_RANGES)
        return usage_error("give at most %d", MAX_ADDRESS_RANGES);
    return address_range_parse(text, &test->ranges[test->range_count++]);
}

static tapvm_error *option_access(const char *text, void *value)
{
    struct address_test *test = value;
    test->ignores_reads = text_is_word(text, strlen(text), "write");
    test->ignores_writes = text_is_word(text, strlen(text), "read");
    if (test->ignores_reads || test->ignores_writes)
        return NULL;
    return usage_error("'%s' is neither read nor write", text);
}

static const struct command_option options[] = {
    {"--opcode", "FILTER", "only these opcodes: store,=call", INTO(option_filter, trace, opcodes)},
    {"--thread", "TID", "only this thread, as the target numbers it",
     INTO(option_positive, trace, settings.thread)},
    {"--operand", "[N=]RANGE", "only with an input, or input N, like 0, nan, 10..20 or 4096..",
     INTO(option_operand, trace, settings)},
    {"--address", "RANGE", "only accesses that touch it: 3520, 0xdc0+4 or 0x20000-0x2ffff",
     INTO(option_address, trace, settings.addresses)},
    {"--memory", "N", "only accesses to this memory; with --address, memory 0 by default",
     INTO(option_memory, trace, memory)},
    {"--access", "read|write", "only instructions that read memory, or that write it",
     INTO(option_access, trace, settings.addresses)},
    {"--sample", "N", "keep one event in N", INTO(option_positive, trace, settings.sample)},
    {"--limit", "N", "stop after N events; 100,000 by default, 0 for never",
     INTO(option_limit, trace, limit)},
    /* 32M holds the default limit's worth of usual events, however slow the reader is. */
    {"--buffer", "SIZE", "of the kernel's ring buffer; 32M by default",
     INTO(option_ring_size, trace, ring_bytes), .preset = "32M"},
    {0},
};

const struct command trace_command = {
    .name = "trace",
    .summary = "one line for each instruction, with its operands and source line",
    .examples = "  tapstat trace -p 4242 --filter parse_request --limit 200\n"
                "  tapstat trace -p 4242 --opcode div,rem --operand 1=0\n"
                "  tapstat trace -p 4242 --address 0xdc0+4 --access write\n"
                "  tapstat trace --filter =main --format json -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_FORMAT | TAKES_SYMBOLS,
    .needs = OFFER_BIT(instructions),
    .options = options,
    .state_size = sizeof(struct trace),
    .start = start,
    .report = report,
    .has_enough = has_enough,
    .finish = finish,
};
