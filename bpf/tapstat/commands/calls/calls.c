/*
 * tapstat calls and tapstat hostcalls: how often guest or host functions return, how, and how soon.
 * The two differ only in their probe and their keys.
 */
#include "bpf/tapstat/commands/calls/calls_report.h"
#include "bpf/tapstat/kernel/log2_histogram.h"
#include "bpf/tapstat/session/command_options.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/session/session.h"
#include "bpf/tapstat/values/hostcall_scope.h"
#include "bpf/tapstat/values/named_captures.h"
#include "bpf/tapstat/values/path_filter.h"
#include "bpf/tapstat/values/value_output.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"
#include "probes/command/message.h"
#include "probes/report/trace_lines.h"

#include <string.h>
#include <sys/param.h>

#include "calls.skel.h"

#define DEFAULT_MAX_KEYS 65536
#define DEFAULT_MAX_GROUPS 10000 /* each takes 2 KiB */

/* The state of either command. */
struct calls {
    struct calls_style style;
    uint64_t min_ns, ring_bytes;
    uint32_t max_keys;
    bool streams, has_groups;

    struct named_captures named;
    struct session *session;
    struct calls_bpf *bpf;
    struct sums spill; /* taken only when it has grown */
    struct rows rows;
    uint64_t written, taken_spill, explained_drops;
};

static struct row_key name_key(const struct calls *calls, const struct call_key *key)
{
    struct sent_names *names = calls->session->names;
    const struct process_key *process = &key->process;
    const struct calls_style *style = &calls->style;
    struct row_key row = {.pid = style->by.process ? process->pid : 0, .thread = key->thread};
    const char *function = NULL;
    if (!style->is_host || style->by.caller) {
        row.id = key->function_id;
        function = sent_names_find(names, process, NAME_FUNCTION, row.id);
        row.source_name = sent_names_find_source_name(names, process, row.id);
    }
    row.name = style->is_host ? sent_names_find(names, process, NAME_TEXT, key->import) : function;
    if (style->is_host) {
        row.module = sent_names_find(names, process, NAME_TEXT, key->import_module);
        row.caller = function;
    }
    return row;
}

/* A selection has filtered guest functions already. Host calls have one only with values. */
static bool passes_filters(struct calls *calls, const struct call_key *key, const char *import)
{
    calls->session->has_observed = true;
    if (!calls->style.is_host)
        return true;
    const char *module = calls->session->filter.modules.filter
                             ? sent_names_find(calls->session->names, &key->process, NAME_MODULE,
                                               MODULE_OF(key->function_id))
                             : "";
    return report_filter_passes(&calls->session->filter, import, NULL, module);
}

static tapvm_error *write_call(void *state, const void *record, size_t size)
{
    struct calls *calls = state;
    const struct call *call = record;
    struct row_key names = name_key(calls, &call->key);
    if (!passes_filters(calls, &call->key, names.name))
        return NULL;
    struct call_values values = {.capture = capture_check(call + 1, size - sizeof *call)};
    if (!values.capture && size > sizeof *call) {
        calls->session->skipped++;
        return NULL;
    }
    if (values.capture && calls->style.values.wants_stack)
        value_stacks_name(calls->session, (pid_t)call->key.process.pid, values.capture,
                          &values.stack);
    calls->written++;
    return calls_write_call(&calls->style, &names, call, &values,
                            event_clock_read(&calls->session->clock, call->end_ns),
                            output_file(calls->session->output));
}

static tapvm_error *add_to_row(struct calls *calls, const struct row_key *key, uint32_t error,
                               const struct log2_histogram *latency)
{
    struct calls_row *row = rows_find_or_add(&calls->rows, key, sizeof *row);
    if (!row)
        return error_out_of_memory();
    log2_merge(&row->latency, latency);
    row->by_error[MIN(error, UNNAMED_ERROR)] += log2_count(latency);
    return NULL;
}

/* `row` is left as the key of the row that took the calls. */
static tapvm_error *add_named(struct calls *calls, const struct call_key *key, struct row_key *row,
                              const struct log2_histogram *latency)
{
    if (!passes_filters(calls, key, row->name))
        return NULL;
    if (rows_are_full_for(&calls->rows, row, calls->max_keys)) {
        calls->session->has_too_many_rows = true;
        *row = (struct row_key){.name = OTHER_NAME};
    }
    return add_to_row(calls, row, key->error, latency);
}

static tapvm_error *add_sum(void *state, const void *key, const void *latency)
{
    struct row_key row = name_key(state, key);
    return add_named(state, key, &row, latency);
}

