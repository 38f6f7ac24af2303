/* The option parser of both programs. Every new option can break a prefix, so tapvm takes none. */
#include "probes/command/options.h"

#include "probes/base/error.h"
#include "probes/base/text.h"
#include "probes/report/filter.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define HELP_COLUMN 30
#define MOST_EDITS 2

void options_add(struct option_parser *parser, const struct command_option *rows, void *settings)
{
    for (const struct command_option *row = rows; row && row->help; row++) {
        if (row->only_with && !(row->only_with & parser->takes))
            continue;
        void *member = (char *)settings + row->offset;
        assert(parser->count < MAX_OPTIONS);
        parser->options[parser->count++] = (struct bound_option){row, member};
        tapvm_error *error = row->preset ? row->read(row->preset, member) : NULL;
        assert(!error);
        tapvm_error_free(error);
    }
}

void options_free(struct option_parser *parser)
{
    for (size_t i = 0; i < parser->count; i++)
        if (parser->options[i].row->read == option_filter)
            filter_free(*(struct filter **)parser->options[i].member);
}

static const struct bound_option *find(const struct option_parser *parser, const char *word,
                                       size_t size)
{
    const struct bound_option *completion = NULL;
    size_t completions = 0;
    for (size_t i = 0; i < parser->count; i++) {
        const struct command_option *row = parser->options[i].row;
        const char *name = row->letter && word[1] != '-' ? row->letter : row->name;
        if (!name || strncmp(name, word, size) != 0)
            continue;
        if (!name[size])
            return &parser->options[i];
        completion = &parser->options[i];
        completions++;
    }
    return parser->is_gnu && completions == 1 ? completion : NULL;
}

/* Insertions, deletions, changes and swaps of neighbours, letter case aside; up to `limit` + 1. */
static size_t count_edits(const char *typed, size_t size, const char *name, size_t limit)
{
    for (; size > 0 && tolower((unsigned char)*typed) == *name; size--)
        typed++, name++;
    if (size == 0 || !*name)
        return MIN(size + strlen(name), limit + 1);
    if (limit == 0)
        return 1;
    size_t changed = count_edits(typed + 1, size - 1, name + 1, limit - 1);
    size_t deleted = count_edits(typed + 1, size - 1, name, limit - 1);
    size_t inserted = count_edits(typed, size, name + 1, limit - 1);
    size_t swapped = size > 1 && typed[0] == name[1] && typed[1] == name[0]
                         ? count_edits(typed + 2, size - 2, name + 2, limit - 1)
                         : limit;
    return 1 + MIN(MIN(changed, swapped), MIN(deleted, inserted));
}

/* How far the word, less its dashes, is from a name. SIZE_MAX unless it is a slip or a start. */
static size_t distance_to(const char *name, const char *typed, size_t size)
{
    name += strspn(name, "-");
    size_t limit = size < 3 ? 0 : size < 7 ? 1 : MOST_EDITS;
    size_t edits = count_edits(typed, size, name, limit);
    if (edits <= limit)
        return edits;
    return size >= 3 && strncasecmp(name, typed, size) == 0 ? MOST_EDITS + strlen(name) : SIZE_MAX;
}

static const struct command_option *nearest(const struct option_parser *parser, const char *word,
                                            size_t size)
{
    size_t dashes = strspn(word, "-"), least = SIZE_MAX;
    const struct command_option *found = NULL;
    for (size_t i = 0; i < parser->count; i++) {
        const struct command_option *option = parser->options[i].row;
        if (!option->name || option->is_never_suggested)
            continue;
        size_t distance = distance_to(option->name, word + dashes, size - dashes);
        if (option->known_as)
            distance = MIN(distance, distance_to(option->known_as, word + dashes, size - dashes));
        if (distance < least) {
            least = distance;
            found = option;
        }
    }
    return found;
}

static tapvm_error *unknown(const struct option_parser *parser, const char *word)
{
    size_t size = strcspn(word, "=");
    const struct bound_option *letter = parser->is_gnu ? NULL : find(parser, word, strlen("-o"));
    if (letter && letter->row->value)
        return usage_error("unknown option %s: did you mean %s %s?", word, letter->row->name,
                           letter->row->value);
    const struct command_option *meant = nearest(parser, word, size);
    if (parser->is_gnu) {
        tapvm_error *error = usage_error("%s has no option '%s'", parser->command, word);
        return meant ? error_suffix(error, "did you mean %s?", meant->name) : error;
    }
    if (meant)
        return usage_error("unknown option %.*s: did you mean %s?", (int)size, word, meant->name);
    return usage_error("unknown option %.*s: see `%s %s --help`", (int)size, word, parser->program,
                       parser->command);
}

