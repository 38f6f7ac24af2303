/* A command's arguments and its --help, both from its table of options. */
#ifndef BPF_TAPSTAT_SESSION_COMMAND_OPTIONS_H
#define BPF_TAPSTAT_SESSION_COMMAND_OPTIONS_H

#include "bpf/tapstat/session/command.h"

/* Parsers for `struct command_option`, each with the type of its value. */
tapvm_error *option_switch(const char *text, void *value);    /* bool */
tapvm_error *option_text(const char *text, void *value);      /* const char * */
tapvm_error *option_count(const char *text, void *value);     /* uint64_t, from 0 */
tapvm_error *option_positive(const char *text, void *value);  /* uint32_t, from 1 to INT32_MAX */
tapvm_error *option_duration(const char *text, void *value);  /* uint64_t, nanoseconds above 0 */
tapvm_error *option_ring_size(const char *text, void *value); /* uint64_t, for ring_set_size */
tapvm_error *option_filter(const char *text, void *value);    /* struct filter *, which adds up */

/* `argv[0]` is the command's name. Stops at --help. Call options_free whatever the outcome. */
tapvm_error *options_parse(const struct command *command, int argc, char **argv,
                           struct settings *settings, void *state, bool *wants_help);
void options_free(const struct command *command, struct settings *settings, void *state);

void options_print_help(const struct command *command, FILE *file);

#endif
