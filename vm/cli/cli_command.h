/* What a command of tapvm is made of. Each has a file of its own, and a row in main.c. */
#ifndef VM_CLI_CLI_COMMAND_H
#define VM_CLI_CLI_COMMAND_H

#include "probes/command/options.h"

#define HELP_OPTIONS                                                                               \
    {"--help", .help = "print this"},                                                              \
    {                                                                                              \
        "-h", .help = "the same"                                                                   \
    }

struct cli_command {
    const char *name;
    const char *arguments, *summary; /* in the overview */
    const char *usage, *examples;    /* what its help has before and after the options */
    const struct command_option *options;
    size_t settings_size;     /* the settings start zeroed, then receive the options */
    bool takes_later_options; /* after the module, too */
    /* `module` is the first operand, or NULL; `rest` ends with NULL. Returns the exit status. */
    int (*run)(void *settings, const char *module, char **rest);
    void (*free_settings)(void *settings); /* but for filters; may be NULL */
};

extern const struct cli_command run_command, serve_command, compile_command, dump_command,
    symbolize_command;

#endif