static tapvm_error *read_choice(const char *const *choices, const char *text, unsigned *member)
{
    char list[256] = "";
    for (unsigned i = 0; choices[i]; i++) {
        if (text_is_word(text, strlen(text), choices[i])) {
            *member = i;
            return NULL;
        }
        size_t used = strlen(list);
        const char *separator = choices[i + 1] ? ", " : " or ";
        snprintf(list + used, sizeof list - used, "%s%s", i ? separator : "", choices[i]);
    }
    return usage_error("'%s' is not %s", text, list);
}

/* `value` is what stood in the option's own word, if anything did. */
static tapvm_error *store(struct option_parser *parser, const struct bound_option *option,
                          const char *value)
{
    const struct command_option *row = option->row;
    if (value && !row->value)
        return usage_error("%s takes no value", row->name);
    if (!value && row->value && !row->value_is_optional) {
        value = *parser->words;
        if (!value || (!parser->is_gnu && strncmp(value, "--", 2) == 0 &&
                       find(parser, value, strcspn(value, "="))))
            return usage_error("%s needs a value: %s %s", row->name, row->name, row->value);
        parser->words++;
    }
    tapvm_error *error = NULL;
    if (row->read)
        error = row->read(value, option->member);
    else if (row->choices && value)
        error = read_choice(row->choices, value, option->member);
    else
        parser->wants_help = true;
    return error ? error_prefix(error, "%s", row->name) : NULL;
}

/* Switches may share a word, and what follows the first letter that takes a value is its value. */
static tapvm_error *read_letters(struct option_parser *parser, const char *word)
{
    tapvm_error *error = NULL;
    for (const char *letter = word + 1; *letter && !error && !parser->wants_help; letter++) {
        const struct bound_option *option = find(parser, (char[]){'-', *letter, '\0'}, 2);
        if (!option)
            return unknown(parser, word);
        if (option->row->value)
            return store(parser, option, letter[1] ? letter + 1 : NULL);
        error = store(parser, option, NULL);
    }
    return error;
}

static tapvm_error *read_word(struct option_parser *parser, const char *word)
{
    if (parser->is_gnu && word[1] != '-')
        return read_letters(parser, word);
    size_t size = strcspn(word, "=");
    const struct bound_option *option = find(parser, word, size);
    return option ? store(parser, option, word[size] ? word + size + 1 : NULL)
                  : unknown(parser, word);
}

bool options_word_is_next(const struct option_parser *parser)
{
    const char *word = *parser->words;
    return word && *word == '-' && word[1];
}

tapvm_error *options_read(struct option_parser *parser)
{
    while (!parser->wants_help && options_word_is_next(parser)) {
        const char *word = *parser->words;
        if (parser->stops_at_unknown && !find(parser, word, strcspn(word, "=")))
            return NULL;
        parser->words++;
        parser->has_read_dashes = strcmp(word, "--") == 0;
        tapvm_error *error = parser->has_read_dashes ? NULL : read_word(parser, word);
        if (error || parser->has_read_dashes)
            return error;
    }
    return NULL;
}

static void print_row(const struct command_option *option, int indent)
{
    int column = option->letter ? printf("  %s, %s", option->letter, option->name)
                                : printf("%*s%s", indent, "", option->name);
    if (option->value)
        column += printf(option->value_is_optional ? "[=%s]" : " %s", option->value);
    if (column >= HELP_COLUMN) {
        putchar('\n');
        column = 0;
    }
    for (const char *line = option->help; *line; column = 0) {
        int size = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", HELP_COLUMN - column, "", size, line);
        line += size + (line[size] == '\n');
    }
}

void options_print_help(const struct option_parser *parser)
{
    for (size_t i = 0; i < parser->count; i++) {
        if (parser->options[i].row->name)
            print_row(parser->options[i].row, (int)strlen(parser->is_gnu ? "  -p, " : "  "));
        else
            printf("\n%s\n", parser->options[i].row->help);
    }
}
