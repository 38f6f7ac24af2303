/* tapstat annotate: source lines beside their exact counts and their samples, and line coverage. */
#include "bpf/tapstat/commands/annotate/annotate_formats.h"
#include "bpf/tapstat/commands/annotate/counted_functions.h"
#include "bpf/tapstat/commands/profile/sampler.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/target/module_copies.h"
#include "probes/base/error.h"
#include "probes/command/message.h"

#include "hist.skel.h"

enum annotate_format {
    ANNOTATE_TEXT,
    ANNOTATE_JSON,
    ANNOTATE_LCOV,
};

static const char *const format_names[] = {"text", "json", "lcov", NULL};
static annotate_writer *const writers[] = {annotate_write_text, annotate_write_json,
                                           annotate_write_lcov};

struct annotate {
    enum annotate_format format;
    bool with_instructions;
    uint64_t top;
    uint32_t max_keys;
    struct sampler_options sampling;
    struct source_texts texts;

    /* Coverage takes no samples, and so has the programs of `hist` in place of a sampler. */
    struct hist_bpf *bpf;
    struct sampler *sampler;
    struct tree tree;
    const __u64 *spilled;
    uint64_t reported_spill;
    struct counted_functions functions;
};

static const struct hist_needs NEEDS = {.module = true, .blocks = true};

static tapvm_error *add_block(void *state, const void *key, const void *count)
{
    struct annotate *annotate = state;
    return counted_functions_add_block(&annotate->functions, key, *(const uint64_t *)count)
               ? NULL
               : error_out_of_memory();
}

static tapvm_error *load_for_coverage(struct session *session, struct annotate *annotate)
{
    if (annotate->with_instructions || annotate->top)
        return usage_error("lcov has every line and no instructions; leave out %s",
                           annotate->top ? "--top" : "--instructions");
    struct hist_bpf *bpf = annotate->bpf = hist_bpf__open();
    if (!bpf)
        return error_out_of_memory();
    bpf->rodata->needs = NEEDS;
    bpf_program__set_autoload(bpf->progs.instruction__count, false);
    bpf_program__set_autoload(bpf->progs.instruction__enter, false);
    tapvm_error *error = session_load(session, bpf->skeleton);
    annotate->spilled = &bpf->bss->spilled;
    return error;
}

static tapvm_error *load_sampler(struct session *session, struct annotate *annotate)
{
    annotate->sampling.block_needs = NEEDS;
    tapvm_error *error =
        sampler_open(session, &annotate->sampling, &annotate->tree, &annotate->sampler);
    annotate->spilled = error ? NULL : sampler_spilled(annotate->sampler);
    return error;
}

static tapvm_error *start(struct session *session, void *state)
{
    struct annotate *annotate = state;
    annotate->functions.session = session;
    session->listings.wants_code = true;
    module_copies_want_all(session->copies);
    tapvm_error *error = source_texts_open(&annotate->texts, session->copies);
    if (!error)
        error = annotate->format == ANNOTATE_LCOV ? load_for_coverage(session, annotate)
                                                  : load_sampler(session, annotate);
    if (error)
        return error;
    return session_read_sums(
        session, bpf_object__find_map_by_name(session->programs.object, "counts"),
        sizeof(struct hist_key), sizeof(uint64_t), annotate->max_keys, add_block);
}

static tapvm_error *arrive(struct session *session, void *state, struct process *process)
{
    (void)session;
    struct annotate *annotate = state;
    return annotate->sampler ? sampler_add(annotate->sampler, process) : NULL;
}

static void leave(void *state, struct process *process)
{
    struct annotate *annotate = state;
    if (annotate->sampler)
        sampler_remove(annotate->sampler, process);
}

static tapvm_error *collect(void *state)
{
    struct annotate *annotate = state;
    if (!counted_functions_add_listed(&annotate->functions))
        return error_out_of_memory();
    return annotate->sampler ? sampler_collect(annotate->sampler) : NULL;
}

static bool has_any_line(const struct annotate_report *report)
{
    for (size_t i = 0; i < report->function_count; i++)
        if (counted_function_start(report->functions[i]).file)
            return true;
    return false;
}

