/* tapstat profile: sampled guest stacks. */
#include "bpf/tapstat/commands/profile/budget.h"
#include "bpf/tapstat/commands/profile/formats.h"
#include "bpf/tapstat/commands/profile/sampler.h"
#include "bpf/tapstat/session/losses.h"
#include "bpf/tapstat/values/path_filter.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"
#include "probes/command/message.h"

#include <string.h>
#include <strings.h>

static const struct profile_format {
    const char *name;
    const char *suffix; /* of an output file that implies it */
    profile_writer *write;
    bool can_repeat, is_binary;
} formats[] = {
    {"folded", ".folded", write_folded, .can_repeat = true},
    {"text", ".txt", write_folded, .can_repeat = true},
    {"table", ".table", write_table, .can_repeat = true},
    {"json", ".json", write_json, .can_repeat = true},
    {"svg", ".svg", write_flame_graph, .can_repeat = false},
    {"pprof", ".pprof", write_pprof, .is_binary = true},
    {"pprof", ".pb.gz", write_pprof, .is_binary = true},
};

struct profile {
    struct sampler_options sampling;
    const struct profile_format *format;
    uint64_t top;

    struct tree tree;
    struct sampler *sampler;
};

static const struct profile_format *format_of_path(const char *path)
{
    size_t size = path ? strlen(path) : 0;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        size_t suffix_size = strlen(formats[i].suffix);
        if (path && size >= suffix_size &&
            !strcasecmp(path + size - suffix_size, formats[i].suffix))
            return &formats[i];
    }
    return &formats[0];
}

/* Whether it was there. Unlike the other groups, it is no label at the start of a stack. */
static bool take_line(struct groups *groups)
{
    for (size_t i = 0; i < groups->count; i++) {
        if (groups->items[i] == GROUP_LINE) {
            ARRAY_REMOVE(groups, i);
            return true;
        }
    }
    return false;
}

static tapvm_error *start(struct session *session, void *state)
{
    struct profile *profile = state;
    const struct settings *settings = session->settings;
    if (!profile->format)
        profile->format = format_of_path(settings->output_path);
    if (settings->interval_ns && !profile->format->can_repeat && !has_dated_output(settings))
        return usage_error(
            "a file of %s holds one profile; --interval needs folded, table or json, "
            "or %%t in the name of -o",
            profile->format->name);
    if (profile->format->is_binary && output_is_terminal(session->output))
        return usage_error("pprof is binary; give -o FILE");

    if (profile->top && profile->format->write != write_table)
        return usage_error("--top cuts a table; add --format table");

    struct sampler_options *sampling = &profile->sampling;
    sampling->hz = sampling->hz ?: DEFAULT_HZ;
    /* pprof has lines in any case, and its readers group by them. */
    profile->tree.is_by_line =
        take_line(&sampling->start.groups) && profile->format->write != write_pprof;
    if (sampling->start.groups.count == 0 && settings->spans_processes)
        sampling->start.groups = (struct groups){.count = 1, .items = {GROUP_PROCESS}};
    return sampler_open(session, sampling, &profile->tree, &profile->sampler);
}

static tapvm_error *arrive(struct session *session, void *state, struct process *process)
{
    (void)session;
    return sampler_add(((struct profile *)state)->sampler, process);
}

static void leave(void *state, struct process *process)
{
    sampler_remove(((struct profile *)state)->sampler, process);
}

static tapvm_error *collect(void *state)
{
    return sampler_collect(((struct profile *)state)->sampler);
}

static void warn_of_full_tree(const struct tree *tree)
{
    char count[QUANTITY_TEXT_SIZE];
    uint64_t cut = tree_cut_samples(tree);
    if (cut > 0)
        message("warning: the profile reached its limit of stacks or names, so %s samples end "
                "in " CUT_NAME "; use --interval or a shorter --duration",
                count_text(cut, count));
}

static void warn_of_large_report(const struct profile_report *report)
{
    char count[QUANTITY_TEXT_SIZE];
    if (report->left_out > 0)
        message("warning: the report would pass %d MiB, so the rarest stacks, with %s samples, are "
                "cut; use --filter, or the more compact --format pprof",
                MAX_REPORT_BYTES >> 20, count_text(report->left_out, count));
}

