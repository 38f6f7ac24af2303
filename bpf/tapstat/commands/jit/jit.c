/* tapstat jit: what the compiler does, as it happens or summed in the kernel. */
#include "bpf/programs/jit.h"
#include "bpf/tapstat/commands/jit/jit_summary.h"
#include "bpf/tapstat/session/command_options.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/session/session.h"
#include "probes/base/error.h"
#include "probes/command/message.h"
#include "probes/report/compilation_lines.h"
#include "probes/report/trace_lines.h"

#include "bpf/tapstat/session/session_symbols.h"
#include "jit.skel.h"

#define MAX_KEYS (1 << 18)

_Static_assert((int)JIT_EVENT_COUNT == COMPILATION_EVENT_COUNT, "the two enums are alike");

struct jit {
    bool details, summary;
    uint64_t ring_bytes;

    struct session *session;
    struct jit_bpf *bpf;
    struct jit_needs needs;
    uint64_t written;
    struct jit_summary sums;
};

static bool passes_filters(struct jit *jit, const struct process_key *process, uint64_t id)
{
    jit->session->has_observed = true;
    if (!jit->needs.function)
        return true;
    const char *function = sent_names_find(jit->session->names, process, NAME_FUNCTION, id);
    const char *module = sent_names_find(jit->session->names, process, NAME_MODULE, MODULE_OF(id));
    const char *source_name = sent_names_find_source_name(jit->session->names, process, id);
    return report_filter_passes(&jit->session->filter, function, source_name, module);
}

static tapvm_compilation event_of(struct sent_names *names, const struct jit_record *record)
{
    return (tapvm_compilation){
        .event = (tapvm_compilation_event)record->event,
        .job = record->job,
        .configuration = sent_names_find_text(names, &record->process, record->configuration),
        .level = record->level,
        .hotness = record->hotness,
        .queue_length = record->queue_length,
        .waited_ns = record->waited_ns,
        .reason = sent_names_find_text(names, &record->process, record->reason),
        .cause = sent_names_find_text(names, &record->process, record->cause),
        .offset = record->offset,
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only printed
        .code_address = (const void *)(uintptr_t)record->code_address,
        .code_bytes = record->code_bytes,
        .body_bytes = record->body_bytes,
        .front_ns = record->front_ns,
        .back_ns = record->back_ns,
        .inlined_calls = record->inlined_calls,
        .dispatched_calls = record->dispatched_calls,
        .ir_size_before = record->ir_size_before,
        .ir_size_after = record->ir_size_after,
    };
}

static tapvm_error *write_event(void *state, const void *bytes, size_t size)
{
    (void)size;
    struct jit *jit = state;
    const struct jit_record *record = bytes;
    const struct process_key *process = &record->process;
    uint64_t id = record->function_id;
    if (!passes_filters(jit, process, id))
        return NULL;
    const struct session *session = jit->session;
    const struct settings *settings = session->settings;
    tapvm_compilation event = event_of(session->names, record);
    struct event_time time = event_clock_read(&session->clock, record->time_ns);
    struct compilation_line line = {
        .event = &event,
        .time_ns = time.since_start_ns,
        .unix_ns = time.unix_ns,
        .pid = settings->format == FORMAT_JSON || !settings->pid ? process->pid : 0,
        .function_id = id,
        .function = sent_names_find(session->names, process, NAME_FUNCTION, id),
        .source_name = sent_names_find_source_name(session->names, process, id),
        .module = sent_names_find(session->names, process, NAME_MODULE, MODULE_OF(id)),
        .source = {.file = sent_names_find_text(session->names, process, record->file),
                   .line = record->line},
    };
    line.source = session_better_source(session, process, id, TAPVM_WHOLE_FUNCTION, line.source);
    jit->written++;
    return compilation_write_line(&line, settings->format, output_file(session->output));
}

static tapvm_error *add_count(void *state, const void *key_bytes, const void *count)
{
    struct jit *jit = state;
    const struct jit_key *key = key_bytes;
    if (!passes_filters(jit, &key->process, key->function_id))
        return NULL;
    return jit_summary_count(&jit->sums, (enum jit_event)key->kind,
                             sent_names_find_text(jit->session->names, &key->process, key->reason),
                             *(const uint64_t *)count);
}