static tapvm_error *write_report(struct session *session, struct annotate *annotate,
                                 const struct window *window)
{
    struct counted_functions *functions = &annotate->functions;
    bool shows_idle = annotate->format == ANNOTATE_LCOV || session->settings->filter;
    session->has_observed |= functions->all.count > 0 || functions->other > 0;
    size_t count;
    if (!counted_functions_add_samples(functions, &annotate->tree) ||
        (shows_idle && !counted_functions_add_idle(functions)) ||
        !counted_functions_select(functions, &count))
        return error_out_of_memory();
    report_filter_warn(&session->filter);
    explain_no_events(session, window, "guest code was counted", HINT_OF_STACKS);

    struct annotate_report report = {
        .functions = (struct counted_function *const *)functions->all.items,
        .function_count = annotate->top && annotate->top < count ? annotate->top : count,
        .instructions = functions->other,
        .other = functions->other,
        .samples = functions->samples,
        .window = window,
        .texts = &annotate->texts,
        .with_instructions = annotate->with_instructions,
    };
    for (size_t i = 0; i < count; i++)
        report.instructions += report.functions[i]->instructions;
    if (window->is_last && !session->has_lost_its_reader && count > 0 && !has_any_line(&report))
        message("warning: none of these functions has source lines; build with -g, or give "
                "--symbols");
    return writers[annotate->format](&report, output_file(session->output));
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    struct annotate *annotate = state;
    uint64_t spill = __atomic_load_n(annotate->spilled, __ATOMIC_RELAXED);
    annotate->functions.other += spill - annotate->reported_spill;
    annotate->reported_spill = spill;
    losses_explain(session, &(struct loss_advice){.outcome = "some counts or samples are missing",
                                                  .max_keys = annotate->max_keys,
                                                  .for_map = "raise --max-keys, or use --interval",
                                                  .for_ring = "lower --hz"});
    if (annotate->sampler)
        sampler_end_interval(annotate->sampler);
    tapvm_error *error = write_report(session, annotate, window);
    if (annotate->sampler)
        sampler_begin_interval(annotate->sampler);
    counted_functions_clear(&annotate->functions);
    source_texts_forget(&annotate->texts);
    return error;
}

static void finish(void *state)
{
    struct annotate *annotate = state;
    counted_functions_clear(&annotate->functions);
    source_texts_free(&annotate->texts);
    sampler_free(annotate->sampler);
    tree_clear(&annotate->tree);
    hist_bpf__destroy(annotate->bpf);
}

static const struct command_option options[] = {
    {"--instructions", NULL, "list each line's instructions under it",
     INTO(option_switch, annotate, with_instructions)},
    {"--source-dir", "OLD=NEW", "sources that were under OLD are now under NEW; may be repeated",
     INTO(option_source_dir, annotate, texts)},
    {"--top", "N", "only the N functions with the most instructions; 0 shows all",
     INTO(option_count, annotate, top)},
    {"--hz", "N", "samples a second of each thread; 999 by default",
     INTO(option_hz, annotate, sampling.hz), .preset = "999"},
    {"--max-keys", "N", "blocks in the kernel's map, past which counts have no line",
     INTO(option_positive, annotate, max_keys), .preset = "524288"},
    {"--format", "FORMAT", "text, json, or lcov for line coverage",
     ONE_OF(format_names, annotate, format)},
    {0},
};

const struct command annotate_command = {
    .name = "annotate",
    .summary = "source lines beside their exact counts, or line coverage",
    .examples = "  tapstat annotate --filter parse -p 4242 -d 10s\n"
                "  tapstat annotate --top 1 --instructions -- tapvm run app.wasm\n"
                "  tapstat annotate --format lcov -o app.info -p 4242 -d 10m\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_INTERVAL | TAKES_SYMBOLS,
    .needs = OFFER_BIT(counts),
    .uses = OFFER_BIT(lines) | OFFER_BIT(sampling),
    .filtered = {.name = "function", .module = "module"},
    .options = options,
    .state_size = sizeof(struct annotate),
    .start = start,
    .arrive = arrive,
    .leave = leave,
    .collect = collect,
    .report = report,
    .finish = finish,
};
