/* Loads the eBPF program that times calls, and gives names to what it has gathered. */
#include "bpf/tapstat/commands/calls/calls_common.h"

#include "bpf/tapstat/kernel/log2_histogram.h"
#include "bpf/tapstat/session/command_options.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"
#include "probes/report/trace_lines.h"

#include <string.h>
#include <sys/param.h>

#include "calls.skel.h"

#define DEFAULT_MAX_KEYS (1 << 16)
#define DEFAULT_RING_BYTES (4 << 20)

static struct row_key name_key(const struct timing *timing, const struct call_key *key)
{
    struct names *names = timing->session->names;
    const struct process_key *process = &key->process;
    const struct timing_style *style = &timing->style;
    struct row_key row = {.pid = style->by.process ? process->pid : 0, .thread = key->thread};
    const char *function = NULL;
    if (!style->is_host || style->by.caller) {
        row.id = key->function_id;
        function = names_find(names, process, NAME_FUNCTION, row.id);
    }
    row.name = style->is_host ? names_find(names, process, NAME_TEXT, key->import) : function;
    if (style->is_host) {
        row.module = names_find(names, process, NAME_TEXT, key->import_module);
        row.caller = function;
    }
    return row;
}

/* A selection has filtered guest functions already. Host calls have no such thing. */
static bool passes_filters(struct timing *timing, const struct call_key *key, const char *import)
{
    timing->has_seen_a_call = true;
    if (!timing->style.is_host)
        return true;
    const char *module = timing->sieve.modules.filter
                             ? names_find(timing->session->names, &key->process, NAME_MODULE,
                                          MODULE_OF(key->function_id))
                             : "";
    return sieve_passes(&timing->sieve, import, module);
}

static tapvm_error *write_slow_call(void *state, const void *record, size_t size)
{
    (void)size;
    struct timing *timing = state;
    const struct call *call = record;
    struct row_key names = name_key(timing, &call->key);
    if (!passes_filters(timing, &call->key, names.name))
        return NULL;
    timing->written++;
    return timing_write_call(&timing->style, &names, call,
                             event_clock_read(&timing->clock, call->end_ns),
                             output_file(timing->session->output));
}

static tapvm_error *add_to_row(struct timing *timing, const struct row_key *key, uint32_t error,
                               const struct log2_histogram *latency)
{
    struct timing_row *row = rows_find_or_add(&timing->rows, key, sizeof *row);
    if (!row)
        return error_out_of_memory();
    log2_merge(&row->latency, latency);
    row->by_error[MIN(error, UNNAMED_ERROR)] += log2_count(latency);
    return NULL;
}

static tapvm_error *add_sum(void *state, const void *key_bytes, const void *latency)
{
    struct timing *timing = state;
    const struct call_key *key = key_bytes;
    struct row_key row = name_key(timing, key);
    if (!passes_filters(timing, key, row.name))
        return NULL;
    if (rows_are_full_for(&timing->rows, &row, timing->max_keys)) {
        timing->losses.has_too_many_rows = true;
        row = (struct row_key){.name = OTHER_NAME};
    }
    return add_to_row(timing, &row, key->error, latency);
}

static tapvm_error *add_spill(void *state, const void *error, const void *latency)
{
    return add_to_row(state, &(struct row_key){.name = OTHER_NAME}, *(const uint32_t *)error,
                      latency);
}

static tapvm_error *choose_probe(struct session *session, struct timing *timing)
{
    const struct settings *settings = session->settings;
    struct calls_bpf *bpf = timing->bpf;
    bool is_host = timing->style.is_host;
    bool is_selective = !is_host && (settings->filter || settings->module_filter);
    bpf_program__set_autoload(bpf->progs.hostcall__return, is_host);
    bpf_program__set_autoload(bpf->progs.function__return, !is_host && !is_selective);
    bpf_program__set_autoload(bpf->progs.selected__function__return, is_selective);
    if (is_selective)
        return selection_request(session, bpf->obj, SELECT_CALLS, NULL);
    selection_forgo(bpf->obj);
    return NULL;
}

static tapvm_error *open_maps(struct session *session, struct timing *timing)
{
    struct calls_bpf *bpf = timing->bpf;
    if (timing->min_ns)
        return session_read_ring(session, bpf->maps.slow_calls, write_slow_call);
    tapvm_error *error = sums_open(&timing->latencies, bpf->maps.latencies, sizeof(struct call_key),
                                   sizeof(struct log2_histogram), timing->max_keys);
    return error ? error
                 : sums_open(&timing->spill, bpf->maps.spill, sizeof(uint32_t),
                             sizeof(struct log2_histogram), UNNAMED_ERROR + 1);
}

