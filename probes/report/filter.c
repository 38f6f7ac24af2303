/* Parses name filters, matches names against them, and finds near names when none matches. */
#include "probes/report/filter.h"

#include "probes/base/array.h"
#include "probes/base/error.h"
#include "probes/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Near names are judged by this much of an item, which keeps the search linear in the names. */
#define NEAR_PATTERN_LIMIT 64

struct filter {
    ARRAY(struct filter_item) items;
    bool has_inclusion;
    bool is_utf8;      /* of `given` */
    char *text;        /* printable */
    const char *given; /* lies after the pieces */
    char pieces[];
};

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* Names show their control bytes as \xNN, so that form stands for itself and can be pasted. */
static bool is_escape(const char *text)
{
    return text[0] == '\\' && !(text[1] == 'x' && isxdigit((unsigned char)text[2]) &&
                                isxdigit((unsigned char)text[3]));
}

/* In Go's main.(*Store).Book, the star means a pointer. */
static bool is_receiver_star(const char *star, const char *item_start)
{
    unsigned char next = (unsigned char)star[1];
    return star > item_start && star[-1] == '(' &&
           (star - 1 == item_start || star[-2] == '.' || star[-2] == '*') &&
           (isalpha(next) || next == '_' || !isascii(next));
}

/* Reads up to a comma outside brackets, and moves both cursors. False after a last backslash. */
static bool read_item(const char **cursor, const char *last_bracket, char **storage,
                      struct filter_item *item)
{
    const char *text = skip_spaces(*cursor);
    *item = (struct filter_item){.pieces = *storage, .piece_count = 1, .excludes = *text == '~'};
    text = skip_spaces(text + item->excludes);
    bool is_whole = *text == '=';
    text = skip_spaces(text + is_whole);

    char *next = *storage, *trimmed_end = *storage;
    const char *start = text;
    for (size_t depth = 0; *text && (*text != ',' || (depth && text < last_bracket)); text++) {
        bool is_escaped = is_escape(text);
        if (is_escaped && !*++text)
            return false;
        if (!is_escaped)
            depth += (*text == '[') - (*text == ']' && depth);
        bool is_star = *text == '*' && !is_escaped && !is_whole && !is_receiver_star(text, start);
        item->piece_count += is_star;
        *next++ = is_star ? '\0' : *text;
        if (is_escaped || !isspace((unsigned char)*text))
            trimmed_end = next;
    }
    *trimmed_end = '\0';
    item->is_substring = !is_whole && item->piece_count == 1;
    *storage = trimmed_end + 1;
    if (memchr(start, '[', (size_t)(text - start))) {
        item->linked = *storage;
        for (const char *piece = item->pieces; piece < item->linked; piece += strlen(piece) + 1)
            *storage = text_underscored(*storage, piece, strlen(piece)) + 1;
    }
    *cursor = text + (*text == ',');
    return true;
}

static tapvm_error *read_items(struct filter *filter, const char *text)
{
    char *storage = filter->pieces;
    const char *last_bracket = strrchr(text, ']');
    for (const char *cursor = text; *cursor;) {
        struct filter_item item;
        if (!read_item(&cursor, last_bracket ? last_bracket : text, &storage, &item))
            return tapvm_error_new(TAPVM_ERROR_USAGE,
                                   "the filter '%s' ends with a backslash that escapes nothing",
                                   text);
        if (item.piece_count == 1 && !*item.pieces)
            continue;
        if (!ARRAY_PUSH(&filter->items, item))
            return error_out_of_memory();
        filter->has_inclusion |= !item.excludes;
    }
    return NULL;
}

tapvm_error *filter_parse(const char *text, struct filter **filter)
{
    *filter = NULL;
    if (!text)
        return NULL;
    size_t size = strlen(text);
    struct filter *parsed = calloc(1, sizeof *parsed + 3 * (size + 1));
    if (!parsed)
        return error_out_of_memory();
    parsed->given = memcpy(parsed->pieces + 2 * (size + 1), text, size + 1);
    parsed->is_utf8 = text_is_utf8(text, size);
    parsed->text = text_printable(text, size);
    tapvm_error *error = parsed->text ? read_items(parsed, text) : error_out_of_memory();
    if (error || parsed->items.count == 0)
        filter_free(parsed);
    else
        *filter = parsed;
    return error;
}

/* Each text has parsed alone, so the first does not end in a backslash that escapes the comma. */
static tapvm_error *join(const struct filter *first, const struct filter *second,
                         struct filter **joined)
{
    char *text;
    if (asprintf(&text, "%s,%s", first->given, second->given) < 0)
        return error_out_of_memory();
    tapvm_error *error = filter_parse(text, joined);
    free(text);
    return error;
}

tapvm_error *filter_add(const char *text, struct filter **filter)
{
    if (!*filter)
        return filter_parse(text, filter);
    struct filter *added, *joined = NULL;
    tapvm_error *error = filter_parse(text, &added);
    if (added)
        error = join(*filter, added, &joined);
    filter_free(added);
    if (joined) {
        filter_free(*filter);
        *filter = joined;
    }
    return error;
}

