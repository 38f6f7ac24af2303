/* Reads a command's options, and prints their help, from one table. */
#ifndef VM_CLI_OPTIONS_H
#define VM_CLI_OPTIONS_H

#include <tapvm/base.h>

struct command_option {
    const char *name;  /* such as "--dir"; NULL makes the row a heading in the help */
    const char *value; /* its name in the help, or NULL for a switch */
    const char *help;  /* each line under 50 columns */
    /* Stores `text`, which is NULL when no value was given, at `offset` in the settings. */
    tapvm_error *(*read)(const char *text, void *member);
    size_t offset;
    bool value_is_optional;  /* then it can only follow "=" */
    bool is_never_suggested; /* because nobody should come to it by a slip */
    const char *known_as;    /* what other programs call it; suggested for that, but not accepted */
};

struct command_options {
    const char *command;
    const struct command_option *rows;
    size_t count;
};

/*
 * Reads from argv[*next] up to the first word that is not an option, or past "--", and leaves *next
 * there. The settings may point into argv.
 */
tapvm_error *options_read(const struct command_options *options, int argc, char **argv, int *next,
                          void *settings);

/* For a command whose options may also follow its one operand. *next is left at any extra word. */
tapvm_error *options_read_around(const struct command_options *options, int argc, char **argv,
                                 int *next, void *settings, const char **operand);

/* Whether `word` is one of the options, with or without "=VALUE". */
bool options_include(const struct command_options *options, const char *word);
void options_print_help(const struct command_options *options);

/* Readers for a bool, a const char *, and a struct filter * that the settings then own. */
tapvm_error *option_switch(const char *text, void *member);
tapvm_error *option_text(const char *text, void *member);
tapvm_error *option_filter(const char *text, void *member);

#endif
