/* A command's arguments and its --help, both from its table of options. */
#ifndef BPF_TAPSTAT_SESSION_COMMAND_OPTIONS_H
#define BPF_TAPSTAT_SESSION_COMMAND_OPTIONS_H

#include "bpf/tapstat/session/command.h"

option_reader option_ring_size; /* uint64_t, for ring_set_size */

struct memory_choice {
    bool is_given;
    uint32_t index;
};
option_reader option_memory; /* struct memory_choice */

/* Reads the common options, the command's own, and its scope. Free them whatever the outcome. */
tapvm_error *command_options_read(const struct command *command, struct option_parser *parser,
                                  struct settings *settings, void *state);
void command_options_free(struct option_parser *parser, struct settings *settings);
void command_options_print_help(const struct command *command, const struct option_parser *parser);

/* For --min. Nothing takes no time, so it gives at least 1, and 0 can mean "not given". */
tapvm_error *option_minimum(const char *text, void *value);

#endif