struct filter *filter_of_name(const char *name, size_t size)
{
    struct filter *filter = calloc(1, sizeof *filter + size + 1);
    if (!filter)
        return NULL;
    memcpy(filter->pieces, name, size);
    filter->has_inclusion = true;
    filter->text = text_printable(name, size);
    if (filter->text && ARRAY_PUSH(&filter->items, (struct filter_item){.pieces = filter->pieces,
                                                                        .piece_count = 1}))
        return filter;
    filter_free(filter);
    return NULL;
}

const char *filter_text(const struct filter *filter)
{
    if (!filter)
        return NULL;
    return filter->is_utf8 ? filter->given : filter->text;
}

bool filter_item_at(const struct filter *filter, size_t index, struct filter_item *item)
{
    if (!filter || index >= filter->items.count)
        return false;
    *item = filter->items.items[index];
    return true;
}

void filter_free(struct filter *filter)
{
    if (!filter)
        return;
    free(filter->items.items);
    free(filter->text);
    free(filter);
}

/* Taking each inner piece at its first place never rules out a match, so nothing backtracks. */
static bool glob_matches(const struct filter_item *item, const char *name)
{
    const char *piece = item->pieces;
    size_t size = strlen(piece);
    if (strncmp(name, piece, size) != 0)
        return false;
    for (size_t i = 2; i < item->piece_count; i++) {
        name += size;
        piece += size + 1;
        size = strlen(piece);
        name = strstr(name, piece);
        if (!name)
            return false;
    }
    name += size;
    piece += size + 1;
    size_t left = strlen(name), last_size = strlen(piece);
    return left >= last_size && strcmp(name + left - last_size, piece) == 0;
}

static bool item_matches(const struct filter_item *item, const char *name)
{
    if (item->piece_count > 1)
        return glob_matches(item, name);
    return item->is_substring ? strstr(name, item->pieces) != NULL
                              : strcmp(name, item->pieces) == 0;
}

/* Go's own spelling leaves type arguments out, so they are sought in the linker's. */
static bool item_matches_either(const struct filter_item *item, const char *name,
                                const char *source_name)
{
    if (item_matches(item, name) || (source_name && item_matches(item, source_name)))
        return true;
    struct filter_item linked = *item;
    linked.pieces = item->linked;
    return item->linked && source_name && strchr(source_name, '[') && item_matches(&linked, name);
}

bool filter_matches(const struct filter *filter, const char *name)
{
    return filter_matches_function(filter, name, NULL);
}

bool filter_matches_function(const struct filter *filter, const char *name, const char *source_name)
{
    if (!filter)
        return true;
    bool included = !filter->has_inclusion;
    for (size_t i = 0; i < filter->items.count; i++) {
        const struct filter_item *item = &filter->items.items[i];
        if ((item->excludes || !included) && item_matches_either(item, name, source_name)) {
            if (item->excludes)
                return false;
            included = true;
        }
    }
    return included;
}

/* The fewest edits that make `pattern` a part of `name`, letter case aside (Sellers, 1980). */
static size_t edits_to_occur(const char *pattern, size_t size, const char *name)
{
    size_t edits[NEAR_PATTERN_LIMIT + 1];
    for (size_t i = 0; i <= size; i++)
        edits[i] = i;
    size_t fewest = size;
    for (; *name; name++) {
        size_t diagonal = 0;
        for (size_t i = 1; i <= size; i++) {
            bool differs = tolower((unsigned char)pattern[i - 1]) != tolower((unsigned char)*name);
            size_t with_gap = MIN(edits[i], edits[i - 1]) + 1;
            size_t best = MIN(diagonal + differs, with_gap);
            diagonal = edits[i];
            edits[i] = best;
        }
        fewest = MIN(fewest, edits[size]);
    }
    return fewest;
}

static const char *longest_piece(const struct filter_item *item)
{
    const char *piece = item->pieces, *longest = piece;
    size_t longest_size = 0;
    for (size_t i = 0; i < item->piece_count; i++) {
        size_t size = strlen(piece);
        if (size > longest_size) {
            longest = piece;
            longest_size = size;
        }
        piece += size + 1;
    }
    return longest;
}

/* SIZE_MAX when over half of every item would have to change. */
static size_t distance_from(const struct filter *filter, const char *name)
{
    size_t distance = SIZE_MAX;
    for (size_t i = 0; i < filter->items.count; i++) {
        if (filter->items.items[i].excludes)
            continue;
        const char *pattern = longest_piece(&filter->items.items[i]);
        size_t size = strnlen(pattern, NEAR_PATTERN_LIMIT);
        size_t edits = edits_to_occur(pattern, size, name);
        if (edits <= size / 2)
            distance = MIN(distance, edits);
    }
    return distance;
}

static bool is_nearer(size_t distance, const char *name, const struct near_name *other)
{
    return distance != other->distance ? distance < other->distance
                                       : strlen(name) < strlen(other->name);
}

