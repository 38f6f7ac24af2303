/* tapstat diff: what changed between two saved reports. It attaches to nothing. */
#include "bpf/tapstat/commands/diff/comparison.h"
#include "bpf/tapstat/session/command.h"
#include "probes/base/error.h"
#include "probes/base/quantity.h"
#include "probes/base/text.h"
#include "probes/command/message.h"

#include <math.h>

#define STATUS_OVER 3
/* The limit is kept as a whole number, so that growth of exactly that much passes. */
#define PARTS_PER_PERCENT 1000000
#define MAX_PERCENT 1e9

struct growth_limit {
    bool is_set;
    int64_t parts;
};

struct diff {
    struct growth_limit limit;
    uint64_t top;
    struct comparison comparison;
    bool is_over;
};

static void warn_of_gaps(const struct saved_sums *sums, const char *unit)
{
    char count[QUANTITY_TEXT_SIZE];
    if (sums->lost > 0)
        message("warning: %s has %s lost events, so its counts are too low", sums->name,
                count_text((uint64_t)sums->lost, count));
    if (sums->listed < sums->total)
        message("warning: %s was cut by --top, so %s of its %s are in no row; its total is right, "
                "but its rows may be too low or missing",
                sums->name, count_text((uint64_t)(sums->total - sums->listed), count), unit);
    if (sums->unnamed > 0)
        message("warning: %s had no room for the names of %s %s, so its other rows may be too low",
                sums->name, count_text((uint64_t)sums->unnamed, count), unit);
    if (sums->total == 0)
        message("warning: %s has no %s at all", sums->name, unit);
}

/* Lost events can only hide growth after, and only feign it before. */
static tapvm_error *judge(struct diff *diff)
{
    const struct saved_sums *before = &diff->comparison.sides[BEFORE];
    const struct saved_sums *after = &diff->comparison.sides[AFTER];
    bool is_over = (__int128)(after->total - before->total) * 100 * PARTS_PER_PERCENT >
                   (__int128)before->total * diff->limit.parts;
    const struct saved_sums *doubtful = is_over ? before : after;
    if (doubtful->lost > 0)
        return usage_error("--fail-over cannot be decided, because %s has lost events",
                           doubtful->name);
    if (is_over)
        message("the total grew by more than %.10g%%",
                (double)diff->limit.parts / PARTS_PER_PERCENT);
    diff->is_over = is_over;
    return NULL;
}

static tapvm_error *run(const struct settings *settings, void *state, struct output *output)
{
    struct diff *diff = state;
    struct comparison *comparison = &diff->comparison;
    tapvm_error *error = NULL;
    for (enum side side = BEFORE; !error && side < SIDE_COUNT; side++)
        error = comparison_read(comparison, side, settings->files[side]);
    for (enum side side = BEFORE; !error && side < SIDE_COUNT; side++)
        warn_of_gaps(&comparison->sides[side], comparison_unit(comparison));
    if (!error)
        error = comparison_write(comparison, settings->format, diff->top, output_file(output));
    if (!error)
        error = output_release(output);
    if (!error && diff->limit.is_set)
        error = judge(diff);
    set_clear(&comparison->rows);
    set_clear(&comparison->texts);
    return error;
}

static int exit_status(const void *state)
{
    return ((const struct diff *)state)->is_over ? STATUS_OVER : EXIT_SUCCESS;
}

static tapvm_error *option_limit(const char *text, void *limit)
{
    const char *number = text + strspn(text, " \t+");
    char *end;
    double percent = strtod(number, &end);
    size_t rest = strlen(end);
    bool is_plain = end > number && end == number + strspn(number, "0123456789.");
    if (!is_plain || percent > MAX_PERCENT ||
        !(text_is_word(end, rest, "%") || text_is_word(end, rest, "")))
        return usage_error("'%s' is no percentage such as 2%% or 0.5%%", text);
    *(struct growth_limit *)limit =
        (struct growth_limit){true, llround(percent * PARTS_PER_PERCENT)};
    return NULL;
}

static const struct command_option options[] = {
    {"--fail-over", "PERCENT", "exit with 3 if the total grew by more, such as 2%",
     INTO(option_limit, diff, limit)},
    {"--opcodes", NULL, "split each row by opcode, where the reports have them",
     INTO(option_switch, diff, comparison.keeps_opcodes)},
    {"--top", "N", "only the N largest changes; 0 shows all", INTO(option_count, diff, top)},
    {0},
};

const struct command diff_command = {
    .name = "diff",
    .summary = "what changed between two JSON reports of hist or profile",
    .examples =
        "  tapstat diff old.json new.json\n"
        "  tapstat diff --fail-over 2% --top 10 old.json new.json\n"
        "  tapstat hist --by function --format json -d 10s -p 4242 | tapstat diff old.json -\n",
    .takes = TAKES_TWO_FILES | TAKES_FORMAT,
    .options = options,
    .state_size = sizeof(struct diff),
    .run = run,
    .exit_status = exit_status,
};