static tapvm_error *add_histogram(void *state, const void *key_bytes, const void *histogram)
{
    struct jit *jit = state;
    const struct jit_key *key = key_bytes;
    if (passes_filters(jit, &key->process, key->function_id))
        log2_merge(&jit->sums.histograms[key->kind], histogram);
    return NULL;
}

static tapvm_error *open_sums(struct session *session, struct jit *jit)
{
    tapvm_error *error = session_read_sums(session, jit->bpf->maps.counts, sizeof(struct jit_key),
                                           sizeof(uint64_t), MAX_KEYS, add_count);
    return error ? error
                 : session_read_sums(session, jit->bpf->maps.histograms, sizeof(struct jit_key),
                                     sizeof(struct log2_histogram), MAX_KEYS, add_histogram);
}

static tapvm_error *start(struct session *session, void *state)
{
    struct jit *jit = state;
    const struct settings *settings = session->settings;
    if (settings->interval_ns && !jit->summary)
        message("warning: --interval does nothing without --summary");
    jit->session = session;
    jit->needs = (struct jit_needs){.stream = jit->details || !jit->summary,
                                    .summary = jit->summary,
                                    .function = settings->filter || settings->module_filter};
    jit->bpf = jit_bpf__open();
    if (!jit->bpf)
        return error_out_of_memory();
    jit->bpf->rodata->needs = jit->needs;
    bool follows_queue = jit->details || jit->summary;
    bpf_program__set_autoload(jit->bpf->progs.compile__queued, follows_queue);
    bpf_program__set_autoload(jit->bpf->progs.compile__unqueued, follows_queue);
    bpf_program__set_autoload(jit->bpf->progs.compile__start, follows_queue);
    if (jit->needs.stream)
        ring_set_size(jit->bpf->maps.records, jit->ring_bytes);

    tapvm_error *error = session_load(session, jit->bpf->skeleton);
    if (!error && jit->needs.summary)
        error = open_sums(session, jit);
    if (!error && jit->needs.stream)
        error = session_read_ring(session, jit->bpf->maps.records, write_event);
    return error;
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    struct jit *jit = state;
    enum format format = session->settings->format;
    FILE *file = output_file(session->output);
    tapvm_error *error =
        jit->needs.summary ? jit_summary_write(&jit->sums, window, format, file) : NULL;
    jit_summary_clear(&jit->sums);
    losses_explain(session,
                   &(struct loss_advice){.outcome = "events were lost",
                                         .max_keys = MAX_KEYS,
                                         .for_map = "use --interval",
                                         .for_ring = "use --summary or a larger --buffer"});
    if (error || !window->is_last)
        return error;
    report_filter_warn(&session->filter);
    explain_no_events(session, window, "function was compiled",
                      "`tapstat top` shows the tier of those that run");
    uint64_t lost = session_lost(session);
    return jit->needs.stream ? trace_write_end(jit->written, lost, format, file) : NULL;
}

static void finish(void *state)
{
    struct jit *jit = state;
    jit_summary_clear(&jit->sums);
    jit_bpf__destroy(jit->bpf);
}

static const struct command_option options[] = {
    {"--details", NULL, "also when a job is queued, is unqueued and starts",
     INTO(option_switch, jit, details)},
    {"--summary", NULL, "histograms and counts of reasons, in place of the events",
     INTO(option_switch, jit, summary)},
    /* 16M is about 90,000 events: more than come from invalidating all of a large program. */
    {"--buffer", "SIZE", "of the kernel's ring buffer; 16M by default",
     INTO(option_ring_size, jit, ring_bytes), .preset = "16M"},
    {0},
};

const struct command jit_command = {
    .name = "jit",
    .summary = "compilations, deoptimisations and invalidations",
    .examples = "  tapstat jit -p 4242\n"
                "  tapstat jit --details --filter parse -- tapvm run app.wasm\n"
                "  tapstat jit --summary --interval 10s --all\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_INTERVAL | TAKES_FORMAT |
             TAKES_SYMBOLS,
    .needs = OFFER_BIT(compilations),
    .filtered = {.name = "compiled function", .module = "compiled module"},
    .options = options,
    .state_size = sizeof(struct jit),
    .start = start,
    .report = report,
    .finish = finish,
};
