/*
 * Reads a command's options, and prints their help, from one table. getopt_long is not used because
 * it accepts abbreviations, which every new option would break.
 */
#include "vm/cli/options.h"

#include "probes/base/error.h"
#include "probes/report/filter.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define HELP_COLUMN 30
#define MOST_EDITS 2

static const struct command_option *find(const struct command_options *options, const char *name,
                                         size_t size)
{
    for (size_t i = 0; i < options->count; i++) {
        const char *candidate = options->rows[i].name;
        if (candidate && strlen(candidate) == size && strncmp(candidate, name, size) == 0)
            return &options->rows[i];
    }
    return NULL;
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

static const struct command_option *nearest(const struct command_options *options, const char *word,
                                            size_t size)
{
    size_t dashes = strspn(word, "-"), least = SIZE_MAX;
    const struct command_option *found = NULL;
    for (size_t i = 0; i < options->count; i++) {
        const struct command_option *option = &options->rows[i];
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

static tapvm_error *unknown(const struct command_options *options, const char *word, size_t size)
{
    const struct command_option *letter = find(options, word, strlen("-o"));
    if (letter && letter->value)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "unknown option %s: did you mean %s %s?", word,
                               letter->name, letter->value);
    const struct command_option *meant = nearest(options, word, size);
    if (meant)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "unknown option %.*s: did you mean %s?",
                               (int)size, word, meant->name);
    return tapvm_error_new(TAPVM_ERROR_USAGE, "unknown option %.*s: see `tapvm %s --help`",
                           (int)size, word, options->command);
}

bool options_include(const struct command_options *options, const char *word)
{
    return find(options, word, strcspn(word, "="));
}

static bool names_option(const struct command_options *options, const char *word)
{
    return word[0] == '-' && word[1] == '-' && options_include(options, word);
}

static tapvm_error *read_one(const struct command_options *options, int argc, char **argv,
                             int *next, void *settings)
{
    const char *word = argv[(*next)++];
    size_t size = strcspn(word, "=");
    const char *value = word[size] ? word + size + 1 : NULL;
    const struct command_option *option = find(options, word, size);
    if (!option)
        return unknown(options, word, size);
    if (value && !option->value)
        return tapvm_error_new(TAPVM_ERROR_USAGE, "%s takes no value", option->name);
    if (!value && option->value && !option->value_is_optional) {
        if (*next == argc || names_option(options, argv[*next]))
            return tapvm_error_new(TAPVM_ERROR_USAGE, "%s needs a value: %s %s", option->name,
                                   option->name, option->value);
        value = argv[(*next)++];
    }
    tapvm_error *error = option->read(value, (char *)settings + option->offset);
    return error ? error_prefix(error, "%s", option->name) : NULL;
}

tapvm_error *options_read(const struct command_options *options, int argc, char **argv, int *next,
                          void *settings)
{
    tapvm_error *error = NULL;
    while (!error && *next < argc && argv[*next][0] == '-' && argv[*next][1]) {
        if (strcmp(argv[*next], "--") == 0) {
            ++*next;
            break;
        }
        error = read_one(options, argc, argv, next, settings);
    }
    return error;
}

tapvm_error *options_read_around(const struct command_options *options, int argc, char **argv,
                                 int *next, void *settings, const char **operand)
{
    tapvm_error *error = options_read(options, argc, argv, next, settings);
    if (error || *next == argc)
        return error;
    *operand = argv[(*next)++];
    return options_read(options, argc, argv, next, settings);
}

static void print_row(const struct command_option *option)
{
    int column = printf("  %s", option->name);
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

void options_print_help(const struct command_options *options)
{
    for (size_t i = 0; i < options->count; i++) {
        if (options->rows[i].name)
            print_row(&options->rows[i]);
        else
            printf("\n%s\n", options->rows[i].help);
    }
}

tapvm_error *option_switch(const char *text, void *member)
{
    (void)text;
    *(bool *)member = true;
    return NULL;
}

tapvm_error *option_text(const char *text, void *member)
{
    *(const char **)member = text;
    return NULL;
}

tapvm_error *option_filter(const char *text, void *member)
{
    return filter_add(text, member);
}