static void keep_if_near(struct filter_survey *survey, const char *name)
{
    size_t distance = distance_from(survey->filter, name);
    if (distance == SIZE_MAX)
        return;
    size_t place = 0;
    for (; place < survey->near_count && !is_nearer(distance, name, &survey->near[place]); place++)
        if (strcmp(name, survey->near[place].name) == 0)
            return;
    char *copy = place < FILTER_NEAR_NAMES ? text_printable(name, strlen(name)) : NULL;
    if (!copy)
        return;
    if (survey->near_count == FILTER_NEAR_NAMES)
        free(survey->near[--survey->near_count].name);
    memmove(&survey->near[place + 1], &survey->near[place],
            (survey->near_count++ - place) * sizeof survey->near[0]);
    survey->near[place] = (struct near_name){copy, distance};
}

static bool is_stand_in(const char *name)
{
    if (strncmp(name, "func[", strlen("func[")) != 0)
        return false;
    const char *index = name + strlen("func[");
    size_t digits = strspn(index, "0123456789");
    return digits > 0 && strcmp(index + digits, "]") == 0;
}

void filter_survey_add(struct filter_survey *survey, const char *name)
{
    filter_survey_add_function(survey, name, NULL);
}

void filter_survey_add_function(struct filter_survey *survey, const char *name,
                                const char *source_name)
{
    survey->matched = survey->matched || filter_matches_function(survey->filter, name, source_name);
    if (survey->matched)
        return;
    survey->has_unnamed = survey->has_unnamed || is_stand_in(name);
    keep_if_near(survey, source_name ? source_name : name);
}

void filter_survey_add_inlined(struct filter_survey *survey, const char *caller,
                               const char *(*inlined)(const void *data, size_t index),
                               const void *data)
{
    bool is_caller = false;
    const char *callee;
    for (size_t i = 0; (callee = inlined(data, i)); i++) {
        if (!filter_matches(survey->filter, callee))
            continue;
        if (!survey->inlined)
            survey->inlined = strdup(callee);
        if (survey->inlined && strcmp(survey->inlined, callee) == 0)
            is_caller = true;
        else
            survey->has_other_inlined = true;
    }
    if (is_caller && survey->inlined_into_count++ < FILTER_NEAR_NAMES)
        survey->inlined_into[survey->inlined_into_count - 1] = strdup(caller);
}

static tapvm_error *describe_inlining(const struct filter_survey *survey, tapvm_error *warning)
{
    size_t count = survey->inlined_into_count;
    tapvm_error *list = tapvm_error_new(TAPVM_ERROR_USAGE, "%s was inlined into", survey->inlined);
    for (size_t i = 0; i < count && i <= FILTER_NEAR_NAMES; i++) {
        char rest[32];
        snprintf(rest, sizeof(rest), "%zu more", count - i);
        const char *name = i < FILTER_NEAR_NAMES ? survey->inlined_into[i] : rest;
        bool is_last = i + 1 == count || i == FILTER_NEAR_NAMES;
        const char *separator = is_last ? " and" : ",";
        tapvm_error *longer =
            tapvm_error_new(TAPVM_ERROR_USAGE, "%s%s %s", tapvm_error_message(list),
                            i > 0 ? separator : "", name ? name : "?");
        tapvm_error_free(list);
        list = longer;
    }
    warning = error_suffix(warning, "%s; filter %s%s", tapvm_error_message(list),
                           count == 1 ? "that" : "those",
                           survey->has_other_inlined ? ". Other inlined functions match too" : "");
    tapvm_error_free(list);
    return warning;
}

static tapvm_error *describe_miss(const struct filter_survey *survey, const char *noun)
{
    tapvm_error *warning = tapvm_error_new(TAPVM_ERROR_USAGE, "no %s matches the filter '%s'", noun,
                                           survey->filter->text);
    if (survey->inlined)
        return describe_inlining(survey, warning);
    for (size_t i = 0; i < survey->near_count; i++) {
        tapvm_error *longer =
            tapvm_error_new(TAPVM_ERROR_USAGE, "%s%s '%s'", tapvm_error_message(warning),
                            i == 0 ? "; near names:" : ",", survey->near[i].name);
        tapvm_error_free(warning);
        warning = longer;
    }
    if (!survey->has_unnamed)
        return warning;
    return error_suffix(
        warning,
        "a function that has no entry in a name section is known only by its export or as "
        "func[N]. Stripping drops that section, and so does wasm-opt without -g, which clang runs "
        "when it is on PATH. --symbols takes the unstripped module");
}

tapvm_error *filter_survey_finish(struct filter_survey *survey, const char *noun)
{
    tapvm_error *warning = survey->filter && !survey->matched ? describe_miss(survey, noun) : NULL;
    while (survey->near_count > 0)
        free(survey->near[--survey->near_count].name);
    free(survey->inlined);
    survey->inlined = NULL;
    for (size_t i = 0; i < FILTER_NEAR_NAMES; i++) {
        free(survey->inlined_into[i]);
        survey->inlined_into[i] = NULL;
    }
    return warning;
}