static tapvm_error *report(struct session *session, void *state, const struct window *window)
{
    struct profile *profile = state;
    sampler_end_interval(profile->sampler);
    struct profile_report report = {.tree = &profile->tree,
                                    .lost = window->lost + profile->tree.dropped,
                                    .duration_ns = window->duration_ns,
                                    .unix_ns = window->unix_ns,
                                    .hz = profile->sampling.hz,
                                    .is_wall = profile->sampling.is_wall,
                                    .group_count = profile->sampling.start.groups.count,
                                    .top = profile->top};
    warn_of_full_tree(&profile->tree);
    tapvm_error *error = tree_prepare(&profile->tree, &session->filter, &report.totals);
    session->has_observed |= report.totals.frames > 0 || session->filter.has_seen_a_module;
    report_filter_warn(&session->filter);
    if (error)
        return error;
    losses_explain(session, &(struct loss_advice){.outcome = "samples or their names were lost",
                                                  .max_keys = MAX_STACKS,
                                                  .for_map = "lower --hz",
                                                  .for_ring = "lower --hz"});
    profile_summarise(&report);
    error = profile->format->write(&report, output_file(session->output));
    if (!error)
        error = output_flush(session->output);
    warn_of_large_report(&report);
    message("%s", report.summary);
    if (!path_filter_warn(session, window) && window->is_last && report.totals.frames == 0 &&
        !report.is_wall && !session->settings->filter && !session->settings->path_filter)
        message("no guest code was seen on a CPU; --wall shows where threads wait");
    if (window->is_last && report.totals.frames > 0 && profile->format->write == write_folded &&
        output_is_terminal(session->output))
        fputs("These are folded stacks, for other tools. To read a profile, use --format table.\n",
              output_file(session->output));
    sampler_begin_interval(profile->sampler);
    return error;
}

static void finish(void *state)
{
    struct profile *profile = state;
    sampler_free(profile->sampler);
    tree_clear(&profile->tree);
}

static tapvm_error *option_profile_format(const char *text, void *format)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (text_is_word(text, strlen(text), formats[i].name)) {
            *(const struct profile_format **)format = &formats[i];
            return NULL;
        }
    }
    return usage_error("'%s' is none of folded, table, svg, pprof and json", text);
}

static tapvm_error *option_groups(const char *text, void *value)
{
    const struct groups *groups = value;
    tapvm_error *error = groups_add_for_profile(text, value);
    for (size_t i = 0; !error && i < groups->count; i++)
        if (groups->items[i] != GROUP_LINE && groups->items[i] != GROUP_PROCESS &&
            groups->items[i] != GROUP_THREAD && groups->items[i] != GROUP_GOROUTINE &&
            groups->items[i] < GROUP_LABEL)
            error = usage_error(
                "a profile is split by line, process, thread, goroutine or a label, not by %s",
                group_name(groups->items[i]));
    return error;
}

static const struct command_option options[] = {
    {"--hz", "N", "samples a second of each thread; 99 by default",
     INTO(option_hz, profile, sampling.hz)},
    {"--wall", NULL, "also sample threads and goroutines that are blocked or idle",
     INTO(option_switch, profile, sampling.is_wall)},
    {"--by", "GROUPS",
     "line splits each function; or start each stack with its\nprocess, thread, goroutine, or the "
     "label of that key",
     INTO(option_groups, profile, sampling.start.groups)},
    {"--format", "FORMAT",
     "folded, table, svg, pprof or json; by default as -o's name ends,\nor folded",
     INTO(option_profile_format, profile, format)},
    {"--top", "N", "only the first N rows of a table", INTO(option_count, profile, top)},
    {0},
};

const struct command profile_command = {
    .name = "profile",
    .summary = "sampled guest stacks, as folded text, a table, a flame graph or pprof",
    .examples = "  tapstat profile -p 4242 -d 30s -o flame.svg\n"
                "  tapstat profile -p 4242 -d 10s --by line --format table --top 20\n"
                "  tapstat profile --wall -p 4242 -d 10s\n"
                "  tapstat profile --format pprof -o app.pprof -- tapvm run app.wasm\n",
    .takes = TAKES_ANY_SCOPE | TAKES_FILTERS | TAKES_DURATION | TAKES_INTERVAL | TAKES_SYMBOLS |
             TAKES_PATH,
    .needs = OFFER_BIT(sampling),
    .filtered = {.name = "sampled function", .module = "sampled module"},
    .options = options,
    .state_size = sizeof(struct profile),
    .start = start,
    .arrive = arrive,
    .leave = leave,
    .collect = collect,
    .report = report,
    .finish = finish,
};