static tapvm_error *add_group(void *state, const void *key_bytes, const void *sum_bytes)
{
    struct calls *calls = state;
    const struct call_key *key = key_bytes;
    const struct group_latency *sum = sum_bytes;
    const struct value_plan *plan = &calls->style.values;
    const struct tapvm_usdt_capture *capture = capture_check(&sum->group, sizeof sum->group);
    if (!capture)
        return add_to_row(calls, &(struct row_key){.name = OTHER_NAME}, key->error, &sum->latency);
    char *identity = value_group_identity(plan, capture);
    struct row_key names = name_key(calls, key);
    names.group = identity;
    tapvm_error *error =
        identity ? add_named(calls, key, &names, &sum->latency) : error_out_of_memory();
    struct calls_row *row = !error && names.group ? rows_find(&calls->rows, &names) : NULL;
    if (row && !row->group.key && !row->group.json)
        error = value_group_describe(&row->group, &calls->rows, calls->session,
                                     (pid_t)key->process.pid, plan, capture);
    free(identity);
    return error;
}

static tapvm_error *add_spill(void *state, const void *error, const void *latency)
{
    return add_to_row(state, &(struct row_key){.name = OTHER_NAME}, *(const uint32_t *)error,
                      latency);
}

static tapvm_error *request_captures(struct session *session, struct calls *calls)
{
    struct value_plan *plan = &calls->style.values;
    struct capture_program program;
    tapvm_error *error = value_plan_configure(plan, &calls->bpf->rodata_captures->capture_settings);
    if (!error)
        error = value_plan_compile(plan, NULL, &program);
    if (!error)
        error = held_selection_request(session, calls->bpf->obj, SELECT_CALLS, NULL);
    if (!error)
        error = held_selection_capture(session, capture_program_json(&program));
    return error ? error : named_captures_open(&calls->named, session, plan);
}

static tapvm_error *request_hostcalls(struct session *session, struct calls *calls)
{
    struct capture_program common;
    json_t *imports;
    tapvm_error *error = held_selection_request(session, calls->bpf->obj, 0, NULL);
    if (!error)
        error =
            hostcall_programs(&calls->style.values, session->settings->filter,
                              &calls->bpf->rodata_captures->capture_settings, &common, &imports);
    if (!error)
        error = held_selection_hostcalls(session, imports);
    return error ? error : held_selection_capture(session, capture_program_json(&common));
}

static tapvm_error *choose_probe(struct session *session, struct calls *calls)
{
    const struct settings *settings = session->settings;
    struct calls_bpf *bpf = calls->bpf;
    bool is_host = calls->style.is_host;
    bool captures = !value_plan_is_empty(&calls->style.values);
    bool is_selective = !is_host && !captures && (settings->filter || settings->module_filter);
    bpf_program__set_autoload(bpf->progs.hostcall__return, is_host && !captures);
    bpf_program__set_autoload(bpf->progs.captured__hostcall__return, is_host && captures);
    bpf_program__set_autoload(bpf->progs.function__return, !is_host && !is_selective && !captures);
    bpf_program__set_autoload(bpf->progs.captured__function__return, !is_host && captures);
    bpf_program__set_autoload(bpf->progs.selected__function__return, is_selective);
    bpf_program__set_autoload(bpf->progs.function__dropped, !is_host);
    static const char *const newer_probes[] = {"function__dropped", NULL};
    session->programs.optional_probes = newer_probes;
    if (captures)
        return is_host ? request_hostcalls(session, calls) : request_captures(session, calls);
    if (is_selective)
        return held_selection_request(session, bpf->obj, SELECT_CALLS, NULL);
    held_selection_forgo(bpf->obj);
    return NULL;
}

static tapvm_error *open_maps(struct session *session, struct calls *calls)
{
    struct calls_bpf *bpf = calls->bpf;
    if (calls->streams)
        return session_read_ring(session, bpf->maps.slow_calls, write_call);
    tapvm_error *error =
        calls->has_groups
            ? session_read_sums(session, bpf->maps.group_latencies, sizeof(struct call_key),
                                sizeof(struct group_latency), calls->max_keys, add_group)
            : session_read_sums(session, bpf->maps.latencies, sizeof(struct call_key),
                                sizeof(struct log2_histogram), calls->max_keys, add_sum);
    return error ? error
                 : sums_open(&calls->spill, bpf->maps.spill, sizeof(uint32_t),
                             sizeof(struct log2_histogram), UNNAMED_ERROR + 1);
}

