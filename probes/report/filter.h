/* The name filter of --filter and --module-filter. docs/words.md has its syntax. */
#ifndef PROBES_REPORT_FILTER_H
#define PROBES_REPORT_FILTER_H

#include <tapvm/base.h>

/* Immutable, so any threads may share one. NULL is the filter that matches everything. */
struct filter;

/* Gives NULL when `text` is NULL or has no items. */
tapvm_error *filter_parse(const char *text, struct filter **filter);
void filter_free(struct filter *filter);

/*
 * For a repeated option: replaces *filter, which starts as NULL, with one that also has the items
 * of `text`. A failure leaves it as it was.
 */
tapvm_error *filter_add(const char *text, struct filter **filter);

/* UTF-8 from which another process can parse the same filter. NULL for NULL. */
const char *filter_text(const struct filter *filter);

/* Takes time linear in the name, for each item. */
bool filter_matches(const struct filter *filter, const char *name);

/* An item may match either spelling. `source_name` is the author's, as in Go, or NULL. */
bool filter_matches_function(const struct filter *filter, const char *name,
                             const char *source_name);

/* A glob is the literal pieces between its stars. A substring and a whole name have one piece. */
struct filter_item {
    const char *pieces; /* each ends with NUL */
    const char *linked; /* those of an item with type arguments, as Go's linker spells them */
    size_t piece_count;
    bool is_substring;
    bool excludes;
};

/* For matching by other means, as in the kernel. False past the last. */
bool filter_item_at(const struct filter *filter, size_t index, struct filter_item *item);

#define FILTER_NEAR_NAMES 3

/* Learns whether a filter matches any of a set of names. Start with `{.filter = filter}`. */
struct filter_survey {
    const struct filter *filter;
    bool matched;
    bool has_unnamed; /* set by a name such as "func[7]", or by a caller who knows better */
    size_t near_count;
    struct near_name {
        char *name;
        size_t distance;
    } near[FILTER_NEAR_NAMES]; /* nearest first */
    char *inlined;             /* the first inlined function that matched */
    char *inlined_into[FILTER_NEAR_NAMES];
    size_t inlined_into_count; /* which may be more than those */
    bool has_other_inlined;
};

/* Matches that whole name alone: for a survey that seeks what was meant. NULL without memory. */
struct filter *filter_of_name(const char *name, size_t size);

/* Cheap once a name has matched. Copies what it keeps. */
void filter_survey_add(struct filter_survey *survey, const char *name);
void filter_survey_add_function(struct filter_survey *survey, const char *name,
                                const char *source_name);

/*
 * Once no name has matched: `inlined` gives those that were inlined into the function `caller`,
 * until NULL. The warning then says where a match went.
 */
void filter_survey_add_inlined(struct filter_survey *survey, const char *caller,
                               const char *(*inlined)(const void *data, size_t index),
                               const void *data);

/*
 * Ends the survey. NULL if a name matched, else a warning to show and free, such as
 * "no function matches the filter 'fob'; near names: 'fib', 'foo'". `noun` is "function" there.
 * Where functions have no names, it says so, and how they get lost.
 */
tapvm_error *filter_survey_finish(struct filter_survey *survey, const char *noun);

#endif
