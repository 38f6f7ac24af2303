/* Answers --help and --version, and passes all else on to the program's commands. */
#include "probes/command/program.h"

#include "probes/command/message.h"

#include <string.h>

const struct program *this_program;

bool program_is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

int program_main(int argc, char **argv)
{
    if (argc < 2) {
        this_program->print_overview(stderr);
        return STATUS_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0)
        printf("%s " TAPVM_VERSION "\n", this_program->name);
    else if (!program_is_help(argv[1]))
        return this_program->run_command(argv + 1);
    else if (argc > 2)
        return this_program->run_command((char *[]){argv[2], "--help", NULL});
    else
        this_program->print_overview(stdout);
    return show_failure(flush_standard_output());
}