static tapvm_error *start(struct session *session, struct calls *calls)
{
    const struct settings *settings = session->settings;
    struct calls_style *style = &calls->style;
    calls->session = session;
    style->format = settings->format;
    calls->streams = calls->min_ns || style->values.shown.count;
    calls->has_groups = style->values.key || style->values.wants_stack;
    if (!calls->max_keys)
        calls->max_keys = calls->has_groups ? DEFAULT_MAX_GROUPS : DEFAULT_MAX_KEYS;
    if (calls->streams)
        style->by = (struct calls_groups){.process = style->format == FORMAT_JSON ||
                                                     settings->spans_processes,
                                          .thread = true,
                                          .caller = true};

    calls->bpf = calls_bpf__open();
    if (!calls->bpf)
        return error_out_of_memory();
    calls->bpf->rodata->settings =
        (struct calls_settings){.min_ns = calls->min_ns,
                                .streams = calls->streams,
                                .has_groups = calls->has_groups,
                                .needs_thread = style->by.thread,
                                .needs_caller = style->by.caller,
                                .needs_module = settings->module_filter != NULL};
    ring_set_size(calls->bpf->maps.slow_calls, calls->streams ? calls->ring_bytes : 0);
    tapvm_error *error = choose_probe(session, calls);
    if (!error)
        error = path_filter_configure(settings, calls->bpf->obj,
                                      &calls->bpf->rodata_captures->capture_settings);
    if (!error)
        error = session_load(session, calls->bpf->skeleton);
    return error ? error : open_maps(session, calls);
}

static tapvm_error *start_calls(struct session *session, void *state)
{
    struct calls *calls = state;
    if (calls->style.by.caller)
        return usage_error("only hostcalls has --by caller; `tapstat profile` shows callers");
    const struct value_plan *values = &calls->style.values;
    if (values->wants_stack)
        support_narrow(&session->support, OFFER_BIT(call_stacks));
    if (values->shown.count || values->conditions.count || values->key)
        support_narrow(&session->support,
                       value_plan_needs_scope(values) ? OFFER_BIT(names) : OFFER_BIT(values));
    tapvm_error *error = start(session, calls);
    if (!error && !session->settings->filter)
        message("without --filter, every call costs a microsecond or two while it is timed, which "
                "can slow the guest many times over; `tapstat top` counts calls cheaply");
    return error;
}

static tapvm_error *start_hostcalls(struct session *session, void *state)
{
    struct calls *calls = state;
    calls->style.is_host = true;
    return start(session, calls);
}

static tapvm_error *arrive(struct session *session, void *state, struct process *process)
{
    const struct calls *calls = state;
    return calls->style.values.wants_stack ? value_stacks_arrive(session, process) : NULL;
}

static void leave(void *state, struct process *process)
{
    (void)state;
    value_stacks_leave(process);
}

static tapvm_error *collect(void *state)
{
    struct calls *calls = state;
    uint64_t spill = __atomic_load_n(&calls->bpf->bss->spilled, __ATOMIC_RELAXED);
    if (calls->streams || spill == calls->taken_spill)
        return NULL;
    calls->taken_spill = spill;
    return sums_take(&calls->spill, add_spill, calls);
}

static void explain_drops(struct calls *calls)
{
    uint64_t drops = __atomic_load_n(&calls->bpf->bss->dropped_by_vm, __ATOMIC_RELAXED);
    if (drops != calls->explained_drops)
        message(
            "warning: too many Go calls were open at once, so calls were lost; narrow --filter");
    calls->explained_drops = drops;
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    struct calls *calls = state;
    FILE *file = output_file(session->output);
    report_filter_warn(&session->filter);
    /* With values the VM filters, so tapstat has seen no other names to suggest. */
    if (window->is_last && !session->has_observed && calls->style.is_host &&
        !value_plan_is_empty(&calls->style.values))
        warn_of(hostcall_filter_check(session->settings->filter));
    explain_drops(calls);
    bool has_other = rows_find(&calls->rows, &(struct row_key){.name = OTHER_NAME});
    losses_explain(session,
                   &(struct loss_advice){
                       .outcome = has_other ? "some calls are in " OTHER_NAME : "calls were lost",
                       .max_keys = calls->max_keys,
                       .for_map = "raise --max-keys, or use --interval",
                       .for_ring = calls->min_ns ? "raise --min, or use a larger --buffer"
                                                 : "use --where, --min or a larger --buffer"});
    if (!path_filter_warn(session, window))
        explain_no_events(session, window,
                          calls->style.values.conditions.count
                              ? "call that passes --where began and ended"
                          : calls->min_ns ? "call of at least --min began and ended"
                                          : "call to be timed began and ended",
                          HINT_OF_STACKS);
    if (calls->streams && !window->is_last)
        return NULL;
    if (calls->streams)
        return trace_write_end(calls->written, session_lost(session), calls->style.format, file);
    tapvm_error *error = calls_write_rows(&calls->style, &calls->rows, window, file);
    rows_clear(&calls->rows);
    return error;
}

