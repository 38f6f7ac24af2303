/* Reads a command's options, and prints their help, from tables that have one row for each. */
#ifndef PROBES_COMMAND_OPTIONS_H
#define PROBES_COMMAND_OPTIONS_H

#include <stddef.h>
#include <tapvm/base.h>

#define MAX_OPTIONS 64

/* Stores `text`, which is NULL when no value was given, in a member of the command's settings. */
typedef tapvm_error *option_reader(const char *text, void *member);

/* A table ends with a zeroed row. */
struct command_option {
    const char *name;    /* such as "--dir"; NULL makes the row a heading in the help */
    const char *value;   /* its name in the help, or NULL for a switch */
    const char *help;    /* may have several lines */
    option_reader *read; /* with neither this nor `choices`, the option asks for help */
    size_t offset;
    const char *const *choices; /* names of an enum's values, and then NULL */
    const char *letter;         /* its short form, such as "-p" */
    const char *preset;         /* the value that it has unless one is given */
    const char *known_as;       /* what other programs call it; suggested for, but not accepted */
    unsigned only_with;         /* if set, a command must take one of these bits to have it */
    bool value_is_optional;     /* then it can only follow "=" */
    bool is_never_suggested;    /* because nobody should come to it by a slip */
};

#define INTO(reader, tag, member) .read = (reader), .offset = offsetof(struct tag, member)
#define ONE_OF(names, tag, member) .choices = (names), .offset = offsetof(struct tag, member)

struct option_parser {
    const char *program, *command; /* for messages; the first only without `is_gnu` */
    char **words;   /* those not read yet, and then NULL; the settings may point into them */
    unsigned takes; /* for `only_with` */
    /* As getopt_long: unambiguous prefixes, "-vp42", and values that look like options. */
    bool is_gnu;
    bool stops_at_unknown; /* and at "--", and leaves that word unread */
    bool wants_help, has_read_dashes;
    size_t count;
    struct bound_option {
        const struct command_option *row;
        void *member;
    } options[MAX_OPTIONS];
};

/* Adds a table, which may be NULL, and stores its presets in `settings`. */
void options_add(struct option_parser *parser, const struct command_option *rows, void *settings);
/* Frees the filters that option_filter has stored. */
void options_free(struct option_parser *parser);

/* Reads up to the first word that is not an option, past "--", or past a request for help. */
tapvm_error *options_read(struct option_parser *parser);
/* Whether the next word has the form of an option. */
bool options_word_is_next(const struct option_parser *parser);
void options_print_help(const struct option_parser *parser);

/* Readers, each with the type of its member. */
option_reader option_switch;   /* bool */
option_reader option_text;     /* const char * */
option_reader option_path;     /* const char *, not empty */
option_reader option_count;    /* uint64_t, from 0 */
option_reader option_positive; /* uint32_t, from 1 to INT32_MAX */
option_reader option_duration; /* uint64_t, nanoseconds above 0 */
option_reader option_filter;   /* struct filter *, which adds up */
option_reader option_format;   /* enum format */

/* option_positive with a maximum of its own. */
tapvm_error *option_up_to(uint32_t most, const char *text, uint32_t *member);

#endif
