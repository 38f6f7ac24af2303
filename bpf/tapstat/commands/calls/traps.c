/* tapstat traps: each guest that ends badly, with its stack and the calls that came before. */
#include "bpf/programs/traps.h"
#include "bpf/tapstat/commands/calls/calls_report.h"
#include "bpf/tapstat/session/command_options.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/values/value_output.h"
#include "probes/base/error.h"
#include "probes/base/json.h"
#include "probes/base/text.h"
#include "probes/report/trace_lines.h"

#include <inttypes.h>
#include <sys/param.h>

#include "traps.skel.h"

struct traps {
    uint32_t last;
    uint64_t ring_bytes;
    bool shows_throws;

    struct session *session;
    struct traps_bpf *bpf;
    uint64_t written;
};

static const char *sent_text(const struct traps *traps, const struct ended_guest *end, uint64_t id)
{
    return sent_names_find(traps->session->names, &end->process, NAME_TEXT, id);
}

static const char *cause_of(const struct traps *traps, const struct ended_guest *end)
{
    return end->is_throw ? "throw" : sent_text(traps, end, end->cause);
}

static size_t kept_calls(const struct traps *traps, const struct ended_guest *end)
{
    return MIN(end->call_count, traps->last);
}

/* From the oldest at 0. */
static const struct past_call *kept_call(const struct traps *traps, const struct ended_guest *end,
                                         size_t index)
{
    return &end->calls[(end->call_count - kept_calls(traps, end) + index) % traps->last];
}

/* The VM names them as it does the frames of a stack. */
static void name_functions(const struct traps *traps, const struct ended_guest *end,
                           struct named_stack *functions)
{
    struct ended_stack list = {.capture = {.places_offset = offsetof(struct ended_stack, places),
                                           .place_count = (unsigned char)kept_calls(traps, end)}};
    for (size_t i = 0; i < list.capture.place_count; i++)
        list.places[i].id = kept_call(traps, end, i)->function_id;
    value_stacks_name(traps->session, (pid_t)end->process.pid, &list.capture, functions);
}

static uint32_t error_of(const struct past_call *past, const char *import_module)
{
    if (past->depth)
        return past->unwound ? UNNAMED_ERROR : 0;
    bool is_wasi = strcmp(import_module, WASI_MODULE) == 0 ||
                   strcmp(import_module, OLD_WASI_MODULE) == 0 ||
                   strncmp(import_module, TAPVM_WASI_INTERFACE_PREFIX,
                           strlen(TAPVM_WASI_INTERFACE_PREFIX)) == 0;
    return is_wasi ? (uint32_t)MIN((uint64_t)past->result, UNNAMED_ERROR) : 0;
}

/* As `calls --min` and `hostcalls --min` would: into *list, or as text if `list` is NULL. */
static tapvm_error *add_call(const struct traps *traps, const struct ended_guest *end,
                             const struct past_call *past, const struct frame_name *function,
                             json_t **list)
{
    struct session *session = traps->session;
    struct calls_style style = {.is_host = !past->depth, .format = FORMAT_TEXT};
    struct import_names kept = {"unknown", "unknown"};
    if (style.is_host)
        bpf_map__lookup_elem(traps->bpf->maps.imports, &past->import, sizeof past->import, &kept,
                             sizeof kept, 0);
    char *import = text_printable(kept.name, strnlen(kept.name, sizeof kept.name));
    char *module = text_printable(kept.module, strnlen(kept.module, sizeof kept.module));
    tapvm_error *error = import && module ? NULL : error_out_of_memory();
    if (!error) {
        const char *name = function && function->name ? function->name : "unknown";
        struct row_key names = {
            .pid = !list && session->settings->spans_processes ? end->process.pid : 0,
            .thread = (uint32_t)end->thread,
            .id = past->function_id,
            .name = style.is_host ? import : name,
            .source_name = function ? function->source_name : NULL,
            .module = style.is_host ? module : NULL,
            .caller = style.is_host ? name : NULL};
        struct call call = {.key.error = error_of(past, module),
                            .duration_ns = past->duration_ns,
                            .depth = past->depth,
                            .result = past->result};
        struct event_time time = event_clock_read(&session->clock, past->end_ns);
        const struct call_values none = {0};
        if (list)
            *list = with_item(*list, calls_call_json(&style, &names, &call, &none, time));
        else
            error =
                calls_write_call(&style, &names, &call, &none, time, output_file(session->output));
    }
    free(import);
    free(module);
    return error;
}

static tapvm_error *add_calls(const struct traps *traps, const struct ended_guest *end,
                              json_t **list)
{
    struct named_stack functions;
    name_functions(traps, end, &functions);
    tapvm_error *error = NULL;
    for (size_t i = 0; !error && i < functions.count; i++)
        error = add_call(traps, end, kept_call(traps, end, i), functions.frames[i], list);
    return error;
}

static tapvm_error *write_json(const struct traps *traps, const struct ended_guest *end,
                               const struct named_stack *stack, struct event_time time, FILE *file)
{
    const char *cause = cause_of(traps, end);
    /* clang-format off */
    json_t *json = with_stack(
        json_pack("{sI sI sI sI ss ss ss so}",
                  "time_ns", (json_int_t)time.since_start_ns,
                  "unix_ns", (json_int_t)time.unix_ns,
                  "pid", (json_int_t)end->process.pid,
                  "thread", (json_int_t)end->thread,
                  "module", sent_text(traps, end, end->module),
                  "cause", cause,
                  "message", sent_text(traps, end, end->message),
                  "code", strcmp(cause, "exit") == 0 ? json_integer(end->code) : json_null()),
        stack);
    /* clang-format on */
    if (traps->last) {
        json_t *list = json_array();
        tapvm_error *error = add_calls(traps, end, &list);
        json = with_members(json, json_pack("{so}", "last", list));
        if (error) {
            json_decref(json);
            return error;
        }
    }
    return output_json_line(file, json);
}

