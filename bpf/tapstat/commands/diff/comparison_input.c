/* Sums the rows of saved reports into one side of a comparison. */
#include "bpf/tapstat/commands/diff/comparison.h"

#include "bpf/tapstat/commands/profile/tree.h"
#include "probes/base/error.h"
#include "probes/base/intern.h"
#include "probes/report/saved_reports.h"

#include <inttypes.h>

#define FORM_TEXT_SIZE 128

#define NOT_A_REPORT                                                                               \
    "this is no JSON report of `tapstat hist`, `tapstat profile` or `tapvm run --histogram`"

static const char *form_text(struct report_form form, char text[static FORM_TEXT_SIZE])
{
    char *end = text + (form.kind == REPORT_HIST
                            ? snprintf(text, FORM_TEXT_SIZE, "a histogram")
                            : snprintf(text, FORM_TEXT_SIZE, "a %s profile at %" PRId64 " Hz",
                                       form.kind == REPORT_CPU ? "CPU" : "wall-clock", form.hz));
    const char *separator = " by ";
    for (size_t i = 0; i < COUNT_OF(named_groups); i++) {
        if (form.groups & GROUP_BIT(named_groups[i])) {
            end = stpcpy(stpcpy(end, separator), group_name(named_groups[i]));
            separator = ",";
        }
    }
    return text;
}

/* The first report with rows sets the form. */
static tapvm_error *check_form(struct comparison *comparison, struct report_form form)
{
    struct report_form *known = &comparison->form;
    bool fits = known->kind == REPORT_NONE ||
                (known->kind == form.kind && known->hz == form.hz &&
                 (!known->has_rows || !form.has_rows || known->groups == form.groups));
    char texts[2][FORM_TEXT_SIZE];
    if (!fits)
        return usage_error("this is %s, which cannot be compared with %s; make all reports with "
                           "the same command and options",
                           form_text(form, texts[0]), form_text(*known, texts[1]));
    if (!known->has_rows)
        *known = form;
    return NULL;
}

static tapvm_error *add_count(int64_t *sum, const json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        return usage_error(NOT_A_REPORT ": '%s' is missing", key);
    if (saved_count_at(object, key) < 0)
        return usage_error("'%s' is not a whole number from 0", key);
    if (__builtin_add_overflow(*sum, saved_count_at(object, key), sum))
        return usage_error("the sum of '%s' does not fit in 63 bits", key);
    return NULL;
}

/* A row of a report, with the report's own strings. */
static struct compared_row row_of(const json_t *given, enum report_kind kind)
{
    struct compared_row row = {0};
    const char **names = row.key.names;
    for (size_t i = 0; kind == REPORT_HIST && i < COUNT_OF(named_groups); i++)
        names[named_groups[i]] = saved_text_at(given, group_name(named_groups[i]));
    names[GROUP_LINE] = saved_text_at(given, "file");
    row.key.line = names[GROUP_LINE] ? saved_count_at(given, "line") : 0;

    /* A sample counts for the function of the source that it fell in. */
    const json_t *frame =
        kind == REPORT_HIST ? given : json_array_get(json_object_get(given, "frames"), 0);
    const json_t *inlined = json_array_get(json_object_get(frame, "inlined"), 0);
    const char *function = saved_text_at(inlined ? inlined : frame, "function");
    const char *source_name = saved_text_at(frame, "source_name");
    names[GROUP_FUNCTION] = inlined || !source_name ? function : source_name;
    row.function = source_name ? function : NULL;
    return row;
}

static unsigned groups_of(const struct compared_key *key)
{
    unsigned groups = 0;
    for (size_t group = 0; group < COUNT_OF(key->names); group++)
        groups |= key->names[group] ? GROUP_BIT(group) : 0;
    return groups;
}

static bool is_unnamed(const struct compared_key *key)
{
    for (size_t group = 0; group < COUNT_OF(key->names); group++) {
        const char *name = key->names[group];
        if (name && (strcmp(name, OTHER_NAME) == 0 || strcmp(name, CUT_NAME) == 0))
            return true;
    }
    return false;
}

/* Replaces a text, if there is one, with its printable copy. False without memory. */
static bool keep(struct set *texts, const char **text)
{
    return !*text || (*text = intern_printable(texts, *text, SIZE_MAX));
}

static tapvm_error *add_row(struct comparison *comparison, enum side side, struct report_form form,
                            const json_t *given)
{
    struct saved_sums *sums = &comparison->sides[side];
    const char *count_key = form.kind == REPORT_HIST ? "count" : "samples";
    tapvm_error *error = add_count(&sums->listed, given, count_key);
    if (error)
        return error;
    struct compared_row row = row_of(given, form.kind);
    if (!comparison->keeps_opcodes && groups_of(&row.key) != GROUP_BIT(GROUP_OPCODE))
        row.key.names[GROUP_OPCODE] = NULL;
    form.has_rows = true;
    form.groups = groups_of(&row.key);
    error = check_form(comparison, form);
    if (error)
        return error;

    bool has_memory = keep(&comparison->texts, &row.function);
    for (size_t group = 0; group < COUNT_OF(row.key.names); group++)
        has_memory &= keep(&comparison->texts, &row.key.names[group]);
    struct compared_row *kept =
        has_memory ? set_add(&comparison->rows, &row.key, sizeof row.key, sizeof row) : NULL;
    if (!kept)
        return error_out_of_memory();
    /* An inlined copy has only the author's spelling. */
    if (!kept->function || kept->function == kept->key.names[GROUP_FUNCTION])
        kept->function = row.function;
    kept->counts[side] += saved_count_at(given, count_key);
    sums->unnamed += is_unnamed(&row.key) ? saved_count_at(given, count_key) : 0;
    return NULL;
}

struct reading {
    struct comparison *comparison;
    enum side side;
};

static tapvm_error *add_report(void *data, const json_t *report)
{
    struct comparison *comparison = ((struct reading *)data)->comparison;
    enum side side = ((struct reading *)data)->side;
    struct saved_sums *sums = &comparison->sides[side];
    const json_t *rows = json_object_get(report, "rows");
    tapvm_error *error = json_is_array(rows) ? add_count(&sums->total, report, "total")
                                             : usage_error(NOT_A_REPORT ": 'rows' is missing");
    if (!error)
        error = add_count(&sums->lost, report, "lost");
    if (!error && json_object_get(report, "duration_ns"))
        error = add_count(&sums->duration_ns, report, "duration_ns");
    if (error)
        return error;
    const char *clock = saved_text_at(report, "clock");
    struct report_form form = {.kind = REPORT_HIST, .hz = saved_count_at(report, "hz")};
    if (clock)
        form.kind = strcmp(clock, "wall") == 0 ? REPORT_WALL : REPORT_CPU;
    error = json_array_size(rows) == 0 ? check_form(comparison, form) : NULL;
    for (size_t i = 0; !error && i < json_array_size(rows); i++)
        error = add_row(comparison, side, form, json_array_get(rows, i));
    if (!error && sums->listed > sums->total)
        return usage_error("the rows of this report add up to more than its total");
    return error;
}

tapvm_error *comparison_read(struct comparison *comparison, enum side side, const char *path)
{
    comparison->sides[side].name = saved_reports_name(path);
    return saved_reports_read(path, NOT_A_REPORT "; save one with --format json -o FILE",
                              add_report, &(struct reading){comparison, side});
}