static void finish(void *state)
{
    struct calls *calls = state;
    sums_close(&calls->spill);
    rows_clear(&calls->rows);
    named_captures_close(&calls->named);
    value_plan_free(&calls->style.values);
    calls_bpf__destroy(calls->bpf);
}

static tapvm_error *option_groups(const char *text, void *value)
{
    struct calls_groups *groups = value;
    for (const char *word = text;; word++) {
        size_t size = strcspn(word, ",");
        bool *group = text_is_word(word, size, "process")  ? &groups->process
                      : text_is_word(word, size, "thread") ? &groups->thread
                      : text_is_word(word, size, "caller") ? &groups->caller
                                                           : NULL;
        if (!group)
            return usage_error("'%.*s' is not process, thread or caller", (int)size, word);
        *group = true;
        word += size;
        if (!*word)
            return NULL;
    }
}

static const struct command_option options[] = {
    {"--min", "DURATION", "one line for each call of at least this long, and no sums",
     INTO(option_minimum, calls, min_ns)},
    {"--show", "LIST", "one line for each call, with values such as 'arg0, str(arg1), ret'",
     INTO(option_show, calls, style.values)},
    {"--where", "CONDITION", "only calls that pass it, such as 'ret < 0' or 'str(arg1) ~ *.csv'",
     INTO(option_where, calls, style.values)},
    {"--key", "EXPRESSION", "split rows by its value", INTO(option_key, calls, style.values)},
    {"--stack", NULL, "split rows by the guest's stack, or add that to each line",
     INTO(option_switch, calls, style.values.wants_stack)},
    {"--by", "GROUPS", "split rows by process, thread or, for host calls, caller",
     INTO(option_groups, calls, style.by)},
    {"--top", "N", "only the N rows that took the most time; 0 shows all",
     INTO(option_count, calls, style.top)},
    {"--max-keys", "N", "keys in the kernel's map, past which calls go to (other)",
     INTO(option_positive, calls, max_keys)},
    {"--buffer", "SIZE", "of the kernel's ring buffer for --min and --show; 4M by default",
     INTO(option_ring_size, calls, ring_bytes), .preset = "4M"},
    {0},
};

const struct command calls_command = {
    .name = "calls",
    .summary = "calls, errors and a latency histogram for each function",
    .examples =
        "  tapstat calls -p 4242 --filter handle_request,render -d 10s\n"
        "  tapstat calls -p 4242 --filter handle_request --min 50ms\n"
        "  tapstat calls -p 4242 --filter =lookup --show 'str(arg0), ret' --where 'ret < 0'\n"
        "  tapstat calls --top 10 -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_INTERVAL | TAKES_FORMAT |
             TAKES_SYMBOLS | TAKES_PATH,
    .needs = OFFER_BIT(calls),
    .options = options,
    .state_size = sizeof(struct calls),
    .start = start_calls,
    .arrive = arrive,
    .leave = leave,
    .collect = collect,
    .report = report,
    .finish = finish,
};

const struct command hostcalls_command = {
    .name = "hostcalls",
    .summary = "calls, errors and a latency histogram for each WASI or host function",
    .examples = "  tapstat hostcalls -p 4242 -d 10s\n"
                "  tapstat hostcalls -p 4242 --filter '~poll_oneoff' --min 10ms\n"
                "  tapstat hostcalls -p 4242 --show args --where 'ret != 0'\n"
                "  tapstat hostcalls -p 4242 --filter path_open --key path\n"
                "  tapstat hostcalls --by caller -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_INTERVAL | TAKES_FORMAT |
             TAKES_SYMBOLS | TAKES_PATH,
    .needs = OFFER_BIT(hostcalls),
    .filtered = {"host call so far", "calling module", .is_host_call = true},
    .options = options,
    .state_size = sizeof(struct calls),
    .start = start_hostcalls,
    .arrive = arrive,
    .leave = leave,
    .collect = collect,
    .report = report,
    .finish = finish,
};