static tapvm_error *write_text(const struct traps *traps, const struct ended_guest *end,
                               const struct named_stack *stack, struct event_time time, FILE *file)
{
    fprintf(file, "%4" PRIu64 ".%06" PRIu64 " %s in %s, process %u, thread %u: %s\n",
            time.since_start_ns / NS_PER_S, time.since_start_ns % NS_PER_S / 1000,
            cause_of(traps, end), sent_text(traps, end, end->module), end->process.pid, end->thread,
            sent_text(traps, end, end->message));
    stack_print(stack, file);
    if (traps->last)
        fputs(end->call_count ? "  last calls, oldest first:\n" : "  no calls since the attach\n",
              file);
    tapvm_error *error = traps->last ? add_calls(traps, end, NULL) : NULL;
    fputc('\n', file);
    return error;
}

static tapvm_error *write_end(void *state, const void *record, size_t size)
{
    (void)size;
    struct traps *traps = state;
    struct session *session = traps->session;
    const struct ended_guest *end = record;
    session->has_observed = true;
    if (!report_filter_passes_module(&session->filter, sent_text(traps, end, end->module)))
        return NULL;
    const struct tapvm_usdt_capture *capture = capture_check(&end->stack, sizeof end->stack);
    if (!capture) {
        session->skipped++;
        return NULL;
    }
    struct named_stack stack;
    value_stacks_name(session, (pid_t)end->process.pid, capture, &stack);
    traps->written++;
    return (session->settings->format == FORMAT_JSON ? write_json : write_text)(
        traps, end, &stack, event_clock_read(&session->clock, end->time_ns),
        output_file(session->output));
}

static tapvm_error *start(struct session *session, void *state)
{
    struct traps *traps = state;
    bool is_selective = session->settings->filter;
    if (traps->last > MAX_LAST_CALLS)
        return usage_error("--last keeps at most %d calls", MAX_LAST_CALLS);
    if (is_selective && !traps->last)
        return usage_error("--filter chooses the calls that --last keeps; add --last N");
    if (traps->shows_throws)
        support_narrow(&session->support, OFFER_BIT(exceptions));
    traps->session = session;
    struct traps_bpf *bpf = traps->bpf = traps_bpf__open();
    if (!bpf)
        return error_out_of_memory();
    bpf->rodata->settings.last = traps->last;
    ring_set_size(bpf->maps.ends, traps->ring_bytes);
    bpf_program__set_autoload(bpf->progs.hostcall__return, traps->last > 0);
    bpf_program__set_autoload(bpf->progs.selected__function__return, is_selective);
    bpf_program__set_autoload(bpf->progs.exception__throw, traps->shows_throws);
    tapvm_error *error = NULL;
    if (is_selective)
        error = held_selection_request(session, bpf->obj, SELECT_CALLS, NULL);
    else
        held_selection_forgo(bpf->obj);
    if (!error)
        error = session_load(session, bpf->skeleton);
    return error ? error : session_read_ring(session, bpf->maps.ends, write_end);
}

static tapvm_error *arrive(struct session *session, void *state, struct process *process)
{
    (void)state;
    return value_stacks_arrive(session, process);
}

static void leave(void *state, struct process *process)
{
    (void)state;
    value_stacks_leave(process);
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    const struct traps *traps = state;
    report_filter_warn(&session->filter);
    losses_explain(session, &(struct loss_advice){
                                .outcome = "events were lost",
                                .max_keys = MAX_IMPORTS,
                                .for_map = "that many imports are named; observe fewer processes",
                                .for_ring = "use a larger --buffer"});
    return window->is_last
               ? trace_write_end(traps->written, session_lost(session), session->settings->format,
                                 output_file(session->output))
               : NULL;
}

static void finish(void *state)
{
    traps_bpf__destroy(((struct traps *)state)->bpf);
}

static const struct command_option options[] = {
    {"--last", "N", "add the thread's last N host calls, and calls that match --filter",
     INTO(option_positive, traps, last)},
    {"--thrown", NULL, "add each exception where it is thrown, caught or not",
     INTO(option_switch, traps, shows_throws)},
    {"--buffer", "SIZE", "of the kernel's ring buffer; 4M by default",
     INTO(option_ring_size, traps, ring_bytes), .preset = "4M"},
    {0},
};

const struct command traps_command = {
    .name = "traps",
    .summary = "each trap, uncaught exception, failing exit and timeout, with its stack",
    .examples = "  tapstat traps --all\n"
                "  tapstat traps -p 4242 --last 20 --filter handle_request\n"
                "  tapstat traps --format json -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_FORMAT | TAKES_SYMBOLS,
    .needs = OFFER_BIT(traps),
    .filtered = {.name = "function", .module = "module that ended"},
    .options = options,
    .state_size = sizeof(struct traps),
    .start = start,
    .arrive = arrive,
    .leave = leave,
    .report = report,
    .finish = finish,
};
