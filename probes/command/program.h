/* What the command lines of both programs start with: a command, --help or --version. */
#ifndef PROBES_COMMAND_PROGRAM_H
#define PROBES_COMMAND_PROGRAM_H

#include <stdio.h>
#include <tapvm/base.h>

struct program {
    const char *name;
    void (*print_overview)(FILE *file);
    /* words[0] should name a command, and NULL ends them. Returns the exit status. */
    int (*run_command)(char **words);
    tapvm_error *(*advise)(tapvm_error *error); /* may add to an error before it is shown */
    size_t max_message_bytes;                   /* 0 for no limit */
};

/* `main` sets it first of all. */
extern const struct program *this_program;

int program_main(int argc, char **argv);

bool program_is_help(const char *word);

#endif
