/* tapstat: the way from the command line to one of the commands. */
#include "bpf/tapstat/os/message.h"
#include "bpf/tapstat/session/command_options.h"
#include "bpf/tapstat/session/session.h"
#include "bpf/tapstat/session/session_inputs.h"
#include "probes/base/error.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COMMAND(name) extern const struct command name##_command;
#include "bpf/tapstat/commands/table.def"
#undef COMMAND

static const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "bpf/tapstat/commands/table.def"
#undef COMMAND
};

static void print_overview(FILE *file)
{
    fputs("Usage: tapstat COMMAND [OPTIONS]\n"
          "               (-p PID | --cgroup PATH | --binary PATH | --all | -- COMMAND...)\n\n"
          "Observes running tapvm processes through eBPF. Attaching needs root.\n\n"
          "Commands:\n",
          file);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(file, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExamples:\n"
          "  tapstat ps\n"
          "  tapstat hist -p 4242 -d 10s\n"
          "  tapstat hist --by function -- tapvm run app.wasm\n\n"
          "`tapstat COMMAND --help` lists a command's options; `tapstat --version` the release.\n",
          file);
}

static int finish_printing(void)
{
    return fflush(stdout) == 0 ? EXIT_SUCCESS
                               : show_failure(error_from_errno("cannot write to standard output"));
}

static int run_once(const struct command *command, const struct settings *settings, void *state,
                    struct output *output)
{
    /* So that `ulimit -f` fails the write, with a message. */
    (void)signal(SIGXFSZ, SIG_IGN);
    output_hold(output);
    tapvm_error *error = command->run(settings, state, output);
    if (!error) {
        error = output_close(output);
    } else {
        warn_of(output_flush(output));
        output_abandon(output);
    }
    return error ? show_failure(error) : EXIT_SUCCESS;
}

static int run(const struct command *command, struct settings *settings, void *state)
{
    message_route_libbpf(settings->verbose);
    /* A scan's thread would reserve 64 MiB of address space for a heap of its own. */
    mallopt(M_ARENA_MAX, 1);
    tapvm_error *error = inputs_check_output(settings);
    if (error) {
        show_failure(error);
        return STATUS_USAGE;
    }
    struct output *output;
    error = output_open(settings->output_path, STDOUT_FILENO, &output);
    if (error)
        return show_failure(error);
    return command->start ? session_run(command, settings, state, output)
                          : run_once(command, settings, state, output);
}

static int parse_and_run(const struct command *command, int argc, char **argv)
{
    void *state = calloc(1, command->state_size + 1);
    if (!state)
        return show_failure(error_out_of_memory());
    struct settings settings = {0};
    bool wants_help = false;
    tapvm_error *error = options_parse(command, argc, argv, &settings, state, &wants_help);
    int status = STATUS_USAGE;
    if (error) {
        message("%s (see `tapstat %s --help`)", tapvm_error_message(error), command->name);
    } else if (wants_help) {
        options_print_help(command, stdout);
        status = finish_printing();
    } else {
        status = run(command, &settings, state);
    }
    tapvm_error_free(error);
    options_free(command, &settings, state);
    free(state);
    return status;
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return STATUS_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("tapstat " TAPVM_VERSION);
        return finish_printing();
    }
    if (is_help(argv[1]) && argc == 2) {
        print_overview(stdout);
        return finish_printing();
    }
    if (is_help(argv[1])) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(argv[1], commands[i]->name) == 0)
            return parse_and_run(commands[i], argc - 1, argv + 1);
    message("there is no command '%s' (see `tapstat --help`)", argv[1]);
    return STATUS_USAGE;
}