tapvm_error *timing_start(struct session *session, struct timing *timing)
{
    const struct settings *settings = session->settings;
    struct timing_style *style = &timing->style;
    timing->session = session;
    timing->max_keys = timing->max_keys ? timing->max_keys : DEFAULT_MAX_KEYS;
    timing->ring_bytes = timing->ring_bytes ? timing->ring_bytes : DEFAULT_RING_BYTES;
    timing->sieve = sieve_of(settings, "host call so far", "calling module");
    style->format = settings->format;
    if (timing->min_ns)
        style->by = (struct timing_groups){.process = style->format == FORMAT_JSON ||
                                                      settings->spans_processes,
                                           .thread = true,
                                           .caller = true};

    timing->bpf = calls_bpf__open();
    if (!timing->bpf)
        return error_out_of_memory();
    timing->bpf->rodata->settings =
        (struct calls_settings){.min_ns = timing->min_ns,
                                .needs_thread = style->by.thread,
                                .needs_caller = style->by.caller,
                                .needs_module = settings->module_filter != NULL};
    ring_set_size(timing->bpf->maps.slow_calls, timing->min_ns ? timing->ring_bytes : 0);
    tapvm_error *error = choose_probe(session, timing);
    if (!error)
        error = session_load(session, timing->bpf->skeleton);
    if (!error)
        error = event_clock_start(&timing->clock, timing->bpf->obj);
    return error ? error : open_maps(session, timing);
}

tapvm_error *timing_collect(struct session *session, void *state)
{
    (void)session;
    struct timing *timing = state;
    if (timing->min_ns)
        return NULL;
    tapvm_error *error = sums_take(&timing->latencies, add_sum, timing);
    uint64_t spill = __atomic_load_n(&timing->bpf->bss->spilled, __ATOMIC_RELAXED);
    if (error || spill == timing->taken_spill)
        return error;
    timing->taken_spill = spill;
    return sums_take(&timing->spill, add_spill, timing);
}

tapvm_error *timing_report(struct session *session, void *state, const struct window *window)
{
    struct timing *timing = state;
    FILE *file = output_file(session->output);
    sieve_warn(&timing->sieve);
    bool has_other = rows_find(&timing->rows, &(struct row_key){.name = OTHER_NAME});
    losses_explain(&timing->losses, session,
                   &(struct loss_advice){.outcome = has_other ? "some calls are in " OTHER_NAME
                                                              : "calls were lost",
                                         .max_keys = timing->max_keys,
                                         .for_map = "raise --max-keys, or use --interval",
                                         .for_ring = "raise --min, or use a larger --buffer"});
    if (!timing->has_seen_a_call && !session->selection.has_warned)
        explain_no_events(session, window,
                          timing->min_ns ? "call of at least --min began and ended"
                                         : "call to be timed began and ended",
                          HINT_OF_STACKS);
    if (timing->min_ns && !window->is_last)
        return NULL;
    if (timing->min_ns)
        return trace_write_end(timing->written, session_lost(session), timing->style.format, file);
    tapvm_error *error = timing_write_rows(&timing->style, &timing->rows, window, file);
    rows_clear(&timing->rows);
    return error;
}

void timing_finish(void *state)
{
    struct timing *timing = state;
    sums_close(&timing->latencies);
    sums_close(&timing->spill);
    rows_clear(&timing->rows);
    calls_bpf__destroy(timing->bpf);
}

/* No call takes no time, so 0 can mean that the option was not given. */
static tapvm_error *option_minimum(const char *text, void *value)
{
    uint64_t *min_ns = value;
    tapvm_error *error = duration_parse(text, min_ns);
    *min_ns = MAX(*min_ns, 1);
    return error;
}

static tapvm_error *option_groups(const char *text, void *value)
{
    struct timing_groups *groups = value;
    for (const char *word = text;; word++) {
        size_t size = strcspn(word, ",");
        bool *group = text_is_word(word, size, "process")  ? &groups->process
                      : text_is_word(word, size, "thread") ? &groups->thread
                      : text_is_word(word, size, "caller") ? &groups->caller
                                                           : NULL;
        if (!group)
            return tapvm_error_new(TAPVM_ERROR_USAGE, "'%.*s' is not process, thread or caller",
                                   (int)size, word);
        *group = true;
        word += size;
        if (!*word)
            return NULL;
    }
}

const struct command_option timing_options[] = {
    {"min", 0, "DURATION", "one line for each call of at least this long, and no sums",
     option_minimum, offsetof(struct timing, min_ns)},
    {"by", 0, "GROUPS", "split rows by process, thread or, for host calls, caller", option_groups,
     offsetof(struct timing, style.by)},
    {"top", 0, "N", "only the N rows that took the most time; 0 shows all", option_count,
     offsetof(struct timing, style.top)},
    {"max-keys", 0, "N", "keys in the kernel's map, past which calls go to (other)",
     option_positive, offsetof(struct timing, max_keys)},
    {"buffer", 0, "SIZE", "of the kernel's ring buffer for --min; 4M by default", option_ring_size,
     offsetof(struct timing, ring_bytes)},
    {0},
};
